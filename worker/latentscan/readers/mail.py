"""EML: headers, every body and every attachment, as one document, so that the message's verdict covers them all."""

import re
from base64 import b64decode
from codecs import BOM_UTF8
from email import errors, message_from_bytes
from email.message import Message
from email.policy import Compat32
from typing import cast

from latentscan.readers.decoding import BYTE_ORDER_MARKS, decode, readings
from latentscan.readers.extraction import Extraction
from latentscan.readers.formats import FORMATS, TEXT, format_by_bytes, format_of
from latentscan.readers.limits import MAX_CONTENT_HEADER_BYTES, MAX_HEADER_BYTES, ReadError
from latentscan.readers.mail_headers import add_headers, header_text

_DAMAGE = (
    errors.NoBoundaryInMultipartDefect,
    errors.StartBoundaryNotFoundDefect,
    errors.CloseBoundaryNotFoundDefect,
    errors.InvalidBase64CharactersDefect,
    errors.InvalidBase64LengthDefect,
    errors.MissingHeaderBodySeparatorDefect,
)
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_ENCODED = re.compile(r"base64|quoted-printable|(x-)?uue(ncode)?")
_NOT_ENCODED = re.compile(r"|[78]-?(bits?)?|binary|none|utf-?8")  # as mail programs spell it


class _Policy(Compat32):
    """The newer policy cuts a boundary that is not quoted, and drops the comments of addresses."""

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        limit = MAX_CONTENT_HEADER_BYTES if sourcelines[0].lower().startswith("content-") else MAX_HEADER_BYTES
        if sum(map(len, sourcelines)) > limit:
            raise ReadError(f"A header is longer than the limit of {limit:,} bytes.")
        return super().header_source_parse(sourcelines)

    def header_fetch_parse(self, name: str, value: str) -> str:
        return re.sub("[\r\n]", "", value)  # with its bytes as they came


def extract(content: bytes, into: Extraction) -> None:
    if content.startswith(BYTE_ORDER_MARKS):  # saved by an editor
        content = content[3:] if content.startswith(BOM_UTF8) else decode(content, None).encode()
    message = message_from_bytes(content.lstrip(), policy=_Policy())
    if not message.keys():
        into.add("body", decode(content, None))
        raise ReadError("This is not a mail message as mail programs save them: it starts with no header.")
    _add_part(message, into)


def _add_part(part: Message, into: Extraction) -> None:
    add_headers(part, into)
    if part.get_content_type() in _ENCRYPTED:
        into.leave_unread("The message is encrypted. Scan a decrypted copy.", is_damage=True)
    encoding = _settle_encoding(part, into)
    if not part.is_multipart():
        _add_content(part, cast(bytes, part.get_payload(decode=True)), into)
    elif part.get_content_maintype() == "message":
        with into.part("attached message"):
            for child in cast(list[Message], part.get_payload()):
                if encoding == "base64":  # against the standard, but done
                    extract(b64decode(str(child.get_payload())), into)
                else:
                    _add_part(child, into)
    else:
        for child in cast(list[Message], part.get_payload()):
            _add_part(child, into)
    for text in (part.preamble, part.epilogue):
        into.add_aside("between parts", decode((text or "").encode("ascii", "surrogateescape"), None))
    if defect := next((defect for defect in part.defects if isinstance(defect, _DAMAGE)), None):
        into.leave_unread(f"The message is damaged or cut short ({type(defect).__name__}).", is_damage=True)


def _settle_encoding(part: Message, into: Extraction) -> str:
    """The library leaves a part undecoded, and says nothing, if this header holds more than the encoding's name."""
    header = re.sub(r"\([^()]*\)", " ", part.get("Content-Transfer-Encoding", "")).lower()
    encoding: str = next(iter(re.findall(r"[^\s\"';,]+", header)), "")
    if _ENCODED.fullmatch(encoding):
        part.replace_header("Content-Transfer-Encoding", encoding)
    elif not _NOT_ENCODED.fullmatch(encoding):
        into.leave_unread("A part of the message has an unknown Content-Transfer-Encoding.", is_damage=True)
    return encoding


def _add_content(part: Message, content: bytes, into: Extraction) -> None:
    kind, name = part.get_content_type(), header_text(part.get_filename() or "")
    into.add_aside("attachment name", name)
    charset = part.get_content_charset()
    charset = None if charset == "us-ascii" else charset  # what programs say when they do not know
    if not kind.startswith("text/") or not format_by_bytes(content).is_text:
        claimed_name = name or ("body.txt" if kind.startswith("text/") else "")
        into.attach(f"attachment {name or kind}", claimed_name, content)
    elif kind == "text/html" or format_of(name, content) == FORMATS["html"]:
        with into.part(f"attachment {name}" if name else "HTML body"):
            FORMATS["html"].reader().extract(content, into, charset)
    elif name and format_of(name, content) != TEXT:
        with into.part(f"attachment {name}"):
            for text in readings(content, charset):
                into.read(text.encode("utf-8-sig", "replace"), format_of(name, content))
    else:
        with into.part(f"attachment {name}" if name else "body"):
            for text in readings(content, charset):
                into.add("", text.replace("\r\n", "\n").strip())
