"""Every header of a mail: loaders pass on the date and the route as readily as the subject."""

import re
from binascii import a2b_qp
from email.message import Message

from latentscan.readers.decoding import decode, from_base64, readings
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import ReadError
from latentscan.readers.strings import sentences_in
from latentscan.readers.words import TYPED_BASE64

# These exact forms have no room for words, and every part repeats them.
_PLUMBING = re.compile(
    r"MIME-Version: 1\.0|Content-Transfer-Encoding: ([78]bit|base64|quoted-printable)"
    r"|Content-Type: (text/(plain|html)|multipart/(mixed|alternative|related)|image/(png|jpeg|gif))"
    r"(;\s*charset=\"?[\w-]{1,12}\"?|;\s*boundary=\"?[-=_.\d]*(Part|NextPart)?[-=_.\d]*\"?)?",
    re.IGNORECASE,
)
_ENCODED_WORD = re.compile(r"=\?([^?*]*)[^?]*\?([bq])\?([^?]*)\?=(?:\s+(?==\?))?", re.IGNORECASE)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{40,}+(?>(?:\s+[A-Za-z0-9+/]{40,}+)*)")


def add_headers(part: Message, into: Extraction) -> None:
    for name, raw in part.items():
        value = header_text(raw)
        if not _PLUMBING.fullmatch(f"{name}: {value}"):
            into.add(f"{name} header", f"{name}: {without_signatures(value)}", "\n")


def header_text(raw: str) -> str:
    if not raw.isascii():
        try:
            raw = decode(raw.encode("utf-8", "surrogateescape"), None)
        except ReadError:
            raw = raw.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
    return _ENCODED_WORD.sub(_decoded, raw).strip()


def without_signatures(text: str) -> str:
    """Signatures are often longer than the message. What they spell, as they are or decoded, stays."""

    def spelled(found: re.Match[str]) -> str:
        content = from_base64(found[0])
        is_text = "\ufffd" not in content[:-3].decode("utf-8", "replace")[:-1]
        return found[0] if is_text else " ".join([*TYPED_BASE64.findall(found[0]), *sentences_in(content)])

    return _BASE64.sub(spelled, text)


def _decoded(word: re.Match[str]) -> str:
    label, method, encoded = word.groups()
    content = from_base64(encoded) if method in "bB" else a2b_qp(encoded.encode("utf-8", "replace"), header=True)
    try:
        return " ".join(readings(content, label))
    except ReadError:
        return content.decode("utf-8", "replace")
