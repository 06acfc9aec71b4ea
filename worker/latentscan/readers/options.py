from dataclasses import dataclass

from latentscan.errors import LatentscanError
from latentscan.readers.formats import FORMATS, format_named


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The reading options of the command line, under the same names."""

    format: str | None = None
    encoding: str | None = None
    text_column: str | None = None
    id_column: str | None = None
    allow_unread_parts: bool = False
    ocr: bool = True

    def __post_init__(self) -> None:
        if self.format is not None and format_named(self.format) is None:
            raise LatentscanError(f"The format must be one of {', '.join(FORMATS)}, or a file extension.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise LatentscanError(f"{self.encoding!r} is not an encoding. Try one like utf-8 or cp1252.") from None
