"""What `Client` needs of the servers. `direct` reaches Redis and Postgres, and `http` reaches `latentscan serve`."""

from collections.abc import Sequence
from typing import Protocol

from latentscan.document import Document, File, Kind, Priority, Receipt, Unreadable
from latentscan.result import Result


class Backend(Protocol):
    """Each call is about one round trip. A namespace of None is the default one, which a key may choose."""

    def add(self, documents: Sequence[Document | Unreadable | File], priority: Priority) -> list[Receipt]:
        """The receipts of as many of the first documents as there was room for. A file comes alone."""

    def by_receipts(self, receipts: Sequence[Receipt], wait_seconds: float = 0) -> list[Result | None]:
        """May hold for up to `wait_seconds` until the first has a result."""

    def by_id(self, id: str, namespace: str | None, content_hash: str | None = None) -> Result | None: ...

    def by_content(self, content_hash: str, namespace: str | None, kind: Kind | None) -> Result | None: ...

    def file_results(self, receipt: Receipt) -> list[Result] | None: ...

    def text_of(self, namespace: str, id: str, content_hash: str) -> str | None: ...

    def close(self) -> None: ...
