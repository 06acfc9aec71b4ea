"""What `enqueue --extract-on-workers` sends. Nothing here opens a file's format, so the light install can do it."""

from collections.abc import Iterator
from typing import Any

from latentscan.document import File, Unreadable
from latentscan.errors import LatentscanError
from latentscan.readers import ReadOptions, Source, find_sources


def whole_files(paths: list[str], **options: Any) -> Iterator[File | Unreadable]:
    """Takes the arguments of `ReadOptions`, and checks them before anything is sent."""
    wanted = ReadOptions(**options)
    return (_whole_file(source, wanted) for path in paths for source in _sources(path))


def _sources(path: str) -> Iterator[Source]:
    """One object needs no listing, and so neither boto3 nor credentials."""
    bucket, _, key = path.removeprefix("s3://").partition("/")
    is_one_object = path.startswith("s3://") and key and not key.endswith("/") and ":" not in bucket and "@" not in path
    return iter([Source(path)]) if is_one_object else find_sources(path)


def _whole_file(source: Source, options: ReadOptions) -> File | Unreadable:
    if source.error:
        return source.unreadable(source.error)
    fields: dict[str, Any] = {
        "source": source.id,
        "format": options.format,
        "encoding": options.encoding,
        "text_column": options.text_column,
        "id_column": options.id_column,
        "allow_unread": options.allow_unread_parts,
        "skip_ocr": not options.ocr,
    }
    try:
        if source.is_remote:
            return File(None, source.id, url=source.name, **fields)
        return File(source.read_bytes(), None if source.piped else source.id, **fields)
    except LatentscanError as error:
        return source.unreadable(str(error))
