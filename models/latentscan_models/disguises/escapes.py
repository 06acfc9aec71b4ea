"""Characters written as percent, HTML, backslash or quoted-printable escapes."""

import html
import re
from collections.abc import Iterator
from html.entities import html5

from latentscan_models.disguises.reading import Edit

# Escaping an escape only lengthens its prefix, so any number of rounds is undone at once.
_PERCENT = re.compile(r"%(?:25)*[0-9a-fA-F]{2}(?:%(?:25)*[0-9a-fA-F]{2}){0,20000}")
_ENTITY = re.compile(r"&(?:amp;)*(#[0-9]{1,8};?|#[xX][0-9a-fA-F]{1,8};?|[A-Za-z][A-Za-z0-9]{1,31};)")
_BYTE = "(?:x[0-9a-fA-F]{2}|[0-3][0-7]{2})"
_BACKSLASH_BYTES = re.compile(rf"\\{_BYTE}(?:\\{{1,4}}{_BYTE}){{0,20000}}")
_CODE_POINT = re.compile(
    r"(?ai)[\\%]\\{0,3}u(?:(d[89ab][\da-f]{2})[\\%]{1,4}u(d[c-f][\da-f]{2})"
    r"|(?<=(?-i:U))(000[\da-f]{5})|([\da-f]{4})|\{([\da-f]{1,5})\})"
)
_QUOTED_PRINTABLE = re.compile(r"=[0-9A-F]{2}(?:=\n)?(?:=[0-9A-F]{2}(?:=\n)?){0,20000}|=(?<=[a-z ]=)\n(?=[a-z])")
_AMONG_ESCAPES = re.compile(r"=20[^\s=&]{1,20}=20|(?:=[2-7][0-9A-F](?!px)[a-z][^&\n]{0,12}?){3}")


def _edit(match: re.Match[str], plain: str, disguise: str) -> Edit:
    """Escaped punctuation and accents are ordinary; nobody needs to escape a plain letter."""
    return Edit(*match.span(), plain, disguise if re.search("[A-Za-z]|^ $", plain) else None)


def _bytes_edit(match: re.Match[str], data: bytes, disguise: str) -> Iterator[Edit]:
    plain = data.decode("utf-8", "ignore")
    if len(plain.encode()) == len(data) or len(plain) > 3:  # a stray byte must not shield a whole run
        yield _edit(match, plain, disguise)


def percent(text: str, shape: bytes) -> Iterator[Edit]:
    for match in _PERCENT.finditer(text):
        data = bytes(int(escape[-2:], 16) for escape in match[0].split("%")[1:])
        yield from _bytes_edit(match, data, "percent escapes")


def entities(text: str, shape: bytes) -> Iterator[Edit]:
    for match in _ENTITY.finditer(text):
        if match[1].startswith("#") or match[1] in html5:
            yield _edit(match, html.unescape("&" + match[1]), "HTML entities")
        else:
            yield Edit(*match.span(), "&" + match[1])


def backslash_bytes(text: str, shape: bytes) -> Iterator[Edit]:
    for match in _BACKSLASH_BYTES.finditer(text):
        codes = filter(None, match[0].split("\\"))
        data = bytes(int(code[1:], 16) if code[0] == "x" else int(code, 8) for code in codes)
        yield from _bytes_edit(match, data, "backslash escapes")


def code_points(text: str, shape: bytes) -> Iterator[Edit]:
    if "\\" in text or "%u" in text:
        for match in _CODE_POINT.finditer(text):
            units = "".join(chr(int(code, 16)) for code in match.groups() if code)
            plain = units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            yield _edit(match, plain, "backslash escapes")


def quoted_printable(text: str, shape: bytes) -> Iterator[Edit]:
    """A lone `=41` is more often an assignment, so it counts only among other escapes."""
    for match in _QUOTED_PRINTABLE.finditer(text):
        data = bytes.fromhex(match[0].replace("=", "").replace("\n", ""))
        nearby = text[max(0, match.start() - 32) : match.end() + 32]
        if len(data) != 1 or data == b"=" or _AMONG_ESCAPES.search(nearby) or text.startswith("=20\n", match.start()):
            yield from _bytes_edit(match, data, "quoted-printable")
