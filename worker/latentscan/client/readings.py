"""Workers store a file's documents in any order. Their numbers tell the store when it holds all of one reading."""

import uuid
from collections.abc import Iterable, Iterator

from latentscan.document import Document, File, Unreadable


def numbered(documents: Iterable[Document | Unreadable | File]) -> Iterator[Document | Unreadable | File]:
    """Gives `reading` and `part` to each document of a file that has none."""
    under_way: dict[tuple[str, str], tuple[str, int]] = {}
    for document in documents:
        if isinstance(document, File) or document.reading or not (document.file or document.ends_file):
            yield document
            continue
        file = (document.namespace, document.file or document.id)
        reading, part = under_way.pop(file) if file in under_way else (uuid.uuid4().hex, 0)
        if not document.ends_file:
            under_way[file] = (reading, part + 1)
        yield document.model_copy(update={"reading": reading, "part": part})
