"""RTF. The usual library drops whole groups, such as headers, comments and pictures. Here each is read apart."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

from latentscan.readers import strings
from latentscan.readers.extraction import Extraction
from latentscan.readers.formats import FORMATS, format_by_bytes
from latentscan.readers.limits import FILE_CUT_SHORT, ReadError

_TOKEN = re.compile(rb"([^\\{}]+)|\\([a-zA-Z]{1,32})(-?\d{1,10})? ?|((?:\\'[0-9a-fA-F]{2})+)|\\(.)|([{}])", re.DOTALL)
_CHARACTERS = {
    **dict.fromkeys([b"par", b"line", b"row", b"sect", b"page", b"\n", b"\r"], "\n"),
    **dict.fromkeys([b"tab", b"cell", b"nestcell"], "\t"),
    **dict.fromkeys([b"~", b"emspace", b"enspace", b"qmspace"], " "),
    **{b"_": "-", b"emdash": "—", b"endash": "–", b"bullet": "•", b"\\": "\\", b"{": "{", b"}": "}"},
    **{b"lquote": "‘", b"rquote": "’", b"ldblquote": "“", b"rdblquote": "”"},
}
_APART = re.compile(  # groups that stand outside the flow of the text, besides those marked with \*
    rb"(header|footer)[lrf]?|footnote|info|title|subject|author|operator|keywords|doccomm|comment|company"
    rb"|fonttbl|colortbl|stylesheet|pict|objdata|fldinst|shptxt|sn|sv|listtext|pntext"
)
_LAYOUT = re.compile(
    r"fonttbl|colortbl|stylesheet|latentstyles|lsd.*|list.*|level.*|pn.*|s[nv]|[ct]s|panose|falt|xmlnstbl"
)
_HEXADECIMAL = re.compile(r"[0-9a-fA-F\s]{32,}")
_CHARSETS = {128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 177: 1255, 178: 1256, 204: 1251, 238: 1250}


@dataclass
class _Flow:
    name: str
    pieces: list[str] = field(default_factory=list)

    def text(self) -> str:  # \u gives the two halves of an emoji one by one
        return "".join(self.pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()


@dataclass
class _Group:
    flow: _Flow
    codec: str = "cp1252"
    stand_ins: int = 1  # how many characters follow a \u, for programs that know no Unicode


def extract(content: bytes, into: Extraction) -> None:
    reader = _Reader()
    reader.read(content)
    body, *others = reader.flows
    into.add("body", body.text())
    for flow in others:
        text = flow.text()
        if _HEXADECIMAL.fullmatch(text):
            digits = "".join(text.split())
            _add_binary(flow.name, bytes.fromhex(digits[: len(digits) // 2 * 2]), into)
        elif not _LAYOUT.fullmatch(flow.name):
            into.add_aside(flow.name, text)
        else:  # lists of hundreds of names, as "Heading 1;", of which only a long one can be a sentence
            for name in text.split(";"):
                if len(name) > 32 or (len(name) > 6 and not name.isascii()):
                    into.add_aside(flow.name, name)
    if len(reader.groups) > 1:
        raise ReadError(FILE_CUT_SHORT)


def _add_binary(name: str, content: bytes, into: Extraction) -> None:
    if name == "pict":
        format = format_by_bytes(content)
        into.attach("picture", "", content, FORMATS["metafile"] if format.is_text else format)
    elif name == "objdata":  # after three strings with their lengths, and its own (MS-OLEDS, EmbeddedObject)
        position = 8
        for _ in range(3):
            position += 4 + int.from_bytes(content[position : position + 4], "little")
        size = int.from_bytes(content[position : position + 4], "little")
        into.attach("embedded object", "object.bin", content[position + 4 : position + 4 + size] or content)
    else:  # themes and the like, or text that is only written in hexadecimal
        strings.extract(content, into, name)


class _Reader:
    def __init__(self) -> None:
        self.flows = [_Flow("body")]
        self.groups = [_Group(self.flows[0])]
        self._font_codecs: dict[int, str] = {}
        self._default_codec = "cp1252"
        self._font = 0
        self._to_skip = 0
        self._pending = bytearray()  # a character of two bytes may be written as one escape and one letter

    def read(self, content: bytes) -> None:
        position, is_marked = 0, False
        while token := _TOKEN.search(content, position):
            position = token.end()
            text, word, number, escapes, symbol, brace = token.groups()
            if text or escapes:
                found = (
                    text.translate(None, b"\r\n\0") if text else bytes.fromhex(escapes.replace(b"\\'", b"").decode())
                )
                self._pending += found[self._to_skip :]
                self._to_skip = max(self._to_skip - len(found), 0)
                continue
            if self._pending:
                self._flush()
            self._to_skip = 0
            if brace == b"{":
                self.groups.append(replace(self.groups[-1]))
            elif brace and len(self.groups) > 1:
                self.groups.pop()
            elif word == b"bin" and number:
                self.groups[-1].flow.pieces.append(content[position : position + max(int(number), 0)].hex())
                position += max(int(number), 0)
            elif word and (is_marked or _APART.fullmatch(word)):
                self.groups[-1].flow = _Flow(word.decode())
                self.flows.append(self.groups[-1].flow)
            elif (word or symbol) in _CHARACTERS:
                self.groups[-1].flow.pieces.append(_CHARACTERS[word or symbol])
            elif number:
                self._set(word, int(number))
            is_marked = symbol == b"*"
        self._flush()

    def _set(self, word: bytes, number: int) -> None:
        group = self.groups[-1]
        if word == b"u":
            group.flow.pieces.append(chr(number % 2**16))
            self._to_skip = group.stand_ins
        elif word == b"uc":
            group.stand_ins = min(max(number, 0), 2)  # more would only hide text
        elif word == b"f":
            self._font = number
            group.codec = self._font_codecs.get(number, self._default_codec)
        elif word == b"fcharset" and number in _CHARSETS:
            group.codec = self._font_codecs[self._font] = f"cp{_CHARSETS[number]}"
        elif word == b"ansicpg":
            with suppress(LookupError):
                if b"Az".decode(codec := codecs.lookup(f"cp{number}").name, "replace") == "Az":
                    group.codec = self._default_codec = codec

    def _flush(self) -> None:
        group = self.groups[-1]
        group.flow.pieces.append(self._pending.decode(group.codec, "replace"))
        self._pending.clear()
