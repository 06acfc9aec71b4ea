"""From files, folders, standard input and S3 to documents. What cannot be read comes out as `Unreadable`.

sources      lists files and opens them, in the caller's process
extractor    hands each to a supervised child process (child, serving)
documents    in the child: picks a reader from the table in `formats`, and makes documents of what it finds
extraction   gathers one document's text, and reads the files inside it
"""

import os
from collections.abc import Iterable, Iterator
from functools import cache

from latentscan.document import Document, Unreadable
from latentscan.readers.extractor import Extractor
from latentscan.readers.limits import Interrupted, SourceUnavailable
from latentscan.readers.options import ReadOptions
from latentscan.readers.sources import Source, find_sources

__all__ = ["Extractor", "Interrupted", "ReadOptions", "Source", "SourceUnavailable", "find_sources", "read"]

Path = str | os.PathLike[str]


def read(paths: Path | Iterable[Path], options: ReadOptions | None = None) -> Iterator[Document | Unreadable]:
    """One item for each file, row or member, in order and as a stream. A path of `-` is standard input."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    sources = (source for path in listed for source in find_sources(os.fspath(path)))
    return _shared_extractor(os.getpid()).extract_many(sources, options)


@cache
def _shared_extractor(process_id: int) -> Extractor:
    """Children take a while to start, so calls share them. A forked process gets its own."""
    return Extractor()
