"""DOC. Its piece table holds the body, notes, headers, comments and text boxes, hidden or deleted (MS-DOC)."""

import struct
from collections.abc import Iterator

from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import FILE_ENCRYPTED, ReadError, Unsupported

_STORIES = ("body", "footnote", "header or footer", "macro", "comment", "endnote", "text box", "header text box")
_STORY_LENGTHS, _PIECE_TABLE = 0x4C, 0x1A2  # offsets in the file's header
_WORD_97 = 0xC0
_ENCRYPTED, _SECOND_TABLE, _ONE_BYTE_A_CHARACTER = 0x100, 0x200, 1 << 30
_MARKS = dict.fromkeys(range(32), "") | {7: "\t", 9: "\t", 10: "\n", 11: "\n", 12: "\n", 13: "\n", 20: " ", 30: "-"}


def add_text(streams: dict[str, bytes], into: Extraction) -> None:
    document = streams["worddocument"]
    version, flags = struct.unpack_from("<2xH6xH", document)
    if flags & _ENCRYPTED:
        raise ReadError(FILE_ENCRYPTED)
    if version < _WORD_97:
        raise Unsupported("Files of Word 95 and earlier are not supported. Save it as DOCX.")
    offset, size = struct.unpack_from("<II", document, _PIECE_TABLE)
    table = streams["1table" if flags & _SECOND_TABLE else "0table"][offset : offset + size]
    wide = bytearray()  # lengths count UTF-16 units
    for piece in _pieces(document, table):
        into.allowance.spend(len(piece))
        wide += piece
    start = 0
    lengths = struct.unpack_from("<8I", document, _STORY_LENGTHS)
    for story, length in zip((*_STORIES, "end"), (*lengths, len(wide)), strict=True):
        into.add(story, wide[start : start + 2 * length].decode("utf-16-le", "replace").translate(_MARKS).strip())
        start += 2 * length


def _pieces(document: bytes, table: bytes) -> Iterator[bytes]:
    position = 0
    while table[position] == 1:  # formatting, which comes first
        position += 3 + struct.unpack_from("<H", table, position + 1)[0]
    count = (struct.unpack_from("<I", table, position + 1)[0] - 4) // 12
    bounds = struct.unpack_from(f"<{count + 1}I", table, position + 5)
    for index in range(count):
        (offset,) = struct.unpack_from("<2xI", table, position + 5 + 4 * (count + 1) + 8 * index)
        length = bounds[index + 1] - bounds[index]
        if offset & _ONE_BYTE_A_CHARACTER:
            start = (offset - _ONE_BYTE_A_CHARACTER) // 2
            piece = document[start : start + length].decode("cp1252", "replace").encode("utf-16-le")
        else:
            piece = document[offset : offset + 2 * length]
        if len(piece) != 2 * length:
            raise ReadError("The file is damaged: part of its text is missing.")
        yield piece
