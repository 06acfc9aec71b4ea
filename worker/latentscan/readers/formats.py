"""Which reader a file needs."""

import os
import re

from latentscan.readers.limits import ReadError, Unsupported
from latentscan.readers.options import Format

_EXTENSIONS: dict[Format, str] = {
    "html": ".html .htm .xhtml",
    "pdf": ".pdf",
    "docx": ".docx .docm .dotx",
    "eml": ".eml .mht .mhtml",
    "json": ".json .ipynb",
    "jsonl": ".jsonl .ndjson",
    "csv": ".csv .tsv",
}
_BY_EXTENSION = {extension: format for format, names in _EXTENSIONS.items() for extension in names.split()}

# Some of these would pass for text, while their real text stayed encoded and unread.
_UNSUPPORTED = {
    "Save it as DOCX, PDF or text.": ".doc .odt .pages .rtf .ppt .pptx .odp .epub .ps .eps .xps",
    "Save each sheet as CSV.": ".xls .xlsx .xlsm .xlsb .ods .numbers .parquet",
    "Save each message as EML.": ".msg .mbox .pst .ost",
    "Unpack it first.": ".zip .gz .tgz .bz2 .xz .zst .7z .rar .tar",
    "Text in pictures is not read; scan the output of OCR.": ".png .jpg .jpeg .gif .bmp .tif .tiff .webp .heic",
}
_ADVICE = {extension: advice for advice, names in _UNSUPPORTED.items() for extension in names.split()}

_SIGNATURES: dict[Format, re.Pattern[bytes]] = {
    "pdf": re.compile(rb"\s*%PDF-\d"),
    "docx": re.compile(rb"PK\x03\x04"),
    "html": re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE),
    "eml": re.compile(rb"(From .*\n)?([\w-]+:.*\n([ \t].*\n)*)*?MIME-Version:", re.IGNORECASE),
    "json": re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*\""),
}


def format_of(name: str, head: bytes) -> Format:
    """By the extension; where there is none, as on standard input, by the first bytes."""
    extension = os.path.splitext(name)[1].lower()  # noqa: PTH122 (names are also URLs and attachments)
    if advice := _ADVICE.get(extension):
        raise Unsupported(f"{extension} files are not supported. {advice}")
    if format := _BY_EXTENSION.get(extension):
        return format
    if head.startswith(b"{\\rtf"):
        raise Unsupported(f"RTF files are not supported. {_ADVICE['.rtf']}")
    found: Format = next((format for format, signature in _SIGNATURES.items() if signature.match(head)), "text")
    if not extension:
        return found
    if found in ("pdf", "docx"):  # loaders disagree on such a file, so no one reading of it covers them all
        raise ReadError(f"This {extension} file holds {'a PDF' if found == 'pdf' else 'an archive'}. Rename it.")
    return "text"
