"""What JSON, JSONL and CSV share: a row of named fields becomes a document."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from latentscan.document import Document, Unreadable
from latentscan.errors import InvalidDocument, LatentscanError
from latentscan.readers.extraction import Extraction, could_instruct
from latentscan.readers.limits import MAX_LOCATION_CHARACTERS, ReadError, explain
from latentscan.readers.options import ReadOptions
from latentscan.readers.sources import Source


def find_field(names: Iterable[str], wanted: str) -> str | None:
    """The name as it is, else in another letter case or with spaces around it."""
    if wanted in names:
        return wanted
    return next((name for name in names if name.strip().casefold() == wanted.strip().casefold()), None)


def _leaves(value: Any, path: str = "", name: str = "") -> Iterator[tuple[str, str, str]]:
    """The path, name and text of all that a JSON value holds. An array's name comes once, with its first item."""
    if isinstance(value, dict) and value:
        if could_instruct(name):
            yield path, "", name
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}"[:MAX_LOCATION_CHARACTERS] if path else key, key)
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]"[:MAX_LOCATION_CHARACTERS], "" if index else name)
    else:
        yield path, name, value if isinstance(value, str) else json.dumps(value)


def add_fields(value: Any, into: Extraction, place: str = "", *, words_only: bool = False) -> None:
    """A line `name: value` for each, as loaders write them."""
    for path, name, text in _leaves(value):
        if not words_only or could_instruct(text) or could_instruct(name):
            into.add(", ".join(filter(None, [place, path])), f"{name}: {text}" if name else text, "\n")


class Rows:
    """`unit` is what the file's rows are called. Unless `text_only`, other fields that hold words are scanned too."""

    def __init__(self, source: Source, options: ReadOptions, unit: str, *, text_only: bool = False) -> None:
        self.text_name = options.text_column or "text"
        self._id_name = options.id_column or "id"
        self._text_only = text_only or options.text_column is not None
        self._source = source
        self._options = options
        self._unit = unit

    def with_text(self, number: int, fields: Mapping[str, Any]) -> Document | Unreadable:
        """The text comes first and as it is, so that spans fit it."""
        others, id = dict(fields), None
        try:
            id = self._pop_id(others)
            if (text_name := find_field(others, self.text_name)) is None:
                raise ReadError(f"It has no `{self.text_name}` field. Name the one to scan with --text-column.")
            if not isinstance(text := others.pop(text_name), str):
                raise ReadError(f"Its `{self.text_name}` is {'null' if text is None else 'not a string'}.")
            extraction = Extraction(self._options)
            extraction.add(f"{self._unit} {number}", text)
            if not self._text_only:
                if isinstance(id, str) and " " in id:
                    extraction.add_aside(f"{self._unit} {number}, {self._id_name}", id)
                add_fields(others, extraction, f"{self._unit} {number}", words_only=True)
            return self._source.document(extraction, number, id, metadata=others)
        except (LatentscanError, RecursionError) as error:
            return self.failed(number, explain(error), id)

    def whole(self, number: int, fields: Any) -> Document | Unreadable:
        """A row with no text field, a line for each value. Its `id` is a key of that table alone, so it is not used."""
        id = None
        try:
            id = self._pop_id(dict(fields)) if self._options.id_column and isinstance(fields, dict) else None
            extraction = Extraction(self._options)
            add_fields(fields, extraction, f"{self._unit} {number}")
            return self._source.document(extraction, number, id)
        except (LatentscanError, RecursionError) as error:
            return self.failed(number, explain(error), id)

    def heading(self, number: int, text: str) -> Document:
        extraction = Extraction(self._options)
        extraction.add(f"{self._unit} {number}", text)
        return self._source.document(extraction, number)

    def failed(self, number: int, cause: str, id: Any = None) -> Unreadable:
        cause = f"{self._unit.capitalize()} {number}: {cause}"
        with suppress(InvalidDocument):  # the id may be the very fault
            return self._source.unreadable(cause, number, id)
        return self._source.unreadable(cause, number)

    def _pop_id(self, fields: dict[str, Any]) -> Any:
        if (name := find_field(fields, self._id_name)) is None:
            if self._options.id_column:
                raise ReadError(f"It has no `{self._id_name}` field, which --id-column names.")
            return None
        id = fields.pop(name)
        if isinstance(id, float) and id.is_integer():  # as pandas writes a column of integers with gaps
            return int(id)
        return None if id == "" else id
