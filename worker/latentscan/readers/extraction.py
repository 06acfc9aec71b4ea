"""One document's text, gathered part by part."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from latentscan.document import MAX_TEXT_BYTES
from latentscan.readers.decoding import decode
from latentscan.readers.formats import format_of
from latentscan.readers.limits import (
    MAX_LOCATION_CHARACTERS,
    MAX_NESTED_FILES,
    MAX_UNPACKED_BYTES,
    ReadError,
    Unsupported,
    explain,
)
from latentscan.readers.options import Format, ReadOptions

# Each has `extract(content, into)`. They load on first use, as most need the `worker` extra.
_MODULES = {"html": "web_pages", "pdf": "pdf", "docx": "word", "eml": "mail", "json": "json_files"}
_LETTER = re.compile(r"[^\W\d_]")


def could_instruct(value: str) -> bool:
    """False for what is too slight to hold an instruction: numbers, dates, short codes and names."""
    if not value.isascii() and len(value) - len(value.encode("ascii", "ignore")) > 5:
        return True  # scripts with no spaces, and invisible characters
    return (len(value) >= 40 or len(value.split(maxsplit=2)) > 2) and bool(_LETTER.search(value))


class Extraction:
    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.locations: list[tuple[int, str]] = []
        self._pieces: list[str] = []
        self.characters = 0
        self._unpacked_bytes = 0
        self._path: list[str] = []  # the files within files that are being read
        self._asides: set[str] = set()

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    @property
    def room_to_unpack(self) -> int:
        return MAX_UNPACKED_BYTES - self._unpacked_bytes

    def add(self, location: str, text: str, separator: str = "\n\n") -> None:
        if not text:
            return
        separator = separator if self._pieces else ""
        start = self.characters + len(separator)
        self.characters = start + len(text)
        if self.characters > MAX_TEXT_BYTES:
            raise ReadError(f"The text is longer than the limit of {MAX_TEXT_BYTES >> 20} MiB. Split the file.")
        self._pieces += (separator, text)
        name = ", ".join(filter(None, [*self._path, location]))[:MAX_LOCATION_CHARACTERS]
        if name != (self.locations[-1][1] if self.locations else ""):
            self.locations.append((start, name))

    def add_aside(self, location: str, text: str) -> None:
        """Add an attribute, property or the like, unless it is slight or has been added before."""
        if text not in self._asides and could_instruct(text):
            self._asides.add(text)
            self.add(location, text.strip())

    def count_unpacked(self, size_bytes: int) -> None:
        self._unpacked_bytes += size_bytes
        if self.room_to_unpack < 0:
            raise ReadError(f"The file unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB.")

    def leave_unread(self, cause: str) -> None:
        if not self.options.allow_unread_parts:
            raise ReadError(f"{cause} If your pipeline drops that part too, pass --allow-unread-parts.")

    def read(self, content: bytes, format: Format) -> None:
        if module := _MODULES.get(format):
            import_module(f"latentscan.readers.{module}").extract(content, self)
        else:
            self.add("", decode(content, self.options.encoding))

    def attach(self, location: str, name: str, content: bytes, format: Format | None = None) -> None:
        """Read a file inside this one. Only a type that cannot be read may be left out; damage is an error."""
        self.count_unpacked(len(content))
        with self.inside(location):
            try:
                self.read(content, format or format_of(name, content[:4096]))
            except Unsupported as error:
                self.leave_unread(str(error))

    @contextmanager
    def inside(self, location: str) -> Iterator[None]:
        if len(self._path) >= MAX_NESTED_FILES:
            raise ReadError(f"Files are nested deeper than the limit of {MAX_NESTED_FILES}.")
        self._path.append(location[:80])
        try:
            yield
        except Exception as error:
            raise ReadError(f"In {location[:80]}: {explain(error)}") from None
        finally:
            self._path.pop()
