"""The text of a PDF that is not on its pages, found by walking all its objects."""

import re
import zlib
from typing import Any

from pypdf import PageObject, PdfReader
from pypdf.generic import ByteStringObject, IndirectObject, NameObject, NullObject, StreamObject, TextStringObject

from latentscan.readers.decoding import decode
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import ReadError
from latentscan.readers.strings import xml_texts

_PLACES = {
    "/Info": "metadata",
    "/Metadata": "metadata",
    "/Annots": "annotation",
    "/AcroForm": "form",
    "/Outlines": "bookmark",
    "/StructTreeRoot": "alternative text",
    "/JavaScript": "script",
    "/OpenAction": "script",
}
_NOT_FOLLOWED = frozenset({"/Encrypt", "/ID", "/Pages", "/Thumb", "/Widths", "/W", "/ParentTree", "/DSS"})
_NOT_PROSE = frozenset(
    {"/CharSet", "/DA", "/DS", "/CheckSum", "/Cert", "/Panose", "/ColorSpace", "/CS", "/Font", "/CIDSystemInfo"}
)
_USUAL_PROPERTY = re.compile("/(Title|Author|Subject|Keywords|Creator|Producer|CreationDate|ModDate|Trapped)")
_TEXT_STREAMS = frozenset({"/JS", "/V", "/RV", "/RC"})


class Objects:
    """Unpacks every stream but pictures, which finds damage and bombs before any page is interpreted."""

    def __init__(self, reader: PdfReader, into: Extraction) -> None:
        self._into = into
        self._texts: list[tuple[str, str]] = []
        self._appearances: list[tuple[str, PageObject, Any]] = []
        self._files: list[tuple[str, bytes]] = []
        self._visited = {page.indirect_reference.idnum for page in reader.pages if page.indirect_reference}
        for number, page in enumerate(reader.pages, 1):
            into.report_step()
            self._count_contents(page)
            self._walk({key: value for key, value in page.items() if key != "/Contents"}, f"page {number}", page)
        self._walk(reader.trailer, "", None)

    def add_text(self) -> None:
        for location, text in self._texts:
            self._into.add_aside(location, text)
        for location, page, appearance in self._appearances:
            self._into.add_aside(location, page.extract_xform_text(appearance).strip())
        for name, content in self._files:
            self._into.attach(f"attachment {name}", name, content)

    def _count_contents(self, page: PageObject) -> None:
        """Each use counts, as a small file can name one large stream any number of times."""
        if isinstance(contents := page.raw_get("/Contents") if "/Contents" in page else NullObject(), NullObject):
            return
        for reference in found if isinstance(found := contents.get_object(), list) else [contents]:
            if not isinstance(stream := reference.get_object(), StreamObject):
                raise ReadError("The PDF is damaged: a page's content is missing.")
            self._into.allowance.spend(len(stream.get_data()))
            if _ends_early(stream):
                raise ReadError("The PDF is damaged: a page's content is cut short.")

    def _walk(self, root: Any, place: str, page: PageObject | None) -> None:
        pending: list[tuple[Any, tuple[str, ...], str]] = [(root, (), "")]  # each with its last three keys
        while pending:
            value, keys, kind = pending.pop()
            if isinstance(value, IndirectObject):
                if value.idnum in self._visited:
                    continue
                self._visited.add(value.idnum)
                value = value.get_object()
            if isinstance(value, list):
                pending += ((item, keys, kind) for item in reversed(value) if not isinstance(item, int | float))
            elif isinstance(value, dict):
                if isinstance(value, StreamObject) and value.get("/Subtype") != "/Image":
                    self._unpack(value, keys, _location(place, kind), page)
                if "/EF" in value:
                    name = next((str(value[key]) for key in ("/UF", "/F") if key in value), "")
                    streams = {id(stream := item.get_object()): stream for item in value["/EF"].values()}
                    self._files += ((name, stream.get_data()) for stream in streams.values())
                for key, item in reversed(value.items()):
                    if keys[-1:] == ("/Info",):  # loaders pass on every property, and its name
                        if not _USUAL_PROPERTY.fullmatch(key):
                            self._texts.append((kind, key[1:]))
                        pending.append((item, keys, kind))
                    elif key not in _NOT_FOLLOWED and not (key == "/Parent" and not keys):
                        pending.append((item, (*keys[-2:], key), _PLACES.get(key, kind)))
            elif isinstance(value, NameObject) and kind == "metadata":
                self._texts.append((_location(place, kind), value[1:]))
            elif isinstance(value, TextStringObject | ByteStringObject) and _NOT_PROSE.isdisjoint(keys):
                self._texts.append((_location(place, kind), _text_of(value)))

    def _unpack(self, stream: StreamObject, keys: tuple[str, ...], location: str, page: PageObject | None) -> None:
        content = stream.get_data()
        self._into.allowance.spend(len(content))
        if keys[-1] in ("/Metadata", "/XFA"):
            self._texts += ((location, text) for text in xml_texts(decode(content, None)))
        elif keys[-1] in _TEXT_STREAMS:
            self._texts.append((location, decode(content, None)))
        elif page is not None and ("/AP" in keys or "/PatternType" in stream or keys[-2:] == ("/SMask", "/G")):
            self._appearances.append((location, page, stream))


def _ends_early(stream: StreamObject) -> bool:
    """pypdf returns the first half of such a stream with no complaint."""
    if stream.get("/Filter") not in ("/FlateDecode", ["/FlateDecode"]) or not (packed := StreamObject.get_data(stream)):
        return False
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)  # with no header and checksum, as some writers omit the latter
    inflater.decompress(packed[2:])
    return not inflater.eof


def _location(place: str, kind: str) -> str:
    return ", ".join(filter(None, [place, kind])) or "document structure"


def _text_of(value: TextStringObject | ByteStringObject) -> str:
    """pypdf takes a string for bytes if a single one is outside PDF's encoding. Signatures and keys really are."""
    if isinstance(value, TextStringObject):
        return str(value)
    text = value.decode("utf-8", "ignore")
    return text if len(re.findall("[a-zA-Z ]|[^\0-\x7f]", text)) > len(value) / 2 else ""
