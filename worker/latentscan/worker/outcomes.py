"""Storing what became of a batch's entries, and counting it."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Engine

from latentscan.document import Document
from latentscan.queue.entry import Entry
from latentscan.store.errors import RowsRefused
from latentscan.store.writes import Delivery, write_batch
from latentscan.worker.context import Context
from latentscan.worker.loading import Loaded
from latentscan.worker.scoring import Scores


def write_outcomes(context: Context, engine: Engine, bundle: Loaded, entries: Sequence[Entry], scores: Scores) -> None:
    def write(deliveries: list[Delivery]) -> None:
        hashes = {delivery.content_hash for delivery in deliveries if delivery.error is None}
        assessments = {key: scores.assessments[key] for key in hashes & scores.assessments.keys()}
        write_batch(engine, bundle.version, deliveries, assessments, context.settings.keep_text)

    def write_isolating(deliveries: list[Delivery]) -> None:
        """A row that Postgres refuses fails its whole statement, so it is found and stored as a bare error."""
        try:
            write(deliveries)
        except RowsRefused as refusal:
            if len(deliveries) == 1:
                write([replace(deliveries[0], source=None, metadata={}, locations=(), error=str(refusal))])
            else:
                write_isolating(deliveries[: len(deliveries) // 2])
                write_isolating(deliveries[len(deliveries) // 2 :])

    deliveries = [_delivery(entry, scores) for entry in entries]
    write_isolating(deliveries)
    context.activity.add(
        documents=len(deliveries),
        errors=sum(delivery.error is not None for delivery in deliveries),
        scored=len(scores.assessments),
        flagged=sum(assessment.injected for assessment in scores.assessments.values()),
        tokens=sum(assessment.tokens for assessment in scores.assessments.values()),
    )


def _delivery(entry: Entry, scores: Scores) -> Delivery:
    document = entry.document
    return Delivery(
        namespace=document.namespace,
        id=document.id,
        content_hash=entry.content_hash,
        text=document.text if isinstance(document, Document) else entry.dump,
        sequence=entry.sequence,
        enqueued_at=entry.enqueued_at,
        source=document.source,
        metadata=document.metadata,
        locations=document.locations if isinstance(document, Document) else (),
        error=scores.errors.get(entry.content_hash) if isinstance(document, Document) else document.error,
        malformed=not isinstance(document, Document),
    )
