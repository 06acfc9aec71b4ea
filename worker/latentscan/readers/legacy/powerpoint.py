"""PPT. Every text record is read, so also notes, comments, hidden slides and earlier saves (MS-PPT)."""

import struct

from latentscan.readers.extraction import Extraction
from latentscan.readers.legacy.drawings import inflate
from latentscan.readers.limits import FILE_ENCRYPTED, ReadError

_HEADER = struct.Struct("<HHI")
_TEXTS = {4000: "utf-16-le", 4008: "latin-1", 4026: "utf-16-le"}
_PLACES = {1006: "slide", 1008: "notes", 1016: "master", 12000: "comment"}
_TAG_DATA, _EMBEDDED_OBJECT = 5003, 4113  # the first holds records, though it is not marked as a container
_ENCRYPTED = b"\xdf\xc4\xd1\xf3"


def add_text(streams: dict[str, bytes], into: Extraction) -> None:
    if streams.get("current user", b"")[12:16] == _ENCRYPTED:
        raise ReadError(FILE_ENCRYPTED)
    _add_records(memoryview(streams["powerpoint document"]), "outline", into)


def _add_records(records: memoryview, place: str, into: Extraction) -> None:
    position = 0
    while position + _HEADER.size <= len(records):
        options, kind, size = _HEADER.unpack_from(records, position)
        content = records[position + _HEADER.size : position + _HEADER.size + size]
        position += _HEADER.size + size
        if options & 0xF == 0xF or kind == _TAG_DATA:
            _add_records(content, _PLACES.get(kind, place), into)
        elif kind in _TEXTS:
            text = bytes(content).decode(_TEXTS[kind], "replace").replace("\r", "\n").replace("\v", "\n").strip()
            if place == "master" or kind == 4026:  # repeated names and placeholders
                into.add_aside(place, text)
            else:
                into.add(place, text, "\n")
        elif kind == _EMBEDDED_OBJECT:
            into.attach(
                "embedded object", "", inflate(bytes(content[4:]), into.allowance) if options else bytes(content)
            )
