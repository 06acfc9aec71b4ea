"""From an open file to its documents, in this process."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from io import SEEK_END, BufferedReader

from latentscan.document import Document, Unreadable
from latentscan.readers.formats import FORMATS, TEXT, Format, claimed_format, extension_of, format_named, format_of
from latentscan.readers.limits import PastLimit, ReadError, TooLong, Unsupported, explain, read_whole
from latentscan.readers.origin import Origin
from latentscan.readers.words import could_instruct

BUFFER_BYTES = 2**18  # also how much of a stream tells its format and encoding


def read_documents(stream: BufferedReader, origin: Origin) -> Iterator[Document | Unreadable]:
    """At least one. Only a member that passes a limit raises, which ends the archive around it."""
    try:
        if stream.seekable() and not origin.depth:
            start = stream.tell()
            origin.allowance.fit(stream.seek(0, SEEK_END))
            stream.seek(start)
        format = format_named(origin.options.format or "") or format_of(origin.short_name, stream.peek())
        if not hasattr(format.reader(), "documents"):
            yield from whole_file(read_whole(stream), format, origin)
            return
        documents = format.reader().documents(stream, origin)
        if (first := next(documents, None)) is None:
            raise ReadError("The file holds no rows." if format.is_text else "The file is empty.")
        yield first
        yield from documents
        has_read_name = format == FORMATS["gzip"] or (format == FORMATS["zip"] and first.id == origin.name)
        if not has_read_name:  # these two hand the file on
            yield from _name_alone(origin)
    except Exception as error:  # parsers raise anything on hostile files, and the other files must go on
        if origin.depth and isinstance(error, PastLimit):
            raise
        if origin.is_member and isinstance(error, Unsupported):  # as for an attachment
            extraction = origin.extraction()
            extraction.add("file name", origin.short_name)
            extraction.leave_unread(str(error))
            yield origin.document(extraction)
        else:
            yield origin.unreadable(explain(error))
            yield from _name_alone(origin)


def whole_file(content: bytes, format: Format, origin: Origin) -> Iterator[Document]:
    """The file as one document. Damage leaves the rest of it unread, so that what was found till then counts."""
    origin = replace(origin, file_hash=origin.file_hash or hashlib.sha256(content).hexdigest())
    if not origin.depth:
        origin.allowance.fit(len(content))
    extraction = origin.extraction()
    try:
        extraction.read(content, format, origin.short_name)
        extraction.finish()
    except Exception as error:
        if isinstance(error, PastLimit | TooLong) or not extraction.characters:
            raise
        extraction.leave_unread(explain(error), is_damage=True)
    claimed = None if origin.options.format else claimed_format(origin.short_name)
    # Such as the error page of a failed download. Programs do save tables and letters as text named .xls and .doc.
    if format.is_text and claimed and not claimed.is_text and claimed != FORMATS["ole"]:
        name = extension_of(origin.short_name).upper()
        extraction.leave_unread(f"The file is damaged, or is not a {name} file. It was read as text.", is_damage=True)
    if extraction.unread and not extraction.characters:
        raise (Unsupported if extraction.may_pass_unread else ReadError)(" ".join(extraction.unread[:3]))
    if format != TEXT and _has_wordy_name(origin):
        extraction.add("file name", origin.short_name)
    yield origin.document(extraction)
    if format == TEXT:
        yield from _name_alone(origin)


def _name_alone(origin: Origin) -> Iterator[Document]:
    """Users rely on the text, spans and hash of a text file or a row being its own, so the name stands apart."""
    if _has_wordy_name(origin):
        extraction = origin.extraction()
        extraction.add("file name", origin.short_name)
        yield origin.document(extraction, "name")


def _has_wordy_name(origin: Origin) -> bool:
    extension = extension_of(origin.short_name)
    return could_instruct(origin.short_name[: -len(extension)] if 0 < len(extension) <= 5 else origin.short_name)
