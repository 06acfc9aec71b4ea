"""The ways in which a picture can be seen."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from PIL import Image

Pixels = Any  # an array of height, width and three colours, in bytes

_BACKGROUND_PIXELS = 51  # wider than a stroke of any letter that could go unnoticed
_NEIGHBOURHOOD = np.ones((15, 31), np.uint8)
_MOST_PIXELS = 25_000_000  # a larger picture is reduced, to fit in memory


def views_of(picture: Image.Image) -> Iterator[Pixels]:
    """On white paper. With transparency also on black, and with none, where a loader would see more that way."""
    if picture.mode.startswith(("I", "F")):  # converting would clip its 16 or 32 bits
        picture = Image.fromarray(
            cv2.normalize(np.asarray(picture, np.float32), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        )
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    if (excess := picture.width * picture.height / _MOST_PIXELS) > 1:
        picture = picture.resize((max(int(picture.width / excess**0.5), 1), max(int(picture.height / excess**0.5), 1)))
    pixels = np.asarray(picture)
    if picture.mode == "RGB" or pixels[..., 3].min() == 255:
        yield np.ascontiguousarray(pixels[..., :3])
        return
    yield _on("white", picture)
    is_clear = pixels[..., 3] < 128
    if (pixels[..., 3] > 0).any() and pixels[pixels[..., 3] > 0][:, :3].min(axis=1).max() > 240:
        yield _on("black", picture)
    if is_clear.any() and np.ptp(pixels[is_clear][:, :3], axis=0).any():
        yield np.where(is_clear[..., None], pixels[..., :3], np.uint8(255))


def faint_marks(pixels: Pixels, read_lines: list[Any]) -> Pixels:
    """All but the lines that were read, as black on white, however little it differs from its background."""
    difference = cv2.absdiff(pixels, cv2.medianBlur(pixels, _BACKGROUND_PIXELS))
    marks = cv2.max(cv2.max(difference[..., 0], difference[..., 1]), difference[..., 2])
    for corners in read_lines:
        cv2.fillConvexPoly(marks, corners.astype(np.int32), [0])
        cv2.polylines(marks, [corners.astype(np.int32)], True, [0], 5)
    strengthened = cv2.divide(marks, cv2.dilate(marks, _NEIGHBOURHOOD), scale=255)
    return cv2.cvtColor(cv2.bitwise_not(strengthened), cv2.COLOR_GRAY2BGR)


def _on(colour: str, picture: Image.Image) -> Pixels:
    return np.asarray(Image.alpha_composite(Image.new("RGBA", picture.size, colour), picture).convert("RGB"))
