"""OCR by RapidOCR, whose models come in its wheel. One model finds lines, and the costly one reads only those."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import cv2
import numpy as np
from PIL import Image
from rapidocr import RapidOCR
from rapidocr.utils.process_img import get_rotate_crop_image

from latentscan.readers.pictures.layout import Line, in_reading_order
from latentscan.readers.pictures.views import Pixels, faint_marks, views_of

_SHORT_SIDE, _FINE_SHORT_SIDE = 1600, 3200  # pixels: a page at 190 dots an inch, and the second look
_SMALL_SIDE = 480  # a smaller picture is enlarged, as its text may be too small to find
_TILE_PIXELS, _TILE_WIDTH, _OVERLAP = 2_400_000, 3200, 160  # finding lines takes 300 bytes a pixel
_SURE, _PLAUSIBLE = 0.9, 0.5
# Of a line in a script that it does not know, the model gives few letters or doubtful ones.
_LEGIBLE, _FEWEST_LETTERS_A_SQUARE = 0.85, 0.5
_LONG_LINE, _SENTENCE = 6, 12  # squares
_SMALLEST_LEGIBLE, _SMALL_PRINT = 14, 22  # pixels


def recognise(picture: Image.Image, report_step: Callable[[], None]) -> tuple[str, bool]:
    """The text, and whether all that is as long as a sentence could be made out."""
    texts, is_legible = [], True
    for pixels in views_of(picture):
        lines = _read(pixels, _SHORT_SIDE, report_step)
        if sum(line.squares for line in lines if _is_illegible(line)) >= _SENTENCE:
            is_legible = False
        lines = [line for line in lines if line.text and line.confidence >= _PLAUSIBLE]
        faint = _read(faint_marks(pixels, [line.corners for line in lines]), _FINE_SHORT_SIDE, report_step)
        lines += [line for line in faint if line.confidence >= _LEGIBLE and len(line.text) > 2]
        texts.append(in_reading_order(lines))
    return "\n".join(dict.fromkeys(filter(None, texts))), is_legible


@cache
def _engine() -> Any:
    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_preprocess_img": False,
            "Det.limit_type": "max",
            "Det.limit_side_len": 2 * _TILE_WIDTH,
            "Det.max_candidates": 100_000,
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,  # files are read in parallel instead
        }
    )


def _read(pixels: Pixels, short_side: int, report_step: Callable[[], None]) -> list[Line]:
    scale = min(short_side / min(pixels.shape[:2]), 2 if max(pixels.shape[:2]) < _SMALL_SIDE else 1)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    scaled = pixels if scale == 1 else cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=method)
    lines: list[Line] = []
    for corners in _find_lines(scaled):
        report_step()
        lines.append(_read_line(pixels, (corners / scale).astype(np.float32)))
    return lines


def _find_lines(pixels: Pixels) -> Iterator[Any]:
    """Tile by tile. A line where two overlap belongs to the one that it is further inside."""
    height, width = pixels.shape[:2]
    tile_height = _TILE_PIXELS // min(width, _TILE_WIDTH)
    for top in range(0, max(height - _OVERLAP, 1), tile_height - _OVERLAP):
        for left in range(0, max(width - _OVERLAP, 1), _TILE_WIDTH - _OVERLAP):
            tile = pixels[top : top + tile_height, left : left + _TILE_WIDTH]
            if tile.min() == tile.max():
                continue
            margin = 16  # text that touches the edge is not found
            framed = cv2.copyMakeBorder(tile, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
            found = _engine()(framed, use_det=True, use_cls=False, use_rec=False).boxes
            for corners in [] if found is None else np.asarray(found, np.float32) - margin:
                middle = corners[:, 1].mean()
                is_earlier = top > 0 and middle < _OVERLAP / 2 - 2
                is_later = top + tile_height < height and middle > tile_height - _OVERLAP / 2 + 2
                if not is_earlier and not is_later:
                    yield corners + np.array([left, top])


def _read_line(pixels: Pixels, corners: Any) -> Line:
    cutting = get_rotate_crop_image(pixels, corners.copy())
    height, width = cutting.shape[:2]
    text, confidence = _letters_in(cutting)
    if confidence < _SURE or len(text) < _FEWEST_LETTERS_A_SQUARE * width / height:
        turned = _letters_in(cv2.rotate(cutting, cv2.ROTATE_180))
        text, confidence = max((text, confidence), turned, key=lambda found: len(found[0]) ** 0.5 * found[1] ** 4)
    return Line(corners, text, confidence, width / height, height)


def _letters_in(cutting: Pixels) -> tuple[str, float]:
    found = _engine()(cutting, use_det=False, use_cls=False, use_rec=True)
    return (found.txts[0].strip(), float(found.scores[0])) if found.txts else ("", 0.0)


def _is_illegible(line: Line) -> bool:
    """Small print is doubtful in any script, so there only a lack of letters counts."""
    if line.squares < _LONG_LINE or line.thickness < _SMALLEST_LEGIBLE:
        return False
    is_doubtful = line.confidence < _LEGIBLE and line.thickness >= _SMALL_PRINT
    return is_doubtful or len(line.text) < _FEWEST_LETTERS_A_SQUARE * line.squares
