"""Redis for sending and Postgres for results, each connected when it is first needed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from latentscan.client.sending import Resent
from latentscan.client.whole_file import whole_file_result
from latentscan.document import DEFAULT_NAMESPACE, Document, File, Kind, Priority, Receipt, Unreadable
from latentscan.queue import Queue
from latentscan.queue.entry import fields_of
from latentscan.result import Result
from latentscan.settings import Settings

if TYPE_CHECKING:  # SQLAlchemy loads on the first look-up, so producers that only enqueue start faster
    from latentscan.client.commits import Database


class DirectBackend:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._databases: dict[int, Database] = {}

    @cached_property
    def queue(self) -> Queue:
        return Queue(self._settings)

    @property
    def database(self) -> Database:
        """One for each process: a forked child on its parent's connection could read the parent's answers."""
        from latentscan.client.commits import Database

        return self._databases.get(os.getpid()) or self._databases.setdefault(os.getpid(), Database(self._settings))

    def add(self, documents: Sequence[Document | Unreadable | File], priority: Priority) -> list[Receipt]:
        return add_documents(self.queue, documents, priority)

    def by_receipts(self, receipts: Sequence[Receipt], wait_seconds: float = 0) -> list[Result | None]:
        """Does not wait: `database.on_commit` tells when to look again."""
        from latentscan.store import lookups

        of_texts = [receipt for receipt in receipts if not receipt.is_file]
        results = iter(lookups.by_receipts(self.database.engine, of_texts, passages=True) if of_texts else ())
        return [self._file_result(receipt) if receipt.is_file else next(results) for receipt in receipts]

    def by_id(self, id: str, namespace: str | None, content_hash: str | None = None) -> Result | None:
        from latentscan.store import lookups

        namespace = namespace or DEFAULT_NAMESPACE
        if content_hash is not None:
            return self.by_receipts([Receipt(namespace, id, content_hash)])[0]
        of_rows = Receipt(namespace, id, "", is_file=True)  # a file of rows has no document under its own id
        return lookups.by_id(self.database.engine, id, namespace) or self._file_result(of_rows)

    def by_content(self, content_hash: str, namespace: str | None, kind: Kind | None) -> Result | None:
        from latentscan.store import lookups

        return lookups.by_content(self.database.engine, content_hash, namespace or DEFAULT_NAMESPACE, kind)

    def file_results(self, receipt: Receipt) -> list[Result] | None:
        from latentscan.store import lookups

        return lookups.file_results(self.database.engine, receipt, passages=True)

    def text_of(self, namespace: str, id: str, content_hash: str) -> str | None:
        from latentscan.store import lookups

        return lookups.text_of(self.database.engine, namespace, id, content_hash)

    def close(self) -> None:
        if "queue" in vars(self):
            self.queue.redis.close()
        if database := self._databases.pop(os.getpid(), None):
            database.close()

    def _file_result(self, receipt: Receipt) -> Result | None:
        results = self.file_results(receipt)
        return None if results is None else whole_file_result(receipt, results)


def add_documents(
    queue: Queue, documents: Sequence[Document | Unreadable | File], priority: Priority, sequence: int | None = None
) -> list[Receipt]:
    """With `sequence`, the documents take that earlier place in the order."""
    files = isinstance(documents[0], File)
    entries = [fields_of(each, each.sequence if isinstance(each, Resent) else sequence) for each in documents]
    return [
        Receipt(
            document.namespace,
            document.id,
            document.content_hash,
            added,
            files,
            document.kind,
            document.id if isinstance(document, File) else document.file,
        )
        for document, added in zip(documents, queue.add(entries, priority, files=files), strict=False)
    ]
