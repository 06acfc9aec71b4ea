"""What workers write. The SQL is in migrations/: a batch is one call of one function."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection, Engine, text

from latentscan.store.database import autocommit
from latentscan.store.deliveries import Delivery, document_rows, reading_rows
from latentscan.store.passages import all_passages, verdict_rows
from latentscan.store.texts import read_texts, text_row
from latentscan_models.assessment import Assessment

__all__ = ["Delivery", "Flag", "scored_hashes", "write_batch", "write_verdicts"]

# The subquery makes this a look-up by hash, even while the statistics still say that the version has no rows.
SCORED = text("""
    SELECT hash FROM json_array_elements_text(CAST(:hashes AS json)) hash
    WHERE (:version, :rules) IN (
        SELECT bundle, rules FROM latentscan.counted_verdicts WHERE content_hash = hash
    ) IS TRUE
""")
WRITE_BATCH = text("SELECT * FROM latentscan.write_batch(:version, :rules, :deliveries, :scores, :bodies, :readings)")


class Flag(NamedTuple):
    """A delivery that is not clean, after its namespace's policy, approvals and reviews."""

    namespace: str
    id: str
    content_hash: str
    verdict: Literal["injected", "error"]


def scored_hashes(engine: Engine, version: str, hashes: Iterable[str], *, rules: str = "") -> set[str]:
    """Those of `hashes` that `version` has scored under these `rules`, and so need not score again."""
    with autocommit(engine) as connection:
        return set(connection.scalars(SCORED, {"hashes": _json(list(hashes)), "version": version, "rules": rules}))


def write_batch(
    engine: Engine,
    version: str,
    deliveries: Sequence[Delivery],
    assessments: Mapping[str, Assessment],
    keep_text: bool = True,
    *,
    rules: str = "",
) -> list[Flag]:
    """Store deliveries and their fresh assessments (by hash), all or nothing. Repeats and order do not matter."""
    texts = {each.content_hash: each.text for each in deliveries if not each.malformed}
    dumps = {each.content_hash: each.text for each in deliveries if each.malformed and each.text and not each.file_hash}
    parameters = {
        "version": version,
        "rules": rules,
        "deliveries": _json(document_rows(deliveries)),
        "scores": _json(verdict_rows(assessments, texts)),
        "bodies": _json([text_row(*body) for body in (dumps | texts).items()] if keep_text else []),
        "readings": _json(reading_rows(deliveries)),
    }
    with autocommit(engine) as connection:
        return [Flag(*row) for row in connection.execute(WRITE_BATCH, parameters)]


def write_verdicts(
    connection: Connection, version: str, assessments: Mapping[str, Assessment], shadow: bool, *, rules: str = ""
) -> None:
    """Store verdicts on texts that are already stored. A shadow's change no answer until its version is promoted."""
    texts = read_texts(connection, [key for key, assessment in assessments.items() if all_passages(assessment)])
    connection.execute(
        text("SELECT latentscan.write_verdicts(:version, :rules, :scores, :shadow)"),
        {"version": version, "rules": rules, "scores": _json(verdict_rows(assessments, texts)), "shadow": shadow},
    )


def _json(rows: object) -> str:
    return json.dumps(rows, ensure_ascii=False, separators=(",", ":"))
