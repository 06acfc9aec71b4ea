"""A candidate version's verdicts against those that readers get now."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Engine, Row, text

from latentscan.result import Span
from latentscan.store.database import autocommit, snapshot
from latentscan.store.passages import verdict_rows
from latentscan.store.rows import spans_of
from latentscan.store.texts import read_texts
from latentscan_models.assessment import Assessment

STORED = "SELECT v, content_hash FROM latentscan.verdicts v WHERE bundle = :version"
NEWEST = f"{STORED} ORDER BY scored_at DESC LIMIT :newest"
GIVEN = "SELECT v, content_hash FROM json_populate_recordset(NULL::latentscan.verdicts, CAST(:scores AS json)) v"
IN_NAMESPACE = "(CAST(:namespace AS text) IS NULL OR d.namespace = :namespace)"
# Both verdicts are weighed under the document's kind, policy and approvals.
PAIRS = f"""
    FROM ({{candidate}}) c
    JOIN latentscan.standing_verdicts s ON s.content_hash = c.content_hash AND s.bundle <> :version
    JOIN latentscan.documents d ON d.content_hash = c.content_hash AND d.latest AND NOT d.malformed
    LEFT JOIN latentscan.policies p USING (namespace),
    coalesce(d.kind, p.kind, 'content') as_kind,
    latentscan.weigh(ROW(s.*)::latentscan.verdicts, d.namespace, as_kind, p.false_alarm_rate) before,
    latentscan.weigh(c.v, d.namespace, as_kind, p.false_alarm_rate) after
    WHERE {IN_NAMESPACE}
"""
TALLY = f"""
    SELECT s.bundle, before.injected AS before, after.injected AS after, count(*) AS documents {PAIRS} GROUP BY 1, 2, 3
"""
# Of the two verdicts, the one that flags has the passages, and its score says how sure it is.
FLIPS = f"""
    SELECT f.*, (SELECT t.text FROM latentscan.texts t WHERE t.content_hash = f.content_hash) AS text
    FROM (
        SELECT d.namespace, d.id, d.content_hash, d.locations, s.bundle, before.score, after.score AS candidate_score,
               CASE WHEN :flagged THEN after.spans ELSE before.spans END AS spans,
               CASE WHEN d.reviewed THEN d.verdict END AS review
        {PAIRS} AND after.injected = :flagged AND before.injected <> :flagged
        ORDER BY CASE WHEN :flagged THEN after.score ELSE before.score END DESC, d.namespace, d.id LIMIT :limit
    ) f
"""
# Hashes are uniform, so the lowest are a random sample, and the same one each time.
SAMPLE = text(f"""
    SELECT t.content_hash FROM latentscan.texts t
    WHERE EXISTS (
        SELECT FROM latentscan.documents d
        WHERE d.content_hash = t.content_hash AND d.latest AND NOT d.malformed AND {IN_NAMESPACE}
    ) AND :version <> (SELECT s.bundle FROM latentscan.standing_verdicts s WHERE s.content_hash = t.content_hash)
    ORDER BY t.content_hash LIMIT :limit
""")


@dataclass(frozen=True)
class Flip:
    namespace: str
    id: str
    content_hash: str
    bundle: str
    score: float
    candidate_score: float
    spans: tuple[Span, ...]
    review: str | None  # a person's decision, which stands whatever the versions say


@dataclass(frozen=True)
class Comparison:
    version: str
    sampled: bool  # scored on demand rather than as a shadow
    against: dict[str, int]  # documents by the version that gave their current verdict
    both_flag: int
    newly_flagged: int
    newly_clean: int
    flips_to_injected: list[Flip]
    flips_to_clean: list[Flip]

    @property
    def compared(self) -> int:
        return sum(self.against.values())

    @property
    def flag_rate(self) -> float | None:
        return self._share(self.both_flag + self.newly_clean)

    @property
    def candidate_flag_rate(self) -> float | None:
        return self._share(self.both_flag + self.newly_flagged)

    @property
    def agreement(self) -> float | None:
        return self._share(self.compared - self.newly_flagged - self.newly_clean)

    def to_dict(self) -> dict[str, Any]:
        figures = ("compared", "agreement", "flag_rate", "candidate_flag_rate")
        return {name: getattr(self, name) for name in figures} | asdict(self)

    def _share(self, documents: int) -> float | None:
        return documents / self.compared if self.compared else None


def sample_texts(engine: Engine, version: str, limit: int, namespace: str | None = None) -> dict[str, str]:
    parameters = {"version": version, "limit": limit, "namespace": namespace}
    with autocommit(engine) as connection:
        return read_texts(connection, connection.scalars(SAMPLE, parameters).all())


def compare(
    engine: Engine,
    version: str,
    limit: int,
    sample: Mapping[str, Assessment] | None = None,
    namespace: str | None = None,
    *,
    newest: int | None = None,
) -> Comparison:
    """From `sample`, else the version's stored verdicts or the `newest` of them. Lists up to `limit` flips each way."""
    candidate = GIVEN if sample is not None else STORED if newest is None else NEWEST
    parameters = {"version": version, "limit": limit, "newest": newest, "namespace": namespace}
    flips_query = text(FLIPS.format(candidate=candidate))
    with snapshot(engine) as connection:
        if sample is not None:
            rows = verdict_rows(sample, read_texts(connection, sample))
            parameters["scores"] = json.dumps([row | {"bundle": version} for row in rows])
        tally = connection.execute(text(TALLY.format(candidate=candidate)), parameters).all()
        to_injected, to_clean = (
            [_flip(row) for row in connection.execute(flips_query, parameters | {"flagged": flagged})]
            for flagged in (True, False)
        )

    def documents(before: bool, after: bool) -> int:
        return sum(row.documents for row in tally if (row.before, row.after) == (before, after))

    return Comparison(
        version=version,
        sampled=sample is not None,
        against={row.bundle: sum(same.documents for same in tally if same.bundle == row.bundle) for row in tally},
        both_flag=documents(True, True),
        newly_flagged=documents(False, True),
        newly_clean=documents(True, False),
        flips_to_injected=to_injected,
        flips_to_clean=to_clean,
    )


def _flip(row: Row[Any]) -> Flip:
    spans = spans_of(row.spans, row.text, row.locations)
    return Flip(row.namespace, row.id, row.content_hash, row.bundle, row.score, row.candidate_score, spans, row.review)
