"""gzip, bzip2 and xz, which hold one file: that is read in their place."""

import bz2
import gzip
import lzma
import re
from collections.abc import Iterator
from dataclasses import replace
from io import BufferedReader, BytesIO
from typing import Any

from latentscan.document import Document, Unreadable
from latentscan.readers.archives import seekable, spooled
from latentscan.readers.documents import read_documents
from latentscan.readers.extraction import Extraction
from latentscan.readers.formats import format_by_bytes
from latentscan.readers.limits import Allowance, check_depth, read_whole
from latentscan.readers.origin import Origin

_EXTENSION = re.compile(r"\.(t?gz|bz2|xz)$", re.IGNORECASE)
_UNPACKERS: dict[bytes, Any] = {b"BZh": bz2.open, b"\xfd7z": lzma.open}


def documents(stream: BufferedReader, origin: Origin) -> Iterator[Document | Unreadable]:
    check_depth(origin.depth + 1)
    name, options = _EXTENSION.sub("", origin.short_name), replace(origin.options, format=None)
    with _unpacked(seekable(stream), origin.allowance) as content:
        yield from read_documents(content, replace(origin, short_name=name, options=options, depth=origin.depth + 1))


def extract(content: bytes, into: Extraction) -> None:
    with _unpacked(BufferedReader(BytesIO(content)), into.allowance) as stream:
        unpacked = read_whole(stream)
    into.attach("unpacked", "", unpacked, format_by_bytes(unpacked))


def _unpacked(stream: BufferedReader, allowance: Allowance) -> BufferedReader:
    """All of it before any is read, so that a bomb is refused before its filling is scored."""
    unpacker = _UNPACKERS.get(stream.peek()[:3], gzip.open)
    so_far = Allowance()  # of the bytes read till now, so that a large bomb is stopped as early as a small one

    def count(size_bytes: int) -> None:
        so_far.fit(stream.tell())
        so_far.spend(size_bytes)
        allowance.spend(size_bytes)

    with unpacker(stream) as packed:
        return spooled(packed, count)
