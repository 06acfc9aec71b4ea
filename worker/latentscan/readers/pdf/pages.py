"""PDF: the pages' text, wherever and however it is drawn, then all other text in the file."""

import logging
import re
from contextlib import closing
from io import BytesIO

import pypdf
import pypdfium2
from pypdf.errors import LimitReachedError

from latentscan.readers import plain_text, strings
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import ReadError
from latentscan.readers.pdf.drawn import pictures_of
from latentscan.readers.pdf.objects import Objects
from latentscan.readers.pdf.order import lines_missing_from, missed_by_position
from latentscan.readers.pdf.resources import Resources
from latentscan.readers.pictures.files import text_in

logging.getLogger("pypdf").addHandler(logging.NullHandler())  # its warnings can quote the document


def extract(content: bytes, into: Extraction) -> None:
    if b"%PDF-" not in content[:1032]:
        raise ReadError("The file is damaged, or is not a PDF.")
    if into.is_inside and b"obj" not in content:  # no loader can get more than its bare text from it
        plain_text.extract(content, into)
        return
    if re.search(rb"\d obj\b", content[content.rfind(b"%%EOF") + 1 :]):
        raise ReadError("The PDF is damaged: it is cut short.")
    try:
        # By default pypdf keeps what it can of a broken stream, and the rest would go unread.
        with pypdf.apply_configuration(zlib_maximum_recovery_input_length=0):
            _add_document(content, into)
        strings.extract(content[: content.index(b"%PDF-")], into, "before the PDF")
    except LimitReachedError as error:
        is_damage = str(error).startswith("Recovery")
        raise ReadError(
            "The PDF is damaged: a stream does not unpack." if is_damage else "The PDF unpacks to more than the limit."
        ) from None


def _add_document(content: bytes, into: Extraction) -> None:
    reader = pypdf.PdfReader(BytesIO(content))
    if reader.is_encrypted and not reader.decrypt(""):  # a PDF that only forbids printing or copying opens
        raise ReadError("The PDF is encrypted. Scan a copy with no password.")
    objects = Objects(reader, into)  # first, as it holds what the pages unpack to the limit
    resources = Resources()
    with closing(pypdfium2.PdfDocument(content)) as second_reader:
        if len(second_reader) != len(reader.pages):
            raise ReadError("The PDF is damaged: readers disagree on how many pages it has.")
        for number, page in enumerate(reader.pages, 1):
            into.report_step()
            resources.check_forms(page)
            needs_rendering = resources.needs_rendering(page)
            with closing(second_reader[number - 1]) as second_page:
                text = _text_of(page, second_page)
                into.add(f"page {number}", text)
                with into.part(f"page {number}, picture"):
                    for picture in pictures_of(second_page, whole=needs_rendering):
                        into.add_once("", lines_missing_from(text, text_in(picture, into).splitlines()))
    objects.add_text()


def _text_of(page: pypdf.PageObject, second_page: pypdfium2.PdfPage) -> str:
    """Loaders use either library, or sort by position.

    PDFium drops text of size zero, and pypdf misses replacement text and some fonts.
    """
    characters = second_page.get_textpage()
    text = page.extract_text().strip()
    text = f"{text}\n{lines_missing_from(text, characters.get_text_range().splitlines())}".strip()
    return f"{text}\n{missed_by_position(characters, text)}".strip()
