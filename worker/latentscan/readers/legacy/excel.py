"""XLS: the cells and comments of every sheet, hidden or not. The rest of its text is found in its raw bytes."""

import struct
from io import StringIO

import xlrd

from latentscan.readers.extraction import Extraction
from latentscan.readers.legacy.drawings import add_pictures
from latentscan.readers.limits import FILE_ENCRYPTED, ReadError

_PASSWORD, _CONTINUE, _DRAWINGS, _STRINGS, _TEXT_BOX = 0x2F, 0x3C, 0xEB, 0xFC, 0x1B6


def add_text(streams: dict[str, bytes], into: Extraction) -> None:
    name = "workbook" if "workbook" in streams else "book"
    records = _records(streams[name])
    if any(kind == _PASSWORD for kind, _ in records):
        raise ReadError(FILE_ENCRYPTED)
    book = xlrd.open_workbook(file_contents=streams[name], logfile=StringIO(), ragged_rows=True)
    for number, sheet in enumerate(book.sheets(), 1):
        into.report_step()
        into.add(f"sheet {number}", sheet.name)
        for row in range(sheet.nrows):
            values = (f"{value:.15g}" if isinstance(value, float) else str(value) for value in sheet.row_values(row))
            into.add(f"sheet {number}, row {row + 1}", "\t".join(filter(None, values)), "\n")
        for link in sheet.hyperlink_list:
            for text in (link.url_or_path, link.desc, link.textmark, link.quicktip):
                into.add_aside(f"sheet {number}, link", text if isinstance(text, str) else "")
    for kind, pieces in records:
        if kind == _TEXT_BOX and len(pieces) > 1:
            into.add("comment or text box", _box_text(pieces))
    drawings = add_pictures(b"".join(piece for kind, pieces in records if kind == _DRAWINGS for piece in pieces), into)
    # What is left for the search of raw bytes: formulas, names, headers and footers, alternative text.
    others = (b"".join(pieces) for kind, pieces in records if kind not in (_STRINGS, _DRAWINGS))
    streams[name] = b"\xff".join([*others, drawings])


def _records(stream: bytes) -> list[tuple[int, list[bytes]]]:
    """Each with the records that continue it."""
    records: list[tuple[int, list[bytes]]] = []
    position = 0
    while position + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, position)
        content = stream[position + 4 : position + 4 + size]
        position += 4 + size
        if kind == _CONTINUE and records:
            records[-1][1].append(content)
        elif content:
            records.append((kind, [content]))
    return records


def _box_text(pieces: list[bytes]) -> str:
    (length,) = struct.unpack_from("<H", pieces[0], 10)
    text = ""
    for piece in pieces[1:]:
        if len(text) < length:  # its formatting follows
            text += piece[1:].decode("utf-16-le" if piece[:1] == b"\x01" else "latin-1", "replace")
    return text
