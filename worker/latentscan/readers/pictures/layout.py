"""From lines that OCR found to text in which a sentence stays together."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Line(NamedTuple):
    corners: Any  # four points
    text: str
    confidence: float
    squares: float  # its length over its thickness
    thickness: int


@dataclass
class _Block:
    """Its text so far, and the place of its last line."""

    text: str
    left: float
    top: float
    right: float
    bottom: float


def in_reading_order(lines: list[Line]) -> str:
    """Pieces of a line are joined, and each line goes under the one above it, so that columns are not mixed."""
    pieces = [_Block(line.text, *line.corners.min(axis=0), *line.corners.max(axis=0)) for line in lines]
    rows: list[_Block] = []
    for piece in sorted(pieces, key=lambda piece: piece.left):
        if row := next((row for row in rows if _is_continued_by(row, piece)), None):
            row.text, row.right = f"{row.text} {piece.text}", piece.right
        else:
            rows.append(piece)
    blocks: list[_Block] = []
    for row in sorted(rows, key=lambda row: row.top):
        if block := next((block for block in reversed(blocks) if _is_above(block, row)), None):
            block.text += f"\n{row.text}"
            block.left, block.top, block.right, block.bottom = row.left, row.top, row.right, row.bottom
        else:
            blocks.append(row)
    return "\n".join(block.text for block in blocks)


def _is_continued_by(row: _Block, piece: _Block) -> bool:
    height = min(row.bottom - row.top, piece.bottom - piece.top)
    is_level = abs((row.top + row.bottom) - (piece.top + piece.bottom)) < height
    return is_level and abs(piece.left - row.right) < height * 0.6


def _is_above(block: _Block, row: _Block) -> bool:
    return row.top - block.bottom < row.bottom - row.top and row.left < block.right and block.left < row.right
