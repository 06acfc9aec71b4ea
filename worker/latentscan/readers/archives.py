"""What ZIP, tar and gzip share: each member is a document, or a part where the archive is inside another file."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader, BytesIO, FileIO
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from latentscan.document import Document, Unreadable
from latentscan.readers.documents import BUFFER_BYTES, read_documents
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import explain, read_whole
from latentscan.readers.origin import Origin
from latentscan.readers.words import could_instruct


class Member(NamedTuple):
    path: str  # only ever a label: nothing is written under it
    open: Callable[[], IO[bytes]]


def notes_member(notes: Iterable[str]) -> Iterator[Member]:
    """Comments, links and the names of empty folders, which belong to no member."""
    if could_instruct(text := "\n".join(dict.fromkeys(filter(None, notes)))):
        yield Member("(notes).txt", lambda: BytesIO(text.encode("utf-8", "replace")))


def empty_folders(folders: Iterable[str], files: Iterable[str]) -> list[str]:
    paths = sorted([*(f"{folder.rstrip('/')}/" for folder in folders), *files])
    pairs = zip(paths, [*paths[1:], ""], strict=False)
    return [path for path, following in pairs if path.endswith("/") and not following.startswith(path)]


def member_documents(members: Iterable[Member], origin: Origin) -> Iterator[Document | Unreadable]:
    seen: Counter[str] = Counter()
    for member in members:
        path = member.path
        while seen[path]:  # two members may have one name, and neither may hide the other
            seen[path] += 1
            path = f"({seen[path]}) {path}"
        seen[path] = 1
        inner = origin.member(path)
        try:
            with member.open() as packed:
                copy = spooled(packed)
        except Exception as error:
            yield inner.unreadable(explain(error))
            continue
        with copy:
            yield from read_documents(copy, inner)


def attach_members(members: Iterable[Member], into: Extraction) -> None:
    for member in members:
        content = b""
        into.add_aside("member name", member.path)
        with into.part(member.path), member.open() as stream:
            content = read_whole(stream)
        into.attach(member.path, member.path, content)


def spooled(stream: IO[bytes], count: Callable[[int], None] = lambda size_bytes: None) -> BufferedReader:
    """A copy that can be peeked at and sought in. A large one is on disk."""
    start = stream.read(4 * BUFFER_BYTES)
    count(len(start))
    if len(start) < 4 * BUFFER_BYTES:
        return BufferedReader(BytesIO(start), BUFFER_BYTES)
    with TemporaryFile() as copy:
        piece = start
        while piece:
            copy.write(piece)
            count(len(piece := stream.read(4 * BUFFER_BYTES)))
        copy.seek(0)
        return BufferedReader(FileIO(os.dup(copy.fileno())), BUFFER_BYTES)


def seekable(stream: BufferedReader) -> BufferedReader:
    return stream if stream.seekable() else BufferedReader(BytesIO(read_whole(stream)), BUFFER_BYTES)
