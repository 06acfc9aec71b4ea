"""A worker that has read a queued file sends on its documents, at the file's place in the order."""

from collections.abc import Iterable, Iterator
from typing import Any

from latentscan.client.direct import add_documents
from latentscan.client.sending import Sending, Step
from latentscan.document import Document, File, Priority, Unreadable
from latentscan.queue import Queue
from latentscan.queue.entry import FileEntry


def hand_over(
    queue: Queue, entry: FileEntry, priority: Priority, documents: Iterable[Document | Unreadable]
) -> Iterator[Step]:
    """One round trip a step. While the queue is full, steps ask for a pause. Repeating any of it is harmless."""
    sending = Sending(lambda chunk: add_documents(queue, chunk, priority, entry.sequence), priority, float("inf"))
    return sending.steps(_of_file(entry, documents))


def _of_file(entry: FileEntry, documents: Iterable[Document | Unreadable]) -> Iterator[Document | Unreadable]:
    file = entry.file
    promised_hash = entry.content_hash or None
    remaining = iter(documents)
    document: Document | Unreadable | None = next(remaining, None)
    if document is None:
        document = Unreadable(id=file.id, error="Reading the file gave no document.")
    elif promised_hash and document.file_hash not in (None, promised_hash):
        error = f"The object's SHA-256 is {document.file_hash}, not the one that it was enqueued with."
        document, remaining = Unreadable(id=file.id, error=error), iter(())
    part = 0
    while document is not None:
        following = next(remaining, None)
        stamp: dict[str, Any] = {
            "namespace": file.namespace,
            "kind": file.kind,
            "source": file.source or (file.url if isinstance(file, File) else None) or document.source,
            "metadata": document.metadata | file.metadata,  # the sender's word outranks the file's own
            "file": file.id,
            "file_hash": document.file_hash or promised_hash,
            "ends_file": following is None,
            "reading": str(entry.sequence),
            "part": part,
        }
        yield document.model_copy(update=stamp)
        document, part = following, part + 1
