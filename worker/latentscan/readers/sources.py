"""The files that a path names, and the ids of their documents."""

import logging
import os
import stat
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from latentscan.document import Document, Unreadable, content_hash
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import ReadError, explain

STDIN = "stdin"
BUFFER_BYTES = 2**18  # also how much of a stream tells its format and encoding
_NOT_DOCUMENTS = frozenset({".git", ".hg", ".svn", "__pycache__", ".DS_Store", "Thumbs.db"})
_MAX_NAME_BYTES = 1900  # leaves room in an id for a row number

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    name: str  # absolute, so that ids do not depend on the working folder
    open: Callable[[], Any]  # gives a BufferedReader

    def document(self, extraction: Extraction, row: int | None = None, id: Any = None, **fields: Any) -> Document:
        if id is None and self.name != STDIN:  # what is piped in has no lasting name, so its hash is its id
            id = self._id(row)
        return Document(extraction.text, id, source=self._id(), locations=extraction.locations, **fields)

    def unreadable(self, error: str, row: int | None = None, id: Any = None) -> Unreadable:
        return Unreadable(id=self._id(row) if id is None else id, source=self._id(), error=error)

    def _id(self, row: int | None = None) -> str:
        name = self.name
        if not name.isascii() or "\0" in name or len(name) > _MAX_NAME_BYTES:
            name = _storable_name(name)
        return name if row is None else f"{name}:{row}"


def _storable_name(name: str) -> str:
    encoded = name.encode("utf-8", "backslashreplace").replace(b"\0", rb"\0")
    if len(encoded) > _MAX_NAME_BYTES:
        encoded = content_hash(name).encode() + b"..." + encoded[-1000:]
    return encoded.decode("utf-8", "ignore")


def refused(name: str, cause: str) -> Source:
    def refuse() -> NoReturn:
        raise ReadError(cause)

    return Source(name, refuse)


def find_sources(path: str) -> Iterator[Source]:
    if path == "-":
        yield Source(STDIN, lambda: open(sys.stdin.fileno(), "rb", BUFFER_BYTES, closefd=False))  # noqa: SIM115
    elif path.lower().startswith("s3://"):
        from latentscan.readers.s3 import find_objects

        yield from find_objects(path)
    elif "://" in path and not os.path.lexists(path):
        yield refused(path.partition("://")[0] + "://", "Only s3:// URLs can be read. Download the file first.")
    elif not path:
        yield refused('""', "The path is empty.")
    else:
        absolute = Path(path).resolve() if ".." in Path(path).parts else Path(path).absolute()
        if os.path.isdir(absolute):  # noqa: PTH112 (Path.is_dir raises where a parent is closed)
            found = _walk(absolute, set())
            yield next(found, refused(str(absolute), "The folder holds no files."))
            yield from found
        else:
            yield _file(absolute)


def _file(path: Path) -> Source:
    is_pipe = str(path).startswith(("/dev/fd/", "/dev/stdin", "/proc/self/fd/"))  # as from `<(command)`
    return Source(STDIN if is_pipe else str(path), partial(path.open, "rb", BUFFER_BYTES))


def _walk(path: Path, visited: set[tuple[int, int]]) -> Iterator[Source]:
    """Follows links, as loaders do, but into each folder once."""
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            yield _file(path)
        elif not stat.S_ISDIR(status.st_mode):
            yield refused(str(path), "This is not a regular file.")
        elif (folder := (status.st_dev, status.st_ino)) not in visited:
            visited.add(folder)
            for child in sorted(path.iterdir(), key=str):
                if child.name in _NOT_DOCUMENTS:
                    log.warning("Not scanning %a, which holds no documents.", str(child))
                else:
                    yield from _walk(child, visited)
    except (OSError, RecursionError) as error:
        yield refused(str(path), explain(error))
