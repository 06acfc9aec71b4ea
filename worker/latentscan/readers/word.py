"""DOCX: every XML part of the package. python-docx would miss footnotes, text boxes and tracked changes."""

import re
import zipfile
from io import BytesIO
from pathlib import PurePosixPath

from lxml import etree

from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import ReadError, Unsupported, read_whole

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_BODY = re.compile(r"word/document\d*\.xml")
_PART_NAMES = {
    re.compile(r"word/(header|footer|footnote|endnote|comment)s?\d*\.xml"): r"\1",
    re.compile(r"docProps/.*"): "properties",
    re.compile(r"word/(chart|diagram)s/.*"): r"\1",
    re.compile(r".*\.rels"): "link",
}
# Pictures, fonts, printer set-up and compiled macros: no loader takes text from them.
_NO_TEXT = re.compile(
    r"/$|\.(png|jpe?g|gif|bmp|tiff?|emf|wmf|svg|wdp|webp|odttf|sigs)$|(printerSettings\d*|vbaProject)\.bin$",
    re.IGNORECASE,
)
_DESCRIBING_ATTRIBUTES = frozenset({"descr", "title", "alt", "tooltip", "instr", "author", "string", "displayText"})
_VALUED_ELEMENTS = frozenset({"docVar", "alias", "tblCaption", "tblDescription", "default", "helpText", "statusText"})
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_SET_APART = {"delText": "deleted text", "instrText": "field code", "delInstrText": "deleted text"}


def extract(content: bytes, into: Extraction) -> None:
    if content.startswith(_OLE_SIGNATURE):
        raise ReadError("The file is encrypted, or in Word's old format. Save it as DOCX with no password.")
    with zipfile.ZipFile(BytesIO(content)) as package:
        members = package.infolist()
        if not any(_BODY.fullmatch(member.filename) for member in members):
            raise Unsupported("This archive is not a Word document. Unpack it, or save it as DOCX, PDF or CSV.")
        has_body_text = _add_package(package, into)
    if not has_body_text and any(member.filename.startswith("word/media/") for member in members):
        raise ReadError("The document holds only pictures. Text in pictures is not read; scan the output of OCR.")


def _add_package(package: zipfile.ZipFile, into: Extraction) -> bool:
    members = [member for member in package.infolist() if not _NO_TEXT.search(member.filename)]
    into.count_unpacked(sum(member.file_size for member in members))  # zipfile reads no more than these sizes
    has_body_text = False
    for member in sorted(members, key=lambda member: (not _BODY.fullmatch(member.filename), member.filename)):
        name, short_name = member.filename, PurePosixPath(member.filename).name
        if member.flag_bits & 1:
            raise ReadError("The file is encrypted. Save it with no password.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without bound
            raise ReadError("The file is compressed in a way that Word does not use.")
        with package.open(member) as stream:
            if name.lower().endswith((".xml", ".rels", ".vml")):
                part = _Part(name, into)
                parser = etree.XMLParser(target=part, resolve_entities=False, huge_tree=True)  # type: ignore[arg-type]
                while piece := stream.read(2**16):
                    parser.feed(piece)
                parser.close()
                has_body_text |= part.is_body and part.has_text
            elif name.endswith(".xlsx"):  # each chart has a workbook
                with into.inside(f"embedded {short_name}"), zipfile.ZipFile(BytesIO(read_whole(stream))) as workbook:
                    _add_package(workbook, into)
            else:
                into.attach(f"embedded {short_name}", name, read_whole(stream))
    return has_body_text


class _Part:
    """A target for lxml's parser, which then builds no tree. Runs are joined, hidden ones too, as loaders join them."""

    def __init__(self, name: str, into: Extraction) -> None:
        self.is_body = bool(_BODY.fullmatch(name))
        self.has_text = False
        matches = ((pattern.fullmatch(name), template) for pattern, template in _PART_NAMES.items())
        self._name = next((match.expand(template) for match, template in matches if match), name)
        self._into = into
        self._paragraphs: list[dict[str, list[str]]] = []  # the open ones, as text boxes nest: pieces by element
        self._count = 0
        self._data: list[str] = []
        self._asides: list[tuple[str, str]] = []

    def doctype(self, *_: object) -> None:
        raise ReadError("The file declares XML entities, which Word never does.")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        element = tag.rpartition("}")[2]
        self._keep_loose_text()
        if element in ("p", "si"):
            self._paragraphs.append({"t": []})
            self._count += len(self._paragraphs) == 1
        elif element in _CHARACTERS and self._paragraphs and (element == "br" or not attributes):
            self._paragraphs[-1]["t"].append(_CHARACTERS[element])
        if attributes:
            for name, value in attributes.items():
                name = name.rpartition("}")[2]
                is_link = name == "Target" and attributes.get("TargetMode") == "External"
                if is_link or name in _DESCRIBING_ATTRIBUTES or element in _VALUED_ELEMENTS:
                    self._asides.append((self._location("" if is_link else f"{element} {name}"), value))

    def data(self, text: str) -> None:
        self._data.append(text)

    def comment(self, text: str) -> None:
        self._asides.append((self._location("XML comment"), text))

    def end(self, tag: str) -> None:
        element = tag.rpartition("}")[2]
        if self._paragraphs and (element == "t" or element in _SET_APART):
            self._paragraphs[-1].setdefault(element, []).extend(self._data)
            self._data.clear()
        self._keep_loose_text()
        if element in ("p", "si"):
            pieces = self._paragraphs.pop()
            if text := "".join(pieces.pop("t")).strip():
                self.has_text = True
                self._into.add(self._location("text box" if self._paragraphs else ""), text, "\n")
            self._asides += ((self._location(_SET_APART[kind]), "".join(runs)) for kind, runs in pieces.items())

    def close(self) -> None:
        for location, text in self._asides:
            self._into.add_aside(location, text)

    def _keep_loose_text(self) -> None:
        if self._data:
            if text := "".join(self._data).strip():
                self._asides.append((self._location(""), text))
            self._data.clear()

    def _location(self, detail: str) -> str:
        return ", ".join(filter(None, [f"paragraph {self._count}" if self.is_body else self._name, detail]))
