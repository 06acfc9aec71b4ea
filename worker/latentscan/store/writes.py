"""What workers write. The SQL is in migrations/: a batch is one call of one function."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Engine, text

from latentscan.document import storable
from latentscan.result import Locations
from latentscan.store.database import autocommit
from latentscan.store.texts import text_row
from latentscan_models.assessment import Assessment


@dataclass(slots=True, kw_only=True)
class Delivery:
    """A queue entry that a worker has dealt with. Unless it has an `error`, its text has a verdict."""

    namespace: str
    id: str
    content_hash: str
    text: str = field(repr=False)
    sequence: int  # its place in the queue's order; of two texts under one id, the higher wins
    enqueued_at: datetime
    source: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict, repr=False)  # as `Document` has checked it
    locations: Locations = ()
    error: str | None = None
    malformed: bool = False  # there was no text to scan; `text` is empty, or a dump of the entry


def scored_hashes(engine: Engine, version: str, hashes: Iterable[str]) -> set[str]:
    """Those of `hashes` that `version` need not score again."""
    # The subquery makes this a look-up by hash, even while the statistics still say that the version has no rows.
    query = text("""
        SELECT hash FROM json_array_elements_text(CAST(:hashes AS json)) hash
        WHERE :version IN (SELECT bundle FROM latentscan.counted_verdicts WHERE content_hash = hash OFFSET 0)
    """)
    with autocommit(engine) as connection:
        return set(connection.scalars(query, {"hashes": _json(list(hashes)), "version": version}).all())


def write_batch(
    engine: Engine,
    version: str,
    deliveries: Sequence[Delivery],
    assessments: Mapping[str, Assessment],
    keep_text: bool = True,
) -> None:
    """Store deliveries and their fresh assessments (by hash), all or nothing. Repeats and order do not matter."""
    in_order = sorted(deliveries, key=lambda delivery: (delivery.sequence, delivery.content_hash))
    distinct = {(delivery.namespace, delivery.id, delivery.content_hash): delivery for delivery in in_order}
    last = {(delivery.namespace, delivery.id): delivery for delivery in in_order}
    bodies = {each.content_hash: each.text for each in in_order if keep_text and (each.text or not each.malformed)}
    parameters = {
        "version": version,
        "deliveries": _json([_document_row(each, each is last[each.namespace, each.id]) for each in distinct.values()]),
        "scores": _verdict_rows(assessments),
        "bodies": _json([text_row(*body) for body in bodies.items()]),
    }
    with autocommit(engine) as connection:
        connection.execute(text("SELECT latentscan.write_batch(:version, :deliveries, :scores, :bodies)"), parameters)


def write_verdicts(connection: Connection, version: str, assessments: Mapping[str, Assessment], shadow: bool) -> None:
    """Store verdicts on texts that are already stored. A shadow's change no answer until its version is promoted."""
    connection.execute(
        text("SELECT latentscan.write_verdicts(:version, :scores, :shadow)"),
        {"version": version, "scores": _verdict_rows(assessments), "shadow": shadow},
    )


def _document_row(delivery: Delivery, latest: bool) -> dict[str, Any]:
    return {
        "namespace": delivery.namespace,
        "id": delivery.id,
        "content_hash": delivery.content_hash,
        "sequence": delivery.sequence,
        "latest": latest,
        "error": delivery.error and storable(delivery.error),
        "malformed": delivery.malformed,
        "source": delivery.source,
        "metadata": delivery.metadata,
        "locations": delivery.locations,
        "enqueued_at": delivery.enqueued_at.isoformat(),
    }


def _verdict_rows(assessments: Mapping[str, Assessment]) -> str:
    return _json(
        [
            {
                "content_hash": content_hash,
                "injected": assessment.injected,
                "score": assessment.score,
                "layer_scores": assessment.layer_scores,
                "votes": assessment.votes,
                "radius": assessment.radius,
                "spans": [{"start": at.start, "end": at.end, "disguise": at.disguise} for at in assessment.spans],
                "tokens": assessment.tokens,
            }
            for content_hash, assessment in assessments.items()
        ]
    )


def _json(rows: object) -> str:
    return json.dumps(rows, ensure_ascii=False, separators=(",", ":"))
