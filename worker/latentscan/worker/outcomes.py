"""Storing what became of a batch's entries, and counting it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import structlog
from sqlalchemy import Engine

from latentscan.document import Document
from latentscan.queue.entry import Entry
from latentscan.store.errors import RowsRefused
from latentscan.store.writes import Delivery, Flag, write_batch
from latentscan.worker.context import Context
from latentscan.worker.scoring import Scores

log = structlog.get_logger()


@dataclass
class Outcomes:
    context: Context
    engine: Engine
    version: str
    scores: Scores

    def store(self, entries: Sequence[Entry]) -> None:
        deliveries = [_delivery(entry, self.scores) for entry in entries]
        flags = self._write_isolating(deliveries)
        self._announce(deliveries, flags)
        assessments = self.scores.assessments.values()
        self.context.activity.add(
            documents=len(deliveries),
            errors=sum(delivery.error is not None for delivery in deliveries),
            scored=len(assessments),
            flagged=sum(assessment.injected for assessment in assessments),
            tokens=sum(assessment.tokens for assessment in assessments),
        )

    def _announce(self, deliveries: list[Delivery], flags: list[Flag]) -> None:
        verdicts = dict.fromkeys(((each.namespace, each.id, each.content_hash) for each in deliveries), "clean")
        for namespace, id, content_hash, verdict in flags:
            verdicts[namespace, id, content_hash] = verdict
            if verdict == "injected":
                names = {"namespace": _printable(namespace), "id": _printable(id)}
                log.info("document flagged", **names, content_hash=content_hash, bundle=self.version)
        self.context.activity.add_verdicts((namespace, verdict) for (namespace, _, _), verdict in verdicts.items())

    def _write_isolating(self, deliveries: list[Delivery]) -> list[Flag]:
        """A row that Postgres refuses fails its whole statement, so it is found and stored as a bare error."""
        try:
            return self._write(deliveries)
        except RowsRefused as refusal:
            if len(deliveries) == 1:
                bare = replace(deliveries[0], source=None, metadata={}, locations=(), unread=(), error=str(refusal))
                return self._write([bare])
            middle = len(deliveries) // 2
            return self._write_isolating(deliveries[:middle]) + self._write_isolating(deliveries[middle:])

    def _write(self, deliveries: list[Delivery]) -> list[Flag]:
        hashes = {delivery.content_hash for delivery in deliveries if delivery.error is None}
        assessments = {key: self.scores.assessments[key] for key in hashes & self.scores.assessments.keys()}
        keep_text = self.context.settings.keep_text
        return write_batch(self.engine, self.version, deliveries, assessments, keep_text, rules=self.context.rules)


def _delivery(entry: Entry, scores: Scores) -> Delivery:
    document = entry.document
    return Delivery.of(
        document,
        content_hash=entry.content_hash,
        text=document.text if isinstance(document, Document) else entry.dump,
        sequence=entry.sequence,
        enqueued_at=entry.enqueued_at,
        error=scores.errors.get(entry.content_hash) if isinstance(document, Document) else document.error,
    )


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)
