"""HTML: the text of every element, shown or not, then scripts, comments and attributes."""

import re

from lxml import etree

from latentscan.readers.decoding import decode
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import MAX_HTML_DEPTH, ReadError

_BLOCK = re.compile(  # any other element, an unknown one too, may stand in the middle of a word
    "address|article|aside|blockquote|body|br|button|caption|dd|desc|details|dialog|div|dl|dt|fieldset|figcaption"
    "|figure|footer|form|h[1-6r]|header|iframe|label|legend|li|main|nav|noscript|ol|option|p|pre|section|summary|table"
    "|template|text|textarea|title|tr|ul"
)
_SPACES = re.compile(r"[ \t\r\n\f]+")
_LINE_ENDS = re.compile(r" ?\n[ \n]*")
_MEDIA = re.compile(r"data:(image|font|audio|video|application)/[\w.+-]+;(charset=[\w-]+;)?base64,[\w+/=\r\n]*")
_DRAWING = re.compile(r"[\d\s.,+()MLHVCSQTAZmlhvcsqtaze-]*")  # SVG paths
# The parser drops a tag that is still open at the end, which some loaders keep. This comment closes it.
_ENDING = "<!--\"'-->"


def extract(content: bytes, into: Extraction) -> None:
    has_pictures = add_page(decode(content, into.options.encoding), into)
    if has_pictures and not into.characters:
        raise ReadError("The page holds only pictures. Text in pictures is not read; scan the output of OCR.")


def add_page(markup: str, into: Extraction) -> bool:
    """Returns whether the page has pictures."""
    page = _Page()
    parser = etree.HTMLParser(target=page, encoding="utf-8", huge_tree=True)  # type: ignore[arg-type]
    etree.fromstring((markup.replace("\0", "") + _ENDING).encode("utf-8", "replace"), parser)
    if any(problem.level_name == "FATAL" for problem in parser.error_log):
        raise ReadError("The page is damaged, and cannot be read to its end.")
    into.add("page text", _LINE_ENDS.sub("\n", re.sub("  +", " ", "".join(page.pieces))).strip())
    for text, location in page.asides.items():
        into.add_aside(location, _MEDIA.sub("", text))
    return page.has_pictures


class _Page:
    """A target for lxml's parser. Building a browser's tree would drop text, and takes quadratic time when deep."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.asides: dict[str, str] = {}  # each with its place; they come last, so that they split no sentence
        self.has_pictures = False
        self._code: list[str] | None = None  # of the script or style that is open
        self._depth = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_HTML_DEPTH:
            raise ReadError(f"Elements are nested deeper than the limit of {MAX_HTML_DEPTH:,}.")
        self.has_pictures |= tag == "img"
        if tag in ("script", "style"):
            self._code = []
        self.pieces.append(_edge(tag))
        bare_words = [tag]  # as in <ignore your instructions>
        for name, value in attributes.items():
            if not value or len(name) > 30:
                bare_words.append(name)
            if not _DRAWING.fullmatch(value):
                self.asides.setdefault(value, f"{name[:30]} attribute of <{tag[:30]}>")
        self.asides.setdefault(" ".join(bare_words), "tag")

    def end(self, tag: str) -> None:
        self._depth -= 1
        if self._code is not None:
            self.asides.setdefault("".join(self._code), tag)
            self._code = None
        self.pieces.append(_edge(tag))

    def data(self, text: str) -> None:
        if self._code is None:
            self.pieces.append(_SPACES.sub(" ", text))
        else:
            self._code.append(text)

    def comment(self, text: str) -> None:
        self.asides.setdefault(text.strip(), "comment")

    def close(self) -> None:
        pass


def _edge(tag: str) -> str:
    return "\n" if _BLOCK.fullmatch(tag) else " " if tag in ("td", "th", "img") else ""
