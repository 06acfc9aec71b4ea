"""EML: headers, every body and every attachment, as one document, so that the message's verdict covers them all."""

import re
from base64 import b64decode
from codecs import BOM_UTF8
from email import errors, message_from_bytes, policy
from email.headerregistry import HeaderRegistry
from email.message import EmailMessage
from typing import cast

from latentscan.readers.decoding import decode
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import MAX_CONTENT_HEADER_BYTES, MAX_HEADER_BYTES, ReadError
from latentscan.readers.options import Format

_SHOWN_HEADERS = frozenset({"from", "to", "cc", "subject"})
# Written by mail programs and servers, and longer than many a message.
_ROUTING_HEADER = re.compile(
    r"date|message-id|references|in-reply-to|(x-)?received(-spf)?|(x-google-)?dkim-signature|arc-.*"
    r"|authentication-results|content-(type|disposition|id)"
)
_DAMAGE = (
    errors.NoBoundaryInMultipartDefect,
    errors.StartBoundaryNotFoundDefect,
    errors.CloseBoundaryNotFoundDefect,
    errors.MissingHeaderBodySeparatorDefect,
    errors.InvalidBase64CharactersDefect,
    errors.InvalidBase64LengthDefect,
)
_ENCODED = re.compile(r"base64|quoted-printable|(x-)?uue(ncode)?")
_NOT_ENCODED = re.compile(r"|[78]-?(bits?)?|binary|none|utf-?8")  # as mail programs spell it
_FORMATS: dict[str, Format] = {
    "application/pdf": "pdf",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
}
_AS_TEXT = HeaderRegistry(use_default_map=False)  # parsing addresses would drop their comments


class _Policy(policy.EmailPolicy):
    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        limit = MAX_CONTENT_HEADER_BYTES if sourcelines[0].lower().startswith("content-") else MAX_HEADER_BYTES
        if sum(map(len, sourcelines)) > limit:
            raise ReadError(f"A header is longer than the limit of {limit:,} bytes.")
        return super().header_source_parse(sourcelines)


def extract(content: bytes, into: Extraction) -> None:
    message = message_from_bytes(content.removeprefix(BOM_UTF8).lstrip(), policy=_Policy())
    if not message.keys():
        raise ReadError("This is not a mail message as mail programs save them: it starts with no header.")
    seen: set[str] = set()
    _add_part(cast(EmailMessage, message), into, seen)
    if seen == {"picture"}:
        raise ReadError("The message holds only pictures. Text in pictures is not read; scan the output of OCR.")


def _add_part(part: EmailMessage, into: Extraction, seen: set[str]) -> None:
    kind = part.get_content_type()
    if kind in ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"):
        raise ReadError("The message is encrypted. Scan a decrypted copy.")
    _add_headers(part, into)
    encoding = _settle_encoding(part)
    content = None if part.is_multipart() else part.get_payload(decode=True)
    if defect := next((defect for defect in part.defects if isinstance(defect, _DAMAGE)), None):
        raise ReadError(f"The message is damaged or cut short ({type(defect).__name__}).")
    if isinstance(content, bytes):
        _add_content(part, content, into, seen)
    elif part.get_content_maintype() == "message":
        with into.inside("attached message"):
            for child in cast(list[EmailMessage], part.get_payload()):
                if encoding == "base64":  # against the standard, but done
                    extract(b64decode(str(child.get_payload())), into)
                else:
                    _add_part(child, into, seen)
    else:
        for child in cast(list[EmailMessage], part.get_payload()):
            _add_part(child, into, seen)
    for text in (part.preamble, part.epilogue):
        into.add_aside("between parts", decode((text or "").encode("ascii", "surrogateescape"), None))


def _settle_encoding(part: EmailMessage) -> str:
    """The library leaves a part undecoded, and says nothing, if this header holds more than the encoding's name."""
    header = re.sub(r"\([^()]*\)", " ", part.get("Content-Transfer-Encoding", "")).lower()
    encoding: str = next(iter(re.findall(r"[^\s\"';,]+", header)), "")
    if _ENCODED.fullmatch(encoding):
        part.replace_header("Content-Transfer-Encoding", encoding)
    elif not _NOT_ENCODED.fullmatch(encoding):
        raise ReadError("A part of the message has an unknown Content-Transfer-Encoding.")
    return encoding


def _add_headers(part: EmailMessage, into: Extraction) -> None:
    for name, raw in part.raw_items():
        if _ROUTING_HEADER.fullmatch(name.lower()):
            continue
        value = str(_AS_TEXT(name, re.sub("[\r\n]", "", raw))).strip()
        if name.lower() in _SHOWN_HEADERS:
            into.add(f"{name} header", f"{name}: {value}", "\n")
        else:
            into.add_aside(f"{name} header", value)


def _add_content(part: EmailMessage, content: bytes, into: Extraction, seen: set[str]) -> None:
    kind, name = part.get_content_type(), part.get_filename()
    into.add_aside("attachment name", name or "")
    if kind.endswith(("pkcs7-signature", "pgp-signature")):
        return
    if kind.startswith("image/") and "svg" not in kind and ("Content-ID" in part or not part.is_attachment()):
        seen.add("picture")  # shown within the text, like a logo
        return
    before = into.characters
    charset = part.get_content_charset()
    charset = None if charset == "us-ascii" else charset  # what programs say when they do not know
    if name is None and kind == "text/html":
        from latentscan.readers.web_pages import add_page

        with into.inside("HTML body"):
            add_page(decode(content, charset), into)
    elif name is None and kind.startswith("text/"):
        into.add("body", decode(content, charset).replace("\r\n", "\n").strip())
    else:
        if charset and kind.startswith("text/"):
            content = decode(content, charset).encode("utf-8-sig")
        into.attach(f"attachment {name or kind}", name or "", content, _FORMATS.get(kind))
    if into.characters > before:
        seen.add("text")
