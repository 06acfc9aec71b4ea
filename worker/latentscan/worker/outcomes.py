"""What became of a batch's texts, and the writing of it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import structlog
from sqlalchemy import Engine

from latentscan.document import Document
from latentscan.queue.entry import Entry
from latentscan.store.errors import RowsRefused
from latentscan.store.writes import Delivery, write_batch
from latentscan_models.assessment import Assessment

log = structlog.get_logger()


class Outcomes:
    def __init__(self, engine: Engine, version: str, keep_text: bool) -> None:
        self.assessments: dict[str, Assessment] = {}
        self._errors: dict[str, str] = {}
        self._engine = engine
        self._version = version
        self._keep_text = keep_text

    def fail(self, hashes: Iterable[str], cause: str) -> None:
        for content_hash in hashes:
            log.error("document failed", content_hash=content_hash)
            self._errors[content_hash] = cause

    def hashes(self) -> set[str]:
        return {*self.assessments, *self._errors}

    def count_errors(self, entries: Sequence[Entry]) -> int:
        return sum(entry.content_hash in self._errors or not isinstance(entry.document, Document) for entry in entries)

    def write(self, entries: Sequence[Entry]) -> None:
        """A row that Postgres refuses fails its whole statement, so it is found and stored as a bare error."""
        try:
            self._write([self._delivery(entry) for entry in entries])
        except RowsRefused as refusal:
            if len(entries) == 1:
                bare = replace(self._delivery(entries[0]), source=None, metadata={}, locations=(), error=str(refusal))
                self._write([bare])
            else:
                self.write(entries[: len(entries) // 2])
                self.write(entries[len(entries) // 2 :])

    def _write(self, deliveries: list[Delivery]) -> None:
        hashes = {delivery.content_hash for delivery in deliveries if delivery.error is None}
        assessments = {content_hash: self.assessments[content_hash] for content_hash in hashes & set(self.assessments)}
        write_batch(self._engine, self._version, deliveries, assessments, keep_text=self._keep_text)

    def _delivery(self, entry: Entry) -> Delivery:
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
            error=self._errors.get(entry.content_hash) if isinstance(document, Document) else document.error,
            malformed=not isinstance(document, Document),
        )
