"""tar."""

import tarfile
from collections.abc import Iterator
from functools import partial
from io import BufferedReader, BytesIO
from typing import IO, cast

from latentscan.document import Document, Unreadable
from latentscan.readers.archives import Member, attach_members, empty_folders, member_documents, notes_member, seekable
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import Allowance, ReadError
from latentscan.readers.origin import Origin


def documents(stream: BufferedReader, origin: Origin) -> Iterator[Document | Unreadable]:
    return member_documents(_members(seekable(stream), origin.allowance), origin)


def extract(content: bytes, into: Extraction) -> None:
    attach_members(_members(BytesIO(content), into.allowance), into)


def _members(stream: IO[bytes], allowance: Allowance) -> Iterator[Member]:
    with tarfile.open(fileobj=stream, mode="r:", ignore_zeros=True) as archive:  # reads on past an early end mark
        entries, is_cut = [], False
        try:
            for entry in archive:
                allowance.spend(max(entry.size, 0), members=1)  # of a sparse member, the size with its holes
                entries.append(entry)
        except tarfile.ReadError:
            is_cut = True
        files = [entry for entry in entries if entry.isfile() or entry.type not in tarfile.SUPPORTED_TYPES]
        for entry in files:
            yield Member(entry.name.removeprefix("./"), partial(_open, archive, entry))
        folders = empty_folders((entry.name for entry in entries if entry.isdir()), (entry.name for entry in files))
        links = [f"{entry.name} {entry.linkname}" for entry in entries if entry.linkname]
        yield from notes_member([*folders, *links, *(entry.pax_headers.get("comment", "") for entry in entries)])
        if is_cut:
            raise ReadError("The archive is damaged: it is cut short.")


def _open(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> IO[bytes]:
    return cast(IO[bytes], archive.extractfile(entry))
