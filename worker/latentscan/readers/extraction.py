"""One document's text, gathered part by part."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from latentscan.document import MAX_TEXT_BYTES
from latentscan.readers import strings
from latentscan.readers.formats import TEXT, Format, claimed_format, extension_of, format_by_bytes, format_of
from latentscan.readers.inline import take_inline_files
from latentscan.readers.limits import (
    MAX_LOCATION_CHARACTERS,
    MAX_LOCATIONS,
    MAX_UNREAD_PARTS,
    Allowance,
    PastLimit,
    TooLong,
    Unsupported,
    check_depth,
    explain,
)
from latentscan.readers.options import ReadOptions
from latentscan.readers.words import could_instruct, has_letters


class Extraction:
    def __init__(self, options: ReadOptions, allowance: Allowance, report_step: Callable[[], None], depth: int) -> None:
        self.options = options
        self.allowance = allowance
        self.report_step = report_step  # restarts the clock of the supervisor
        self.characters = 0
        self.locations: list[tuple[int, str]] = []
        self.unread: list[str] = []
        self.may_pass_unread = options.allow_unread_parts
        self._depth = depth
        self._pieces: list[str] = []
        self._path: list[str] = []  # the files within files that are being read
        self._asides: set[str] = set()
        self._short_values: list[str] = []
        self._inline_files: list[tuple[str, bytes]] = []
        self._attached: set[tuple[Format, bytes]] = set()

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    @property
    def is_inside(self) -> bool:
        """Whether a file within the file is being read."""
        return bool(self._path)

    def add(self, location: str, text: str, separator: str = "\n\n", *, keep_offsets: bool = False) -> None:
        """With `keep_offsets`, spaces take the place of an inline picture, so that spans fit the text as it was."""
        if not text:
            return
        name = ", ".join(filter(None, [*self._path, location]))[:MAX_LOCATION_CHARACTERS]
        text, files = take_inline_files(text, keep_offsets)
        self._inline_files += ((f"{name}, inline file".removeprefix(", "), content) for content in files)
        separator = separator if self._pieces else ""
        start = self.characters + len(separator)
        if start + len(text) > MAX_TEXT_BYTES:
            raise TooLong(f"The text is longer than the limit of {MAX_TEXT_BYTES >> 20} MiB. Split the file.")
        self.characters = start + len(text)
        self._pieces += (separator, text)
        if name != (self.locations[-1][1] if self.locations else "") and len(self.locations) <= MAX_LOCATIONS:
            self.locations.append((start, name if len(self.locations) < MAX_LOCATIONS else f"{name}, or later"))

    def add_once(self, location: str, text: str) -> None:
        if text not in self._asides:
            self._asides.add(text)
            self.add(location, text.strip())

    def add_aside(self, location: str, text: str) -> None:
        """Add an attribute, property or the like, once. Short ones go together at the end, where they split nothing."""
        if text in self._asides:
            return
        if could_instruct(text):
            self.add_once(location, text)
        elif has_letters(text):
            self._asides.add(text)
            self._short_values.append(text.strip())

    def leave_unread(self, cause: str, *, is_damage: bool = False) -> None:
        """A pipeline may drop a type that it does not know, but may well get text from a damaged part."""
        if is_damage:
            self.may_pass_unread = False
        entry = ": ".join(filter(None, [", ".join(self._path)[:MAX_LOCATION_CHARACTERS], cause]))
        if len(self.unread) < MAX_UNREAD_PARTS - 1 and entry not in self.unread:
            self.unread.append(entry)
        elif len(self.unread) == MAX_UNREAD_PARTS - 1:
            self.unread.append("More parts were not read.")

    def read(self, content: bytes, format: Format, name: str = "") -> None:
        claimed = claimed_format(name)
        if not format.is_text and extension_of(name) and claimed != format and (not claimed or claimed.is_text):
            strings.extract(content, self)  # a loader that goes by the name takes these bytes for text
        format.reader().extract(content, self)

    def attach(self, location: str, name: str, content: bytes, format: Format | None = None) -> None:
        """Read a file inside this one. If that fails, it is an unread part, and the rest goes on."""
        if format is None:
            by_name = format_of(name, content)
            format = format_by_bytes(content) if by_name == TEXT else by_name
        if not content or (key := (format, hashlib.sha256(content).digest())) in self._attached:
            return
        self._attached.add(key)
        with self.part(location):
            self.read(content, format, name)

    @contextmanager
    def part(self, location: str) -> Iterator[None]:
        pieces, characters, locations = len(self._pieces), self.characters, len(self.locations)
        self.report_step()
        self._path.append(location[:80])
        try:
            check_depth(self._depth + len(self._path))
            yield
        except (PastLimit, TooLong) as error:
            if len(self._path) > 1 or not characters:
                raise
            del self._pieces[pieces:], self.locations[locations:]  # a bomb's filling is not worth scoring
            self.characters = characters
            self.leave_unread(str(error), is_damage=True)
        except Exception as error:
            self.leave_unread(explain(error), is_damage=not isinstance(error, Unsupported))
        finally:
            self._path.pop()

    def finish(self) -> None:
        while self._inline_files:
            location, content = self._inline_files.pop(0)
            self.attach(location, "inline.base64", content)  # a name that makes its raw bytes count too
        self.add("short values", "\n".join(self._short_values))
        self._short_values.clear()
