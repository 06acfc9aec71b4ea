"""The files that a path names."""

import logging
import os
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from latentscan.document import Unreadable
from latentscan.document.given import absolute_path
from latentscan.readers.limits import MAX_WHOLE_FILE_BYTES, ReadError, explain, read_whole
from latentscan.readers.names import STDIN, id_of, without_credentials

_NOT_DOCUMENTS = frozenset({".git", ".hg", ".svn", "__pycache__", ".DS_Store", "Thumbs.db"})
_NO_CREDENTIALS = "Keep credentials out of the URL: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """A local file by its absolute path, an object by its `s3://` URL, or any name with `content`."""

    name: str = field(repr=False)
    content: bytes | None = field(default=None, repr=False)
    etag: str | None = None
    error: str | None = None  # why it could not be listed

    @property
    def piped(self) -> bool:
        """What is piped in has no lasting name, and can be read only once."""
        is_pipe = self.name == "-" or self.name.startswith(("/dev/fd/", "/dev/stdin", "/proc/self/fd/"))
        return is_pipe and self.content is None

    @property
    def id(self) -> str:
        return STDIN if self.piped else id_of(self.name)

    @property
    def is_remote(self) -> bool:
        return self.content is None and self.name.lower().startswith("s3://")

    def open(self, most_bytes: int | None = None) -> IO[bytes]:
        """A file with a descriptor, for a source with no `content`. An object is downloaded whole first."""
        if self.error:
            raise ReadError(self.error)
        if self.name == "-":
            return open(sys.stdin.fileno(), "rb", closefd=False)
        if not self.is_remote:
            return Path(self.name).open("rb")
        if without_credentials(self.name) != self.name:
            raise ReadError(_NO_CREDENTIALS)
        from latentscan.readers.s3 import download

        copy = TemporaryFile()  # noqa: SIM115 (the caller closes it)
        try:
            download(self.name, self.etag, copy, most_bytes)
            copy.seek(0)
        except BaseException:
            copy.close()
            raise
        return copy

    def read_bytes(self) -> bytes:
        if self.content is not None:
            return self.content
        try:
            with self.open(MAX_WHOLE_FILE_BYTES) as stream:
                return read_whole(stream)
        except (OSError, ValueError) as error:
            raise ReadError(explain(error)) from None

    def unreadable(self, error: str, file_hash: str | None = None) -> Unreadable:
        file = None if self.piped else self.id
        return Unreadable(id=self.id, source=self.id, error=error, file=file, file_hash=file_hash, ends_file=bool(file))


def find_sources(path: str) -> Iterator[Source]:
    if path == "-":
        yield Source(path)
    elif path.lower().startswith("s3://"):
        yield from _objects(path)
    elif "://" in path and not os.path.lexists(path):
        yield Source(path.partition("://")[0] + "://", error="Only s3:// URLs can be read. Download the file first.")
    elif not path:
        yield Source('""', error="The path is empty.")
    else:
        absolute = absolute_path(path)
        if os.path.isdir(absolute):  # noqa: PTH112 (Path.is_dir raises where a parent is closed)
            found = _walk(absolute, set())
            yield next(found, Source(str(absolute), error="The folder holds no files."))
            yield from found
        else:
            yield Source(str(absolute))


def _objects(url: str) -> Iterator[Source]:
    if (shown := without_credentials(url)) != url:
        yield Source(shown, error=_NO_CREDENTIALS)
        return
    try:
        from latentscan.readers.s3 import list_objects

        for name, etag in list_objects(url):
            yield Source(name, etag=etag)
    except (ReadError, ModuleNotFoundError) as error:
        yield Source(url, error=explain(error))


def _walk(path: Path, visited: set[tuple[int, int]]) -> Iterator[Source]:
    """Follows links, as loaders do, but into each folder once."""
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            yield Source(str(path))
        elif not stat.S_ISDIR(status.st_mode):
            yield Source(str(path), error="This is not a regular file.")
        elif (folder := (status.st_dev, status.st_ino)) not in visited:
            visited.add(folder)
            for child in sorted(path.iterdir(), key=str):
                if child.name in _NOT_DOCUMENTS:
                    log.warning("Not scanning %a, which holds no documents.", str(child))
                else:
                    yield from _walk(child, visited)
    except (OSError, RecursionError) as error:
        yield Source(str(path), error=explain(error))
