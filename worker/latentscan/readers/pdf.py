"""PDF: the pages' text, wherever and however it is drawn, then all other text in the file."""

import logging
import re
import threading
import unicodedata
from contextlib import closing
from io import BytesIO

import pypdf
import pypdfium2
from pypdf.errors import LimitReachedError

from latentscan.readers.extraction import Extraction, could_instruct
from latentscan.readers.limits import ReadError
from latentscan.readers.pdf_objects import Objects

_SHAPES_IN_A_PICTURE = 20  # fewer make a rule or a frame; more may be letters turned into outlines
_PDFIUM = threading.Lock()  # it is not safe in two threads, even on different files

logging.getLogger("pypdf").addHandler(logging.NullHandler())  # its warnings can quote the document


def extract(content: bytes, into: Extraction) -> None:
    if b"%PDF-" not in content[:1024]:
        raise ReadError("The file is damaged, or is not a PDF.")
    if re.search(rb"\d obj\b", content[content.rfind(b"%%EOF") + 1 :]):
        raise ReadError("The PDF is damaged: it is cut short.")
    try:
        # By default pypdf keeps what it can of a broken stream, and the rest would go unread.
        with pypdf.apply_configuration(zlib_maximum_recovery_input_length=0):
            _add_document(content, into)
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
    without_text = []
    with _PDFIUM, closing(pypdfium2.PdfDocument(content)) as second_reader:
        if len(second_reader) != len(reader.pages):
            raise ReadError("The PDF is damaged: readers disagree on how many pages it has.")
        pictured = []
        for number, (page, second_page) in enumerate(zip(reader.pages, second_reader, strict=True), 1):
            with closing(second_page):
                text = _merge(page.extract_text(), second_page.get_textpage().get_text_range())
                into.add(f"page {number}", text)
                if not any(map(str.isalpha, text)):
                    without_text.append(number)
                    pictured += [number] * _has_picture(second_page)
    if len(without_text) == len(reader.pages):
        raise ReadError("The PDF has no text: its pages are blank or only pictures. Scan the output of OCR.")
    if pictured:
        more = f" and {len(pictured) - 1} more" if len(pictured) > 1 else ""
        into.leave_unread(f"The PDF has only pictures on page {pictured[0]}{more}, and text in pictures is not read.")
    objects.add_text()


def _merge(text: str, second_text: str) -> str:
    """Loaders use either library. PDFium drops text of size zero; pypdf misses replacement text and some fonts."""
    letters = _letters(text)
    missed = "\n".join(line for line in second_text.splitlines() if _letters(line) not in letters)
    return f"{text.strip()}\n{missed}".strip() if could_instruct(missed) or not letters else text.strip()


def _letters(text: str) -> str:
    return re.sub(r"[^\w\U000e0000-\U000e007f]+", "", unicodedata.normalize("NFKD", text))


def _has_picture(page: pypdfium2.PdfPage) -> bool:
    kinds = enumerate(shape.type for shape in page.get_objects())
    return any(kind == pypdfium2.raw.FPDF_PAGEOBJ_IMAGE or index >= _SHAPES_IN_A_PICTURE for index, kind in kinds)
