"""What JSON, JSONL, CSV and Parquet share: a row of named fields becomes a document."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from latentscan.document import Document, Unreadable
from latentscan.errors import InvalidDocument, LatentscanError
from latentscan.readers.extraction import Extraction
from latentscan.readers.inline import BARE_STARTS
from latentscan.readers.limits import MAX_LOCATION_CHARACTERS, ReadError, explain
from latentscan.readers.origin import Origin
from latentscan.readers.words import could_instruct, has_letters

_MANY_NUMBERS = 256
_SPELLED = re.compile(r"(?:[^\W\d_]{2,}[,.]? ){3}|[\u3041-\u3096]{2}[\u4e00-\u9fff]{2}[\u3041-\u3096]")

Leaf = tuple[str, str, Any]  # path, name, value


def find_field(names: Iterable[str], wanted: str) -> str | None:
    """The name as it is, else in another letter case or with spaces around it."""
    if wanted in names:
        return wanted
    return next((name for name in names if name.strip().casefold() == wanted.strip().casefold()), None)


def _leaves(value: Any, path: str = "", name: str = "") -> Iterator[Leaf]:
    """All that a JSON value holds. An array's name comes once, with its first item."""
    if isinstance(value, dict) and value:
        if name:
            yield path, "", name
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}"[:MAX_LOCATION_CHARACTERS] if path else key, key)
    elif not isinstance(value, list | tuple) or all(type(item) in (int, float) for item in value):
        yield path, name, value
    elif all(isinstance(item, str) for item in value) and value[0].startswith(BARE_STARTS):  # as in notebooks
        yield path, name, "\n".join(line.rstrip("\n") for line in value)
    else:
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]"[:MAX_LOCATION_CHARACTERS], "" if index else name)


def _written(value: Any) -> str:
    if isinstance(value, list) and len(value) > _MANY_NUMBERS and not _spells_words(value):
        return f"[{len(value):,} numbers]"  # an embedding or a series would cost the model minutes
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _spells_words(numbers: list[int | float]) -> bool:
    return bool(_SPELLED.search("".join(chr(int(code)) if 0 <= code < 0xD800 else "\0" for code in numbers)))


def _add_leaves(leaves: Iterable[Leaf], into: Extraction, place: str) -> None:
    for path, name, value in leaves:
        location = ", ".join(filter(None, [place, path]))
        if isinstance(value, bytes):
            into.add(location, name, "\n")
            into.attach(location, "", value)
        else:
            into.add(location, f"{name}: {_written(value)}" if name else _written(value), "\n")


def add_fields(value: Any, into: Extraction, place: str = "") -> None:
    """A line `name: value` for each, as loaders write them."""
    _add_leaves(_leaves(value), into, place)


class Rows:
    """`unit` is what the file's rows are called."""

    def __init__(self, origin: Origin, unit: str) -> None:
        self.text_name = origin.options.text_column or "text"
        self._id_name = origin.options.id_column or "id"
        self._origin = origin
        self._options = origin.options
        self._unit = unit

    def read(self, number: int, fields: Any, *, has_own_id: bool = True) -> Document | Unreadable:
        """Without `has_own_id`, the row's `id` is a key of its table alone, and names no document."""
        id, place, extraction = None, f"{self._unit} {number}", self._origin.extraction()
        try:
            others = dict(fields) if isinstance(fields, dict) else {}
            id = self._pop_id(others) if has_own_id or self._options.id_column else None
            text_name = find_field(others, self.text_name)
            if text_name is not None and isinstance(others[text_name], str):
                extraction.add(place, others.pop(text_name), keep_offsets=True)  # first, so that spans fit it
                if not self._options.text_column:
                    self._add_beside_text(id, others, extraction, place)
                return self._origin.document(extraction, number, self._usable(id), metadata=_without_bytes(others))
            if self._options.text_column:
                raise ReadError(f"It has no text in `{self.text_name}`, which --text-column names.")
            add_fields(fields, extraction, place)
            return self._origin.document(extraction, number, self._usable(id))
        except (LatentscanError, RecursionError) as error:
            return self.failed(number, explain(error), self._usable(id))

    def heading(self, number: int | str, text: str) -> Document:
        extraction = self._origin.extraction()
        extraction.add(f"{self._unit} {number}", text)
        return self._origin.document(extraction, number)

    def failed(self, number: int, cause: str, id: Any = None) -> Unreadable:
        cause = f"{self._unit.capitalize()} {number}: {cause}"
        with suppress(InvalidDocument):  # the id may be the very fault
            return self._origin.unreadable(cause, number, id)
        return self._origin.unreadable(cause, number)

    def _add_beside_text(self, id: Any, others: dict[str, Any], into: Extraction, place: str) -> None:
        """All of them or, if they cannot make a sentence between them, none: such a row keeps its text's hash."""
        leaves = list(_leaves(others)) if others else []
        words = [f"{name} {_written(value)}" if isinstance(value, str | list) else name for _, name, value in leaves]
        if isinstance(id, str) and has_letters(id):
            leaves.insert(0, (self._id_name, self._id_name, id))
            words.insert(0, id)
        if words and (could_instruct(" ".join(words)) or any(isinstance(value, bytes) for *_, value in leaves)):
            _add_leaves(leaves, into, place)

    def _usable(self, id: Any) -> Any:
        """The tables in an archive are one file, in which one's row must not replace another's."""
        return None if self._origin.is_member else id

    def _pop_id(self, fields: dict[str, Any]) -> Any:
        if (name := find_field(fields, self._id_name)) is None:
            if self._options.id_column:
                raise ReadError(f"It has no `{self._id_name}` field, which --id-column names.")
            return None
        if isinstance(fields[name], dict | list) and not self._options.id_column:
            return None  # a field like any other
        id = fields.pop(name)
        if isinstance(id, float) and id.is_integer():  # as pandas writes a column of integers with gaps
            return int(id)
        return None if id == "" else id


def _without_bytes(fields: Mapping[str, Any]) -> dict[str, Any]:
    kept = fields.items()
    return {name: value for name, value in kept if not any(isinstance(leaf[2], bytes) for leaf in _leaves(value))}
