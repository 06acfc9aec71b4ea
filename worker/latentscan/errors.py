"""The errors that users see."""

from collections.abc import Sequence

from latentscan.receipt import Receipt


class LatentscanError(Exception):
    """A failure whose message names the cause and, where there is one, the fix."""


class Unavailable(LatentscanError):
    """A server cannot be reached, or cannot answer now. Asking again later may succeed."""


class Throttled(Unavailable):
    """The key is at its rate limit."""


class EnqueueError(LatentscanError):
    """Not every document was queued. Sending any of them again is safe."""

    receipts: Sequence[Receipt] = ()
    """For the documents that were accepted first: always a prefix of the input."""


class InvalidDocument(EnqueueError):
    """The document is malformed or past a limit."""


class QueueFull(EnqueueError):
    """Workers did not make room in time."""


class QueueUnavailable(EnqueueError):
    """Redis cannot be reached, or refuses to write."""


def cause_of(error: Exception) -> str:
    """Some of httpx's errors, such as that for a connection that was reset, have no message."""
    return str(error) or type(error).__name__
