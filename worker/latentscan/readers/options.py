from dataclasses import dataclass
from typing import Literal, get_args

from latentscan.errors import LatentscanError

Format = Literal["text", "html", "pdf", "docx", "eml", "json", "jsonl", "csv"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The reading options of the command line, under the same names."""

    format: Format | None = None
    encoding: str | None = None
    text_column: str | None = None
    id_column: str | None = None
    allow_unread_parts: bool = False

    def __post_init__(self) -> None:
        if self.format not in (None, *get_args(Format)):
            raise LatentscanError(f"The format must be one of {', '.join(get_args(Format))}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise LatentscanError(f"{self.encoding!r} is not an encoding. Try one like utf-8 or cp1252.") from None
