"""EMF and WMF, the drawings of Windows: the text that they draw, and the bitmaps inside them."""

import re
import struct
from collections.abc import Iterator

from latentscan.readers import strings
from latentscan.readers.extraction import Extraction
from latentscan.readers.formats import FORMATS
from latentscan.readers.limits import Unsupported

_EMF_TEXT = {83: ("cp1252", 1), 84: ("utf-16-le", 2)}
_EMF_BITMAP_OFFSETS = {76: 84, 77: 84, 80: 48, 81: 48, 114: 84, 116: 84}  # where a record says where its bitmap is
_WMF_TEXT, _WMF_EXTENDED_TEXT = 0x0521, 0x0A32
_WMF_BITMAP_STARTS = {0x0940: 22, 0x0B41: 26, 0x0F43: 28, 0x0D33: 24}
_EMF_COMMENT = 70
_PACKED_PICTURE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0\xe1]")
_BITMAP_HEADER = b"\x28\0\0\0"


def extract(content: bytes, into: Extraction) -> None:
    parts = list(_emf_parts(content) if content[40:44] == b" EMF" else _wmf_parts(content))
    text = " ".join(part for part in parts if isinstance(part, str)).strip()
    into.add("", text)
    for part in parts:
        if isinstance(part, bytes):
            into.attach("bitmap", "", part, FORMATS["picture"])
    strings.extract(content, into, known=text)


def _emf_parts(content: bytes) -> Iterator[str | bytes]:
    position = 0
    while position + 8 <= len(content):
        kind, size = struct.unpack_from("<II", content, position)
        record = content[position : position + size]
        position += max(size, 8)
        if kind in _EMF_TEXT:
            (codec, width), (length, start) = _EMF_TEXT[kind], struct.unpack_from("<II", record, 44)
            yield record[start : start + length * width].decode(codec, "replace")
        elif kind in _EMF_BITMAP_OFFSETS:
            header, header_size, bits, bits_size = struct.unpack_from("<4I", record, _EMF_BITMAP_OFFSETS[kind])
            yield record[header : header + header_size] + record[bits : bits + bits_size]
        elif kind == _EMF_COMMENT and (found := _PACKED_PICTURE.search(record)):
            yield record[found.start() :]


def _wmf_parts(content: bytes) -> Iterator[str | bytes]:
    position = 22 if content.startswith(b"\xd7\xcd\xc6\x9a") else 0
    if content[position + 2 : position + 4] != b"\t\0":
        raise Unsupported("This type of picture is not supported.")
    position += 18
    while position + 6 <= len(content):
        words, kind = struct.unpack_from("<IH", content, position)
        record = content[position : position + 2 * words]
        position += max(2 * words, 6)
        if kind == _WMF_TEXT:
            yield record[8 : 8 + int.from_bytes(record[6:8], "little")].decode("cp1252", "replace")
        elif kind == _WMF_EXTENDED_TEXT:
            length, options = struct.unpack_from("<HH", record, 10)
            start = 22 if options & 6 else 14  # after a rectangle, if there is one
            yield record[start : start + length].decode("cp1252", "replace")
        elif kind in _WMF_BITMAP_STARTS and record.startswith(_BITMAP_HEADER, _WMF_BITMAP_STARTS[kind]):
            yield record[_WMF_BITMAP_STARTS[kind] :]
