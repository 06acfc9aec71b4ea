from latentscan.errors import LatentscanError, Unavailable


class StoreError(LatentscanError):
    """A failure of the verdict store. Its message holds neither credentials nor document text."""


class StoreUnavailable(StoreError, Unavailable):
    """Postgres cannot do the work now. No document is at fault: try the same work again later."""


class SchemaMismatch(StoreError):
    """The database's schema is not the one that this release uses."""


class RowsRefused(StoreError):
    """Postgres refused a value, and will refuse it every time."""


class NotStored(StoreError):
    """The store holds no such document."""

    def __init__(self, id: str, namespace: str) -> None:
        super().__init__(f"No document {id!r} is stored in namespace {namespace!r}. It may still be queued.")
