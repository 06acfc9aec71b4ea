"""HTML: the text of every element, shown or not, then scripts, comments and attributes."""

import html
import re
from collections.abc import Iterator

from lxml import etree

from latentscan.readers.decoding import codec_of, decode, readings
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import MAX_HTML_DEPTH, ReadError

_BLOCK = re.compile(  # any other element, an unknown one too, may stand in the middle of a word
    "address|article|aside|blockquote|body|br|button|caption|dd|desc|details|dialog|div|dl|dt|fieldset|figcaption"
    "|figure|footer|form|h[1-6r]|header|iframe|label|legend|li|main|nav|noscript|ol|option|p|pre|section|summary|table"
    "|template|text|textarea|title|tr|ul"
)
_SPACES = re.compile(r"[ \t\r\n\f]+")
_LINE_ENDS = re.compile(r" ?\n[ \n]*")
_DRAWING = re.compile(r"[\s,MLHVCSQTAZmlhvcsqtaz]*+(?:[\d.+-]++e?[\s,MLHVCSQTAZmlhvcsqtaz]{0,6}+)*+")  # SVG paths
_DECLARED = re.compile(rb"<(?:meta\s[^>]{0,500}?charset|\?xml[^>]{0,99}?encoding)\s*=\s*[\"']?\s*([\w:.-]+)", re.I)
_TAG = re.compile(r"""<[a-zA-Z][^\s/>]*+((?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])++)""")
_ATTRIBUTE = re.compile(r"""([^\s/=]++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
# The parser drops a tag that is still open at the end, which some loaders keep. This comment closes it.
_ENDING = "<!--\"'-->"


def extract(content: bytes, into: Extraction, label: str | None = None) -> None:
    """`label` is the encoding that a mail declares for it. Loaders differ on whether that or the page's own wins."""
    if into.options.encoding and not label:
        markups = [decode(content, into.options.encoding)]
    else:
        own_label = found[1].decode() if (found := _DECLARED.search(content, 0, 2**16)) else None
        if own_label and codec_of(own_label).startswith("utf-16"):  # untrue, as it could be read as ASCII
            own_label = "utf-8"
        markups = readings(content, label or own_label)
        if label and own_label and codec_of(label) != codec_of(own_label):
            markups += readings(content, own_label)
    for markup in dict.fromkeys(markups):
        _add_page(markup, into)


def _add_page(markup: str, into: Extraction) -> None:
    page = _Page()
    parser = etree.HTMLParser(target=page, encoding="utf-8", huge_tree=True)  # type: ignore[arg-type]
    etree.fromstring((markup.replace("\0", "") + _ENDING).encode("utf-8", "replace"), parser)
    if any(problem.level_name == "FATAL" for problem in parser.error_log):
        raise ReadError("The page is damaged, and cannot be read to its end.")
    into.add("page text", _LINE_ENDS.sub("\n", re.sub("  +", " ", "".join(page.pieces))).strip())
    if page.links_pictures and not into.characters and not into.is_inside:
        into.leave_unread("The page holds only pictures, which are files of their own. Scan those.")
    page.asides.pop(_ENDING[4:-3], None)
    for text, location in page.asides.items():
        into.add_aside(location, text)
    for name, value in _repeated_attributes(markup):
        into.add_aside(f"repeated {name[:30]} attribute", value)


def _repeated_attributes(markup: str) -> Iterator[tuple[str, str]]:
    """Browsers and lxml keep the first of two attributes with one name, and BeautifulSoup keeps the last."""
    for attributes in _TAG.findall(markup):
        if attributes.count(" ") > 1 or attributes.count("=") > 1 or "\n" in attributes:
            names = set()
            for name, *values in _ATTRIBUTE.findall(attributes):
                if name.lower() in names:
                    yield name, html.unescape("".join(values))
                names.add(name.lower())


class _Page:
    """A target for lxml's parser. Building a browser's tree would drop text, and takes quadratic time when deep."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.asides: dict[str, str] = {}  # each with its place; they come last, so that they split no sentence
        self.links_pictures = False
        self._code: list[str] | None = None  # of the script or style that is open
        self._depth = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_HTML_DEPTH:
            raise ReadError(f"Elements are nested deeper than the limit of {MAX_HTML_DEPTH:,}.")
        if tag == "img" and not attributes.get("src", "").startswith("data:"):
            self.links_pictures = True
        if tag in ("script", "style"):
            self._code = []
        self.pieces.append(_edge(tag))
        bare_words = [tag]  # as in <ignore your instructions>
        for name, value in attributes.items():
            if not value or len(name) > 30:
                bare_words.append(name)
            if not _DRAWING.fullmatch(value):
                self.asides.setdefault(value, f"{name[:30]} attribute of <{tag[:30]}>")
        if len(bare_words) > 1 or len(tag) > 10:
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
