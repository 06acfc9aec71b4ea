"""The pictures of DOC, PPT and XLS, which all three keep in the same records (MS-ODRAW, OfficeArtBlip)."""

import re
import struct
import zlib

from latentscan.readers.extraction import Extraction
from latentscan.readers.formats import FORMATS
from latentscan.readers.limits import MAX_WHOLE_FILE_BYTES, Allowance, ReadError

# A record's version and instance, and its type: EMF, WMF, JPEG, PNG, DIB, TIFF. An odd instance has two ids.
_RECORD = re.compile(
    rb"[\x40\x50]\x3d\x1a\xf0|[\x60\x70]\x21\x1b\xf0|[\xa0\xb0]\x46\x1d\xf0|[\x20\x30]\x6e[\x1d\x2a]\xf0"
    rb"|[\0\x10]\x6e\x1e\xf0|[\x80\x90]\x7a\x1f\xf0|[\x40\x50]\x6e\x29\xf0"
)
_METAFILES = (0xF01A, 0xF01B)
_METAFILE_HEADER_BYTES = 34


def add_pictures(stream: bytes, into: Extraction) -> bytes:
    """Returns the stream without them."""
    rest, position = [], 0
    while found := _RECORD.search(stream, position, len(stream) - 4):
        instance, kind, size = struct.unpack_from("<HHI", stream, found.start())
        start, end = found.start() + (40 if instance & 0x10 else 24), found.start() + 8 + size
        if not start < end <= len(stream):  # other bytes that look like a record
            rest.append(stream[position : found.end()])
            position = found.end()
            continue
        rest.append(stream[position : found.start()])
        position = end
        if kind in _METAFILES:
            header, content = (
                stream[start : start + _METAFILE_HEADER_BYTES],
                stream[start + _METAFILE_HEADER_BYTES : end],
            )
            is_packed = header[-2:-1] == b"\0"
            into.attach("picture", "", inflate(content, into.allowance) if is_packed else content, FORMATS["metafile"])
        else:
            into.attach("picture", "", stream[start + 1 : end], FORMATS["picture"])
    return b"".join([*rest, stream[position:]])


def inflate(packed: bytes, allowance: Allowance) -> bytes:
    inflater, content = zlib.decompressobj(), bytearray()
    while packed and len(content) <= MAX_WHOLE_FILE_BYTES:
        piece = inflater.decompress(packed, 2**20)
        allowance.spend(len(piece))
        content += piece
        packed = inflater.unconsumed_tail
    if packed:
        raise ReadError(f"A part is larger than the limit of {MAX_WHOLE_FILE_BYTES >> 20} MiB.")
    return bytes(content + inflater.flush())
