"""What OCR has to look at on a page."""

from collections.abc import Iterator
from math import ceil, hypot
from typing import Any

import pypdfium2
from PIL import Image
from pypdfium2 import raw

from latentscan.readers.pictures.files import check_size

_PIXELS_A_POINT = 200 / 72
_LONGEST_SIDE = 4000  # pixels, for a poster
_SEPARATE_PICTURES = 3  # more may be the strips or tiles of one scan
_LARGE_PICTURE = 200  # pixels a side
_MASK_PROBE = (256, 256)
_SMALL_BASE, _MASK_SIDE = 16, 1600  # a mask may be far finer than the plain colour under it
_CURVES_IN_A_SENTENCE = 200  # of letters that were turned into outlines; rules and boxes have five segments or fewer


def pictures_of(page: pypdfium2.PdfPage, whole: bool) -> Iterator[Image.Image]:
    """Each picture by itself, so also one that is covered or shrunk, and the whole page where that can show more."""
    pictures, segments = [], 0
    for shape in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH], max_depth=64):
        if shape.type == raw.FPDF_PAGEOBJ_IMAGE:
            pictures.append(shape)
        elif (count := raw.FPDFPath_CountSegments(shape.raw)) > 5:
            segments += count
    in_pieces = len(pictures) > _SEPARATE_PICTURES
    for picture in pictures:
        width, height = picture.get_px_size()
        check_size(width, height)
        if not in_pieces or min(width, height) >= _LARGE_PICTURE:
            yield from _views(picture)
    if whole or in_pieces or segments >= _CURVES_IN_A_SENTENCE:
        if not whole:  # its text is known, and without it the pages that share a letterhead look alike
            for text in page.get_objects(filter=[raw.FPDF_PAGEOBJ_TEXT], max_depth=64):
                raw.FPDFPageObj_SetIsActive(text.raw, False)
        yield page.render(scale=min(_PIXELS_A_POINT, _LONGEST_SIDE / max(page.get_size()))).to_pil()


def _views(picture: pypdfium2.PdfImage) -> Iterator[Image.Image]:
    """Its own pixels, mirrored if the page mirrors them, and then its mask if it has one."""
    pixels, matrix = picture.get_bitmap().to_pil(), picture.get_matrix()
    yield _mirrored(pixels, matrix)
    if _mask(picture, _MASK_PROBE).getextrema()[0] < 255:
        drawn = hypot(matrix.a, matrix.b) or 1, hypot(matrix.c, matrix.d) or 1
        width, height = (ceil(side * _MASK_SIDE / max(drawn)) for side in drawn)
        yield _mirrored(_mask(picture, pixels.size if min(pixels.size) >= _SMALL_BASE else (width, height)), matrix)


def _mask(picture: pypdfium2.PdfImage, size: tuple[int, int]) -> Any:
    matrix = picture.get_matrix()
    picture.set_matrix(pypdfium2.PdfMatrix(size[0], 0, 0, size[1], 0, 0))
    try:
        return picture.get_bitmap(render=True, scale_to_original=False).to_pil().convert("RGBA").getchannel("A")
    finally:
        picture.set_matrix(matrix)


def _mirrored(pixels: Image.Image, matrix: pypdfium2.PdfMatrix) -> Image.Image:
    is_mirrored = matrix.a * matrix.d < matrix.b * matrix.c
    return pixels.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if is_mirrored else pixels
