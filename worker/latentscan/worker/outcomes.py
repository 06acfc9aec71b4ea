"""Storing what became of a batch's entries, and counting it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Engine

from latentscan.document import Document
from latentscan.queue.entry import Entry
from latentscan.store.errors import RowsRefused
from latentscan.store.writes import Delivery, write_batch
from latentscan.worker.context import Context
from latentscan.worker.scoring import Scores


@dataclass
class Outcomes:
    context: Context
    engine: Engine
    version: str
    scores: Scores

    def store(self, entries: Sequence[Entry]) -> None:
        deliveries = [_delivery(entry, self.scores) for entry in entries]
        self._write_isolating(deliveries)
        assessments = self.scores.assessments.values()
        self.context.activity.add(
            documents=len(deliveries),
            errors=sum(delivery.error is not None for delivery in deliveries),
            scored=len(assessments),
            flagged=sum(assessment.injected for assessment in assessments),
            tokens=sum(assessment.tokens for assessment in assessments),
        )

    def _write_isolating(self, deliveries: list[Delivery]) -> None:
        """A row that Postgres refuses fails its whole statement, so it is found and stored as a bare error."""
        try:
            self._write(deliveries)
        except RowsRefused as refusal:
            if len(deliveries) == 1:
                self._write([replace(deliveries[0], source=None, metadata={}, locations=(), error=str(refusal))])
            else:
                self._write_isolating(deliveries[: len(deliveries) // 2])
                self._write_isolating(deliveries[len(deliveries) // 2 :])

    def _write(self, deliveries: list[Delivery]) -> None:
        hashes = {delivery.content_hash for delivery in deliveries if delivery.error is None}
        assessments = {key: self.scores.assessments[key] for key in hashes & self.scores.assessments.keys()}
        write_batch(self.engine, self.version, deliveries, assessments, self.context.settings.keep_text)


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
