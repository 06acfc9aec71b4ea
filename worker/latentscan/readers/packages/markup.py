"""One XML part of a package: its paragraphs, and then all its other text and attributes."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import ReadError
from latentscan.readers.words import could_instruct

Element = etree._Element
Placed = tuple[str, str]  # a place, and the text in it

_PARAGRAPHS = ("{*}p", "{*}h", "{*}si", "{*}is", "{*}text")
_TEMPLATES = ("sldLayout", "sldMaster", "notesMaster", "handoutMaster")  # which repeat the same placeholders
_OPEN_DOCUMENT = "{urn:oasis:names:tc:opendocument"
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "s": " ", "line-break": "\n"}
_SET_APART = {"delText": "deleted text", "instrText": "field code", "delInstrText": "deleted text"}
# These attributes are a person's words however short. Most others are layout, and count from 20 letters on.
_DESCRIBING = ("descr", "title", "alt", "tooltip", "instr", "author", "string", "displayText", "prompt")
_DESCRIBED: dict[bytes, Any] = {  # each with what its part must hold, as most parts hold none and XPath is slow
    **{f"{name}=".encode(): etree.XPath(f"//@*[local-name()='{name}']") for name in _DESCRIBING},
    b":anchor=": etree.XPath("//*[local-name()='hyperlink']/@*[local-name()='anchor']"),
    b"sheet ": etree.XPath("//*[local-name()='sheet']/@name"),
    b"Chr ": etree.XPath("//*[local-name()='begChr' or local-name()='endChr']/@*"),
}
_ATTRIBUTES: Any = etree.XPath("//@*", smart_strings=False)
_LOOSE_TEXT: Any = etree.XPath("//text()[normalize-space()] | //comment() | //processing-instruction()")
# The formats' own vocabulary: addresses of schemas, types and paths of parts, and names of styles and settings.
_VOCABULARY = re.compile(
    r"https?://(schemas\.(openxmlformats\.org|microsoft\.com)|purl\.oclc\.org|(www\.)?w3\.org)(/[\w.#-]{1,32}){1,7}/?"
    r"|application/(vnd\.(openxmlformats-|ms-|oasis\.)|x-)[a-z]{1,16}(\.[A-Za-z0-9-]{1,24}){0,3}([+-][a-z]+)?"
    r"|Default ?Paragraph ?Font|overrideTableStyleFontSizeAndJustification"
    r"|enableOpenTypeFeatures|doNotFlipMirrorIndents"
    r"|differentiateMultirowTableHeaders|useWord2013TrackBottomHyphenation|TimeSlicerStyleLight1|microsoft\.com:\w{1,15}"
    r"|[./]*(\w{1,20}/){0,3}[A-Za-z]{1,20}\d*\.(xml|bin|png|jpe?g|gif|emf|wmf)"
    r"|(Light|Medium|Dark|Colorful|Grid|List) (Table|Shading|List|Grid)( \d)?( Light| Dark| Colorful)?( Accent \d)?"
    r"|(Light|Medium|Dark|Colorful)(Shading|List|Grid)\d?(-Accent\d)?|\{[0-9A-F-]{36}\}"
)
_SETTING = re.compile(r"true|false|[\d:.TZ+-]{,35}|\{[0-9A-F-]{36}\}")


def parse(content: bytes) -> Element:
    root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, huge_tree=True, no_network=True))
    declarations: Any = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise ReadError("The file declares XML entities, which office programs never do.")
    return root


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def add_markup(content: bytes, place: str, into: Extraction) -> None:
    """A part with no `place` is the body, whose paragraphs are numbered."""
    root = parse(content)
    asides: list[Placed] = []
    paragraphs: list[Placed] = []
    for number, paragraph in enumerate(list(_outermost_paragraphs(root)), 1):
        _take_paragraph(paragraph, place or f"paragraph {number}", paragraphs, asides)
    for location, text in paragraphs:
        if local_name(root) in _TEMPLATES:
            into.add_aside(location, text)
        else:
            into.add(location, text, "\n")
    if local_name(root) == "document-settings":
        _drop_setting_names(root)
    for location, text in asides:
        into.add_aside(location, text)
    add_remainder(root, content, place or "body", into)


def add_remainder(root: Element, content: bytes, place: str, into: Extraction) -> None:
    """The text that no paragraph or cell took, and the attributes."""
    for node in _LOOSE_TEXT(root):
        if not hasattr(node, "is_tail"):  # which only text has
            into.add_aside(f"{place}, XML comment", node.text or "")
        elif local_name(node.getparent()) == "binary-data":
            into.add(place, f"data:;base64,{node.strip()}")
        elif not _SETTING.fullmatch(node):
            into.add_aside(place, str(node))
    for mark, described in _DESCRIBED.items():
        for value in described(root) if mark in content else ():
            into.add_aside(f"{place}, {local_name(value.getparent())} attribute", str(value))
    for value in dict.fromkeys(_ATTRIBUTES(root)):
        if (len(value) >= 20 or not value.isascii()) and not _VOCABULARY.fullmatch(value) and could_instruct(value):
            into.add_aside(f"{place}, attribute", value)


def _outermost_paragraphs(root: Element) -> Iterator[Element]:
    inside: set[Element] = set()
    for element in root.iter(*_PARAGRAPHS):
        is_body = element.tag.startswith(_OPEN_DOCUMENT) and element.tag.endswith("}text")
        if element not in inside and not is_body:
            inside = set(element.iter(*_PARAGRAPHS))
            yield element


def _drop_setting_names(root: Element) -> None:
    """OpenDocument lists a hundred switches, as in UseFormerLineSpacing. Their values are read."""
    for setting in root.iter("{*}config-item"):
        setting.attrib.clear()


def _take_paragraph(paragraph: Element, place: str, texts: list[Placed], asides: list[Placed]) -> None:
    """Runs are joined, hidden ones too, as loaders join them. What is taken is cleared from the tree."""
    pieces: dict[str, list[str]] = {"": []}
    inner: list[Element] = []
    _gather(paragraph, pieces, inner, all_text=paragraph.tag.startswith(_OPEN_DOCUMENT))
    texts.append((place, "".join(pieces.pop("")).strip()))
    asides += ((f"{place}, {kind}", "".join(runs)) for kind, runs in pieces.items())
    for box in inner:
        _take_paragraph(box, place if place.endswith("text box") else f"{place}, text box", texts, asides)


def _gather(element: Element, pieces: dict[str, list[str]], inner: list[Element], all_text: bool) -> None:
    """OpenDocument keeps text directly in its paragraphs, and Office only in `t` elements."""
    name = local_name(element)
    if element.text and name != "binary-data" and (name == "t" or name in _SET_APART or (all_text and name)):
        pieces.setdefault(_SET_APART.get(name, ""), []).append(element.text)
        element.text = None
    elif name in _CHARACTERS and (all_text or name == "br" or not element.attrib):
        pieces[""].append(_CHARACTERS[name])
    for child in element:
        if local_name(child) in ("p", "h"):
            inner.append(child)
        elif not all_text or local_name(child) not in ("creator", "date", "note-citation", "title", "desc"):
            _gather(child, pieces, inner, all_text)
        if child.tail and (all_text or name == "t"):
            pieces[""].append(child.tail)
            child.tail = None
