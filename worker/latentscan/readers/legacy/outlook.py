"""Outlook's MSG. Each property is a stream, named by its id and type, and every one with text is read (MS-OXMSG)."""

import re
import struct

import compressed_rtf

from latentscan.readers.decoding import readings
from latentscan.readers.extraction import Extraction
from latentscan.readers.formats import FORMATS
from latentscan.readers.mail_headers import header_text, without_signatures

_PROPERTY = re.compile(r"__substg1\.0_([0-9a-f]{4})[01]0(1e|1f)(-[0-9a-f]{8})?")
_SHOWN = {"0037": "subject", "0c1a": "sender", "0e04": "recipients", "0e03": "copied recipients", "1000": "body"}
_HEADERS, _HTML, _ATTACHMENT_NAMES = "007d", "1013", ("3707", "3704", "3001")
_HTML_BYTES, _RTF, _ATTACHMENT = (f"__substg1.0_{id}0102" for id in ("1013", "1009", "3701"))
_CODE_PAGES = (b"\x03\0\xfd\x3f", b"\x03\0\xde\x3f")  # of the properties, and of the HTML
_LABELS = {20127: None, 28591: "latin1", 20866: "koi8-r", 50220: "iso-2022-jp", 51932: "euc-jp", 65001: "utf-8"}


def add_message(folders: dict[str, dict[str, bytes]], into: Extraction) -> bool:
    """Takes out the streams that it reads. Returns whether the file is a message."""
    if not any(name.startswith(("__substg1.0_", "__properties_")) for name in folders.get("", {})):
        return False
    fixed = folders[""].get("__properties_version1.0", b"")
    label, html_label = (_label(fixed, tag) for tag in _CODE_PAGES)
    for folder, streams in sorted(folders.items()):
        texts: list[tuple[str, str]] = []
        for name in list(streams):
            if found := _PROPERTY.fullmatch(name):
                texts.append((found[1], _decoded(streams.pop(name), found[2], label or html_label)))
        _add_texts(texts, "attached message, " if "3701000d" in folder else "", into)
        if page := streams.pop(_HTML_BYTES, None):
            with into.part("HTML body"):
                FORMATS["html"].reader().extract(page, into, html_label)
        if packed := streams.pop(_RTF, None):
            with into.part("RTF body"):
                into.allowance.spend(9 * len(packed))  # the most that its method gives
                FORMATS["rtf"].reader().extract(compressed_rtf.decompress(packed), into)
        if content := streams.pop(_ATTACHMENT, None):
            name = next((text for wanted in _ATTACHMENT_NAMES for id, text in texts if id == wanted), "")
            into.attach(f"attachment {name}", name, content)
    return True


def _add_texts(texts: list[tuple[str, str]], prefix: str, into: Extraction) -> None:
    for id, text in sorted(texts, key=lambda each: each[0] not in _SHOWN):
        if id in _SHOWN:
            into.add(prefix + _SHOWN[id], text, "\n")
        elif id == _HTML:
            into.attach("HTML body", "", text.encode("utf-8-sig", "replace"), FORMATS["html"])
        elif id == _HEADERS:
            into.add_aside(f"{prefix}headers", without_signatures(header_text(text)))
        else:
            into.add_aside(f"{prefix}property {id}", text)


def _decoded(content: bytes, type: str, label: str | None) -> str:
    texts = [content.decode("utf-16-le", "replace")] if type == "1f" else readings(content.rstrip(b"\0"), label)
    return "\n".join(texts).replace("\r\n", "\n").strip("\0 \n")


def _label(fixed: bytes, tag: bytes) -> str | None:
    for position in range(32, len(fixed) - 15, 16):
        if fixed.startswith(tag, position):
            (page,) = struct.unpack_from("<I", fixed, position + 8)
            return _LABELS.get(page, f"iso-8859-{page - 28590}" if 28591 < page <= 28605 else f"cp{page}")
    return None
