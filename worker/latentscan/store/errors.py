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


class NoSuchText(StoreError):
    """The start of a hash names none of a document's texts, or several."""


class HashNeeded(StoreError):
    """The document may have changed since the person looked at it."""


class NotReviewable(StoreError):
    """The bytes that a decision would cover are unknown."""


class UnknownPassage(StoreError):
    """The namespace has no such passage or approval."""


class InvalidPolicy(StoreError):
    """A policy's kind or false-alarm rate is out of range."""


class BadCursor(StoreError):
    """The cursor did not come from this listing."""


class FeedRestarted(StoreError):
    """The reader has seen changes that this database does not have, as after a restore from a backup."""

    def __init__(self, after: int) -> None:
        super().__init__(
            f"This database never gave the change number {after}; it may have been restored from a backup. "
            f"Start over from 0, and evict whatever the feed does not list."
        )
