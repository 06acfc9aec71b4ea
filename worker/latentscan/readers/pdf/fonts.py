"""Fonts that do not say which characters their glyphs are."""

import logging
from io import BytesIO
from typing import Any

from pypdf.generic import DecodedStreamObject, NameObject, StreamObject

logging.getLogger("fontTools").addHandler(logging.NullHandler())


def add_unicode_map(font: Any) -> bool:
    """Give a font with no ToUnicode map one from its own tables, as pdfminer does. False if it stays unknown."""
    if "/ToUnicode" in font and isinstance(font["/ToUnicode"], StreamObject):
        return True
    if font.get("/Subtype") != "/Type0":
        descriptor = font["/FontDescriptor"] if "/FontDescriptor" in font else {}  # noqa: SIM401 (get gives a reference)
        has_own_codes = "/Encoding" not in font and "/FontFile2" in descriptor
        return font.get("/Subtype") != "/Type3" and not has_own_codes
    if not str(font.get("/Encoding")).startswith("/Identity"):
        return True  # a named map, which PDFium knows
    try:
        characters = _characters(font["/DescendantFonts"][0].get_object())
    except Exception:  # no font file, or one that was stripped of its tables
        return False
    pairs = (f"<{code:04x}> <{chr(point).encode('utf-16-be').hex()}>\n" for code, point in characters.items())
    unicode_map = DecodedStreamObject()
    unicode_map.set_data(f"begincmap\n{len(characters)} beginbfchar\n{''.join(pairs)}endbfchar\nendcmap".encode())
    font[NameObject("/ToUnicode")] = unicode_map
    return bool(characters)


def _characters(font: Any) -> dict[int, int]:
    from fontTools.ttLib import TTFont  # slow to load, and seldom needed

    program = TTFont(BytesIO(font["/FontDescriptor"]["/FontFile2"].get_data()), lazy=True)
    by_glyph = {program.getGlyphID(name): point for point, name in sorted(program.getBestCmap().items(), reverse=True)}
    if "/CIDToGIDMap" not in font or not isinstance(font["/CIDToGIDMap"], StreamObject):
        return by_glyph
    table = font["/CIDToGIDMap"].get_data()
    glyphs = (int.from_bytes(table[start : start + 2]) for start in range(0, len(table), 2))
    return {code: by_glyph[glyph] for code, glyph in enumerate(glyphs) if glyph in by_glyph}
