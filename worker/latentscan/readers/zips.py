"""ZIP: an archive of files, or the package of one document, as in Office, OpenDocument and EPUB."""

import re
from collections.abc import Iterator
from functools import partial
from io import BufferedReader, BytesIO
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from latentscan.document import Document, Unreadable
from latentscan.readers.archives import Member, attach_members, empty_folders, member_documents, notes_member, seekable
from latentscan.readers.documents import whole_file
from latentscan.readers.extraction import Extraction
from latentscan.readers.formats import FORMATS
from latentscan.readers.limits import FILE_ENCRYPTED, Allowance, ReadError, read_whole
from latentscan.readers.origin import Origin

_MARK_OF_A_PACKAGE = re.compile(
    r"\[Content_Types\]\.xml|word/document\d*\.xml|META-INF/(manifest|container)\.xml", re.I
)


def documents(stream: BufferedReader, origin: Origin) -> Iterator[Document | Unreadable]:
    stream = seekable(stream)
    with ZipFile(stream) as archive:
        if _is_package(archive):
            stream.seek(0)
            yield from whole_file(read_whole(stream), FORMATS["zip"], origin)
        else:
            yield from member_documents(_members(archive, origin.allowance), origin)


def extract(content: bytes, into: Extraction) -> None:
    with ZipFile(BytesIO(content)) as archive:
        members = _members(archive, into.allowance)
        if _is_package(archive):
            from latentscan.readers.packages.parts import add_package  # archives are read without the `files` extra

            add_package(members, into)
        else:
            attach_members(members, into)


def _is_package(archive: ZipFile) -> bool:
    return any(map(_MARK_OF_A_PACKAGE.fullmatch, archive.namelist()))


def _members(archive: ZipFile, allowance: Allowance) -> list[Member]:
    entries, is_package = archive.infolist(), _is_package(archive)
    unpacked_bytes = sum(entry.file_size for entry in entries)  # zipfile reads no more than these sizes
    allowance.spend(unpacked_bytes, members=0 if is_package else len(entries))
    files = [entry for entry in entries if entry.file_size or not entry.is_dir()]
    folders = empty_folders((entry.filename for entry in entries if entry.is_dir()), (each.filename for each in files))
    comments = [each.decode("utf-8", "replace") for each in (archive.comment, *(entry.comment for entry in entries))]
    notes = notes_member(comments if is_package else comments + folders)
    return [*(Member(entry.filename, partial(_open, archive, entry)) for entry in files), *notes]


def _open(archive: ZipFile, entry: ZipInfo) -> IO[bytes]:
    if entry.flag_bits & 1:
        raise ReadError(FILE_ENCRYPTED)
    # zipfile unpacks the others a whole block at a time, and one block of bzip2 can hold gigabytes.
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) and entry.file_size > 100 * entry.compress_size:
        raise ReadError("The member is packed more than 100 times, which is past the limit for its method.")
    return archive.open(entry)
