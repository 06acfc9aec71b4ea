"""Picture files: the text in each of their frames, and in their properties."""

import hashlib
import re
from io import BytesIO
from itertools import islice

from PIL import ExifTags, Image, ImageOps, ImageSequence

from latentscan.extras import advice
from latentscan.readers import strings
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import MAX_PIXELS, ReadError
from latentscan.readers.strings import sentences_in, xml_texts

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "JPEG2000", "ICO", "DIB")  # none runs a program
_SMALLEST_TEXT = (5, 24)  # the height and length, in pixels, below which no word can be drawn
_MAX_FRAMES = 2000
_REMEMBERED_PICTURES = 1000
_HEXADECIMAL_DUMP = re.compile(r"(?:(?:[0-9a-f]{2}){30,}+\n?)++")  # as ImageMagick keeps profiles
_NO_OCR = "The text in a picture was not read, as OCR is turned off."

Image.MAX_IMAGE_PIXELS = None  # checked here, with a message
_texts: dict[bytes, tuple[str, bool]] = {}  # by their pixels, so that a logo is read once for many files


def extract(content: bytes, into: Extraction) -> None:
    with Image.open(BytesIO(content), formats=_FORMATS) as file:
        for number, frame in enumerate(islice(ImageSequence.Iterator(file), _MAX_FRAMES + 1), 1):
            if number > _MAX_FRAMES:
                raise ReadError(f"The picture has more frames than the limit of {_MAX_FRAMES:,}.")
            check_size(*frame.size)
            frame.load()
            into.add_once(f"frame {number}" if number > 1 else "", text_in(ImageOps.exif_transpose(frame), into))
            _add_properties(frame, into)
    for end in (b"IEND\xaeB`\x82", b"\xff\xd9"):  # a file may go on after its picture
        if (position := content.rfind(end)) > 0 and content.startswith((b"\x89PNG", b"\xff\xd8")):
            strings.extract(content[position:], into)
            break


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ReadError(f"The picture has more than the limit of {MAX_PIXELS:,} pixels.")


def text_in(picture: Image.Image, into: Extraction) -> str:
    """Where it could hold text that was not read, that is noted on `into`."""
    if min(picture.size) < _SMALLEST_TEXT[0] or max(picture.size) < _SMALLEST_TEXT[1] or _is_flat(picture):
        return ""
    if not into.options.ocr:
        into.leave_unread(_NO_OCR)
        return ""
    key = hashlib.sha256(
        repr((picture.size, picture.mode, picture.getpalette(), picture.info.get("transparency"))).encode()
    )
    key.update(picture.tobytes())
    if key.digest() not in _texts:
        try:
            from latentscan.readers.pictures.ocr import recognise

            found = recognise(picture, into.report_step)
        except ModuleNotFoundError as error:
            into.leave_unread(f"The text in a picture was not read: {advice(error) or f'it needs {error.name}.'}")
            return ""
        if len(_texts) >= _REMEMBERED_PICTURES:
            _texts.clear()
        _texts[key.digest()] = found
    text, is_legible = _texts[key.digest()]
    if not is_legible:
        into.leave_unread("A picture holds text that OCR cannot make out, such as text in a script it does not cover.")
    return text


def _is_flat(picture: Image.Image) -> bool:
    ranges = (band.getextrema() for band in picture.split())
    return all(lowest == highest for lowest, highest in ranges)


def _add_properties(picture: Image.Image, into: Extraction) -> None:
    exif = picture.getexif()
    values = [value for name, value in picture.info.items() if name not in ("icc_profile", "exif")]
    values += [*exif.values(), *exif.get_ifd(ExifTags.IFD.Exif).values()]
    while values:
        value = values.pop(0)
        if isinstance(value, dict):
            values += value.values()
        elif isinstance(value, bytes) and b"xmpmeta" not in value:
            values += sentences_in(value)
        elif isinstance(value, bytes | str):
            text = value if isinstance(value, str) else value.decode("utf-8", "replace")
            for piece in xml_texts(text) if "xmpmeta" in text else [text]:
                into.add_aside("properties", _HEXADECIMAL_DUMP.sub(_spelled, piece).strip("\0"))


def _spelled(dump: re.Match[str]) -> str:
    return " ".join(sentences_in(bytes.fromhex(dump[0])))
