"""Which reader a file needs. A new format is one module and one line of `FORMATS`."""

import os
import re
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

HEAD_BYTES = 2**16


class Format(NamedTuple):
    """`module` has `extract(content, into)`, and `documents(stream, origin)` too if a file may hold many."""

    module: str
    extensions: str
    signature: bytes = rb"(?!)"
    is_text: bool = False  # anyone can type its signature, so a file's own extension comes first

    def reader(self) -> ModuleType:
        return import_module(f"latentscan.readers.{self.module}")  # late, as most need the `files` extra


_PICTURE = (
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.{0,9}?[\0-\x08]|BM.{4}\0{4}|II[*+]\0|MM\0[*+]|RIFF.{4}WEBP|.{4}ftypavi[fs]"
    rb"|\0\0\0\x0cjP  |\0\0\x01\0[\x01-\x20]\0"
)
_OPAQUE = (  # fonts, detached S/MIME signatures, and the notes on files that macOS leaves in archives
    rb"wOF[F2](\0\x01|OTTO|true)|(\0\x01\0\0|OTTO|true|ttcf)\0.{0,400}?cmap|.{34}LP.{10}\0{16}"
    rb"|0(\x80|\x82..)\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02|\0\x05\x16\x07\0\x02|\0\0\0\x01Bud1"
)
_START = rb"(\xef\xbb\xbf)?\s*"
_HEADERS = rb"([\w-]+:[^\n]*\n([ \t][^\n]*\n)*)"

FORMATS = {
    "zip": Format(
        "zips", "zip docx docm dotx pptx pptm ppsx xlsx xlsm odt ods odp odg epub", rb"PK(\x03\x04|\x05\x06)"
    ),
    "ole": Format("legacy.compound", "doc dot xls ppt pps msg", rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
    "tar": Format("tars", "tar", rb".{257}ustar(\0|  \0)"),
    "gzip": Format("compressed", "gz tgz bz2 xz", rb"\x1f\x8b\x08|BZh\d1AY&SY|\xfd7zXZ\0"),
    "parquet": Format("parquet", "parquet", rb"PAR1\x15"),
    "picture": Format("pictures.files", "png jpg jpeg gif bmp tif tiff webp avif jp2 ico", _PICTURE),
    "metafile": Format(
        "pictures.metafiles", "emf wmf", rb"\x01\0\0\0.{36} EMF|\xd7\xcd\xc6\x9a|[\x01\x02]\0\t\0\0\x03"
    ),
    "font": Format("strings", "ttf otf ttc woff woff2 eot p7s", _OPAQUE),
    "pdf": Format("pdf.pages", "pdf", rb"\s*%PDF-\d|.{1,1024}?%PDF-\d\.\d *[\r\n].*?\d\s+obj"),
    "rtf": Format("rtf", "rtf", _START + rb"\{\\rtf"),
    "html": Format(
        "web_pages", "html htm xhtml", _START + rb"(<\?xml[^>]*>\s*)?<(?i:!doctype html|html)", is_text=True
    ),
    "mbox": Format("mailboxes", "mbox", rb"From \S+ [^\n]*\n" + _HEADERS + rb"{2}", is_text=True),
    "eml": Format("mail", "eml mht mhtml", _HEADERS + rb"*?(?i:MIME-Version):", is_text=True),
    "json": Format("json_files", "json ipynb", _START + rb"(\[\s*)?\{\s*\"", is_text=True),
    "jsonl": Format("json_lines", "jsonl ndjson", is_text=True),
    "csv": Format("tables", "csv tsv", is_text=True),
    "text": Format("plain_text", "txt", is_text=True),
}
TEXT = FORMATS["text"]
_BY_EXTENSION = {extension: format for format in FORMATS.values() for extension in format.extensions.split()}
_INDENTED_JSON = re.compile(_START + rb"[\[{] *\r?\n")
_SIGNATURES = {format: re.compile(format.signature, re.DOTALL) for format in FORMATS.values()}


def format_named(name: str) -> Format | None:
    return FORMATS.get(name) or _BY_EXTENSION.get(name)


def extension_of(name: str) -> str:
    return os.path.splitext(name)[1][1:].lower()  # noqa: PTH122 (names are also URLs and attachments)


def claimed_format(name: str) -> Format | None:
    return _BY_EXTENSION.get(extension_of(name))


def format_by_bytes(content: bytes) -> Format:
    head = content[:HEAD_BYTES]
    return next((format for format, signature in _SIGNATURES.items() if signature.match(head)), TEXT)


def format_of(name: str, content: bytes) -> Format:
    """The bytes decide. The name only tells one kind of text from another, as CSV and prose have no signature."""
    found, claimed = format_by_bytes(content), claimed_format(name)
    if not found.is_text:
        return found
    if claimed == FORMATS["pdf"] and b"%PDF-" in content[:1032]:
        return claimed
    if claimed == FORMATS["jsonl"] and _INDENTED_JSON.match(content):
        return FORMATS["json"]
    if claimed is None:
        return TEXT if extension_of(name) else found
    return claimed if claimed.is_text else found
