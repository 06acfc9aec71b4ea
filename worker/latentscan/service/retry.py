"""Queueing failed documents again, from their stored text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Engine

from latentscan.client import Client
from latentscan.client.sending import Resent
from latentscan.document import DEFAULT_NAMESPACE
from latentscan.store.lookups import failed

_RESENT_FIELDS = (
    *("text", "id", "namespace", "source", "metadata", "locations", "sequence", "kind"),
    *("file", "file_hash", "unread", "allow_unread", "copy_of"),
)


@dataclass(frozen=True, slots=True)
class Retried:
    queued: int
    not_failed: list[str]  # ids that were asked for, and that no failed document has
    without_text: list[str]  # only their source can send these again


def retry(engine: Engine, client: Client, ids: Sequence[str] = (), namespace: str | None = None) -> Retried:
    """With no `ids`, every failed document. `namespace` defaults to `default` with ids, and to all without."""
    not_failed, without_text = dict.fromkeys(ids), []

    def documents() -> Iterator[Resent]:
        for failure in failed(engine, namespace or (DEFAULT_NAMESPACE if ids else None), ids):
            not_failed.pop(failure.id, None)
            if failure.text is None or failure.malformed:
                without_text.append(failure.id)
            else:
                yield Resent(**{name: getattr(failure, name) for name in _RESENT_FIELDS})

    queued = sum(1 for _ in client.receipts(documents()))
    return Retried(queued, list(not_failed), without_text)
