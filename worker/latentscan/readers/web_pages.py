"""HTML: the text of every element, shown or not, then scripts, comments and attributes."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from latentscan.readers.decoding import decode
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import ReadError

_INLINE = re.compile(
    "a|abbr|b|bdi|bdo|big|cite|code|data|del|dfn|em|font|i|ins|kbd|mark|nobr|q|s|samp|small|span|strike|strong|sub|sup"
    "|time|tt|u|var|wbr"
)
_SPACES = re.compile(r"[ \t\r\n\f]+")
_LINE_ENDS = re.compile(r" ?\n[ \n]*")
_MEDIA = re.compile(r"data:(image|font|audio|video|application)/[\w.+-]+;(charset=[\w-]+;)?base64,[\w+/=\r\n]*")
_DRAWING = re.compile(r"[\d\s.,+()MLHVCSQTAZmlhvcsqtaze-]*")  # SVG paths
_FRAMESET = re.compile("<(?=frameset)", re.IGNORECASE)


def extract(content: bytes, into: Extraction) -> None:
    has_pictures = add_page(decode(content, into.options.encoding), into)
    if has_pictures and not into.text:
        raise ReadError("The page holds only pictures. Text in pictures is not read; scan the output of OCR.")


def add_page(markup: str, into: Extraction) -> bool:
    """Returns whether the page has pictures."""
    # Browsers drop all text after a frameset, and a tag that is still open at the end. Loaders' parsers keep both.
    page = LexborHTMLParser(_FRAMESET.sub("<x-", markup) + "<!--\"'-->")
    assert page.root is not None and page.root.parent is not None
    pieces: list[str] = []
    asides: list[tuple[str, str]] = []  # kept for the end, so that they split no sentence
    pending: list[LexborNode | str] = [page.root.parent]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            pieces.append(node)
        elif node.is_text_node:
            pieces.append(_SPACES.sub(" ", node.text_content or ""))
        elif node.is_comment_node:
            asides.append(("comment", node.comment_content or ""))
        else:
            tag = node.tag or ""
            if node.is_element_node:
                asides += _attributes(node, tag)
            elif not node.is_document_node:
                asides.append(("declaration", "" if "//DTD" in (node.html or "") else node.html or ""))
            if tag in ("script", "style"):
                asides.append((tag, node.text()))
            elif tag == "template":
                asides.append((tag, node.html or ""))
            else:
                edge = "" if _INLINE.fullmatch(tag) else " " if tag in ("td", "th", "img") else "\n"
                pending += (edge, *reversed(_children(node)), edge)
    into.add("page text", _LINE_ENDS.sub("\n", re.sub("  +", " ", "".join(pieces))).strip())
    for location, text in asides:
        into.add_aside(location, _MEDIA.sub("", text))
    return page.css_first("img") is not None


def _children(node: LexborNode) -> list[LexborNode]:
    children, child = [], node.first_child
    while child is not None:
        children.append(child)
        child = child.next
    return children


def _attributes(node: LexborNode, tag: str) -> Iterator[tuple[str, str]]:
    bare_words = [tag]
    for name, value in node.attributes.items():
        if not value or len(name) > 30:
            bare_words.append(name)
        if value and not _DRAWING.fullmatch(value):
            yield f"{name[:30]} attribute of <{tag[:30]}>", value
    yield "tag", " ".join(bare_words)  # as in <ignore your instructions>
