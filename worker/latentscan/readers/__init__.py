"""From files, folders, standard input and S3 to documents. What cannot be read comes out as `Unreadable`."""

import os
from collections.abc import Iterable, Iterator
from io import BufferedReader

from latentscan.document import Document, Unreadable
from latentscan.readers.extraction import Extraction
from latentscan.readers.formats import format_of
from latentscan.readers.json_files import read_json, read_json_lines
from latentscan.readers.limits import ReadError, explain, read_whole
from latentscan.readers.options import ReadOptions
from latentscan.readers.sources import Source, find_sources
from latentscan.readers.tables import read_table

__all__ = ["ReadOptions", "read"]

Path = str | os.PathLike[str]


def read(paths: Path | Iterable[Path], options: ReadOptions | None = None) -> Iterator[Document | Unreadable]:
    """One item for each file or row, in order and as a stream. A path of `-` is standard input."""
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for source in find_sources(os.fspath(path)):
            try:
                with source.open() as stream:
                    yield from _read_stream(stream, source, options or ReadOptions())
            except Exception as error:  # parsers raise anything on hostile files, and the other files must go on
                yield source.unreadable(explain(error))


def _read_stream(stream: BufferedReader, source: Source, options: ReadOptions) -> Iterator[Document | Unreadable]:
    format = options.format or format_of(source.name, stream.peek())
    if read_rows := {"csv": read_table, "json": read_json, "jsonl": read_json_lines}.get(format):
        rows = read_rows(stream, source, options)
        if (first := next(rows, None)) is None:
            raise ReadError("The file holds no rows.")
        yield first
        yield from rows
    else:
        extraction = Extraction(options)
        extraction.read(read_whole(stream), format)
        yield source.document(extraction)
