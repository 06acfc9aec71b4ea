"""Every part of a package, by its bytes. The usual libraries would miss footnotes, text boxes and tracked changes."""

import re
from pathlib import PurePosixPath

from latentscan.readers import strings
from latentscan.readers.archives import Member
from latentscan.readers.decoding import encoding_of
from latentscan.readers.extraction import Extraction
from latentscan.readers.formats import FORMATS, format_by_bytes, format_of
from latentscan.readers.limits import PastLimit, TooLong, Unsupported, explain, read_whole
from latentscan.readers.packages.markup import add_markup
from latentscan.readers.packages.sheets import Workbook

# In reading order, with what a finding in each is called. Names decide no more than these two things.
_PLACES = {
    re.compile(r"word/document\d*\.xml|content\.xml"): "",
    re.compile(r"ppt/slides/slide(\d+)\.xml"): r"slide \1",
    re.compile(r"ppt/notesSlides/notesSlide(\d+)\.xml"): r"notes \1",
    re.compile(r"xl/worksheets/sheet(\d+)\.xml"): r"sheet \1",
    re.compile(r"(.*\.x?html?)"): r"\1",
    re.compile(r"word/(header|footer|footnote|endnote)s?\d*\.xml"): r"\1",
    re.compile(r"(word|ppt|xl)/(threadedC|c)omments?[^.]*\.xml"): "comment",
    re.compile(r"\w+/(chart|diagram|drawing)s/[^/]*"): r"\1",
    re.compile(r"docProps/.*\.xml|meta\.xml|.*\.opf"): "properties",
    re.compile(r".*\.rels"): "link",
}
_XML = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<")
_WEB_PAGE = re.compile(rb"<(?i:html)[\s>]")
# What a document shows or opens. Other binary parts are its machinery: printer set-up, macros, fonts, leftovers.
_SHOWN = re.compile(r"(?i)(^|/)(embeddings|media|pictures|images|worksheets)/(?!TablePreview\d*\.svm)|^object \d+$")


def add_package(members: list[Member], into: Extraction) -> None:
    workbook = Workbook(members)
    for member in sorted(members, key=lambda member: _reading_order(member.path)):
        into.report_step()
        try:
            with member.open() as stream:
                _add_part(member.path, read_whole(stream), workbook, into)
        except (PastLimit, TooLong):
            raise
        except Exception as error:
            into.leave_unread(f"{member.path[:80]}: {explain(error)}", is_damage=True)
    workbook.add_unused_strings(into)


def _add_part(path: str, content: bytes, workbook: Workbook, into: Extraction) -> None:
    name = PurePosixPath(path).name
    is_loose = path.endswith(".vml") and b"<br>" in content  # Excel writes these as HTML, though they are to be XML
    is_page = is_loose or format_of(path, content) == FORMATS["html"] or _WEB_PAGE.search(content, 0, 1000)
    if _XML.match(content) and not is_page:
        if not workbook.add_part(path, content, _place(path), into):
            add_markup(content, _place(path), into)
    elif _XML.match(content):
        into.attach(f"embedded {name}", path, content, FORMATS["html"])
    elif path != "mimetype" or len(content) > 60:
        if _SHOWN.search(path) or not _is_machinery(content):
            into.attach(f"embedded {name}", "", content, format_of(path, content))
        else:
            strings.extract(content, into, f"embedded {name}")


def _is_machinery(content: bytes) -> bool:
    if not format_by_bytes(content).is_text:
        return False
    try:
        encoding_of(content)
    except Unsupported:
        return True
    return b"\0" in content and not content.startswith((b"\xff\xfe", b"\xfe\xff"))


def _place(path: str) -> str:
    matches = ((pattern.fullmatch(path), template) for pattern, template in _PLACES.items())
    return next((match.expand(template) for match, template in matches if match), path)


def _reading_order(path: str) -> tuple[int, str]:
    rank = next((rank for rank, pattern in enumerate(_PLACES) if pattern.fullmatch(path)), len(_PLACES))
    return rank, re.sub(r"\d+", lambda number: number[0].zfill(9), path)
