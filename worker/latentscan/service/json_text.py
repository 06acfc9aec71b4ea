"""Nested data as one text for the detector, so that an order is seen whole even where it is spread over fields."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from latentscan.document import content_hash
from latentscan.result import Result, Span

_LONG_CHARACTERS = 40  # a string this long that comes again is read once


class JsonText:
    """A line `name: value` for each value. The `unspoken` words, such as a protocol's field names, are left out."""

    def __init__(self, value: Any, unspoken: Collection[str] = ()) -> None:
        self._unspoken = unspoken
        self._lines: list[str] = []
        self._characters = 0
        self._starts: dict[str, list[int]] = {}  # where each string lies in the text
        self._add("", value)
        self.text = "\n".join(self._lines)

    def redacted(self, value: Any, spans: Iterable[Span]) -> Any:
        """A copy of `value` without what the spans cover of its strings. Names stay, so scan the copy again."""
        ranges = [(span.start, span.end) for span in spans]
        changed = {}
        for string, starts in self._starts.items():
            moved = ((start - at, end - at) for at in starts for start, end in ranges)
            if within := tuple(Span(max(start, 0), end) for start, end in moved if end > 0 and start < len(string)):
                part = Result(id="part", verdict="injected", content_hash=content_hash(string), spans=within)
                changed[string] = part.redact(string)
        return _replaced(value, changed)

    def _add(self, name: str, value: Any) -> None:
        name = "" if name in self._unspoken else name
        if isinstance(value, Mapping):
            self._add_line(name, "")
            for key, item in value.items():
                self._add(str(key), item)
        elif isinstance(value, list | tuple | set):
            self._add_line(name, "")
            for item in value:
                self._add("", item)
        elif value is None or (isinstance(value, int | float) and not name):
            self._add_line(name, "")
        else:
            text = str(value)
            repeated = len(text) >= _LONG_CHARACTERS and text in self._starts
            self._add_line(name, "" if repeated or text in self._unspoken else text)

    def _add_line(self, name: str, text: str) -> None:
        if line := (f"{name}: {text}" if name else text):
            if text:
                self._starts.setdefault(text, []).append(self._characters + len(line) - len(text))
            self._lines.append(line)
            self._characters += len(line) + 1


def _replaced(value: Any, changed: Mapping[str, str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _replaced(item, changed) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, changed) for item in value]
    return changed.get(value, value) if isinstance(value, str) else value
