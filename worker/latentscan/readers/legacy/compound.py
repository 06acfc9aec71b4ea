"""An OLE compound file: a folder of streams, whose names tell which program wrote it."""

import struct
from contextlib import suppress
from io import BytesIO

import olefile

from latentscan.readers import strings
from latentscan.readers.extraction import Extraction
from latentscan.readers.formats import format_by_bytes
from latentscan.readers.legacy import excel, outlook, powerpoint, word
from latentscan.readers.legacy.drawings import add_pictures
from latentscan.readers.limits import FILE_CUT_SHORT, FILE_ENCRYPTED, ReadError, Unsupported

Streams = dict[str, bytes]

_READERS = {
    "worddocument": word.add_text,
    "powerpoint document": powerpoint.add_text,
    "workbook": excel.add_text,
    "book": excel.add_text,
}
_CODE_PAGE = 1


def extract(content: bytes, into: Extraction) -> None:
    folders: dict[str, Streams] = {}
    with olefile.OleFileIO(BytesIO(content)) as file:
        paths = file.listdir()
        into.allowance.spend(sum(map(file.get_size, paths)))
        for *folder, name in paths:
            stream = file.openstream([*folder, name]).read()
            if len(stream) < file.get_size([*folder, name]):
                into.leave_unread(FILE_CUT_SHORT, is_damage=True)
            folders.setdefault("/".join(folder).lower(), {})[name.lower()] = stream
        properties = [text for path in paths if path[-1].startswith("\x05") for text in _properties(file, path)]
    if not folders:
        raise ReadError("The file is damaged: it holds nothing.")
    if "encryptedpackage" in folders.get("", {}):
        raise ReadError(FILE_ENCRYPTED)
    is_message = outlook.add_message(folders, into)  # which takes its streams out
    is_known = _add_folder(folders.pop("", {}), into) or is_message or any("vba" in folder for folder in folders)
    for folder, streams in folders.items():
        if streams:
            with into.part(f"embedded {folder.rpartition('/')[2]}"):
                _add_folder(streams, into)
    for text in properties:
        into.add_aside("properties", text)
    if not is_known:
        raise Unsupported("This object is of a program whose files are not supported.")


def _add_folder(streams: Streams, into: Extraction) -> bool:
    """Returns whether it held a known kind of document. Sentences in streams that no reader takes count too."""
    is_known = "equation native" in streams
    for name, add_text in _READERS.items():
        if name in streams:
            add_text(streams, into)
            is_known = True
    known = into.text
    for name, stream in streams.items():
        if name == "\x01ole10native":
            label, stream = _packaged_file(stream)
            into.add_aside("embedded file name", label)
            into.attach(f"embedded {label}", label, stream)
            is_known = True
        elif not format_by_bytes(stream).is_text:
            into.attach(f"embedded {name}", "", stream)
            is_known = True
        elif name not in ("\x01compobj", "\x05summaryinformation"):
            strings.extract(add_pictures(stream, into), into, known=known)
    return is_known


def _packaged_file(stream: bytes) -> tuple[str, bytes]:
    """A file that was dropped into a document: its label, two paths and its bytes. Paint stores the bytes alone."""
    if not format_by_bytes(stream[4:]).is_text and stream[4:6] != b"\x02\0":
        return "object", stream[4:]
    label, _, rest = stream[6:].split(b"\0", 2)
    start = 8 + struct.unpack_from("<I", rest, 4)[0]
    (size,) = struct.unpack_from("<I", rest, start)
    return label.decode("cp1252", "replace"), rest[start + 4 : start + 4 + size]


def _properties(file: olefile.OleFileIO, path: list[str]) -> list[str]:
    values = file.getproperties(path)
    code_page = values.get(_CODE_PAGE, 1252)
    texts = [value for value in values.values() if isinstance(value, str)]
    for value in values.values():
        if isinstance(value, bytes) and len(value) < 2**16 and b"\x01" not in value:  # else it is a thumbnail
            text = value.decode("cp1252", "replace")
            with suppress(LookupError, TypeError):
                text = value.decode(f"cp{code_page % 2**16}", "replace")
            texts.append(text)
    return [text.replace("\0", "") for text in texts]
