"""JSON, and so notebooks."""

import json
from collections.abc import Iterable, Iterator
from io import BufferedReader, StringIO
from itertools import chain
from typing import Any

from latentscan.document import Document, Unreadable
from latentscan.readers import json_lines
from latentscan.readers.decoding import check_decoded, decode, lines_of
from latentscan.readers.extraction import Extraction
from latentscan.readers.json_lines import parse
from latentscan.readers.limits import MAX_JSON_CHARACTERS, ReadError
from latentscan.readers.origin import Origin
from latentscan.readers.rows import Rows, add_fields, find_field


def documents(stream: BufferedReader, origin: Origin) -> Iterator[Document | Unreadable]:
    """Objects with a text field, in an array or one a line, are a document each. Any other JSON is one document."""
    rows, options = Rows(origin, "line"), origin.options
    lines = lines_of(stream, options.encoding)
    start = [next(lines, "")]
    first = _object_in(start[0])
    is_row = _has_text(first, rows.text_name)
    if first is not None and not is_row:
        start.append(next(lines, ""))
    if is_row or _object_in("".join(start[1:])) is not None:
        yield from json_lines.read_lines(chain(start, lines), rows)
        return
    value = _load(chain(start, lines))
    items = value if isinstance(value, list) else [value]
    if any(_has_text(item, rows.text_name) for item in items):
        rows = Rows(origin, "item")
        for number, item in enumerate(items, 1):
            yield rows.read(number, item, has_own_id=_has_text(item, rows.text_name))
    elif options.text_column:
        raise ReadError(f"No item has text in `{options.text_column}`, which --text-column names.")
    else:
        extraction = origin.extraction()
        add_fields(value, extraction)
        yield origin.document(extraction)


def extract(content: bytes, into: Extraction) -> None:
    try:
        value = _load([decode(content, into.options.encoding)])
    except ReadError:  # then no loader takes it for JSON either
        json_lines.extract(content, into)
    else:
        add_fields(value, into)


def _has_text(value: Any, text_name: str) -> bool:
    return isinstance(value, dict) and isinstance(value.get(find_field(value, text_name)), str)


def _object_in(line: str) -> Any:
    try:
        return parse(line) if line.startswith("{") else None
    except ValueError:
        return None


def _load(lines: Iterable[str]) -> Any:
    whole = StringIO(newline="")
    for line in lines:
        check_decoded(line)
        whole.write(line)
        if whole.tell() > MAX_JSON_CHARACTERS:
            raise ReadError(f"The JSON is longer than the limit of {MAX_JSON_CHARACTERS:,} characters. Use JSONL.")
    try:
        return parse(whole.getvalue())
    except json.JSONDecodeError as error:
        format = "jsonl" if error.msg == "Extra data" else "text"
        raise ReadError(
            f"The file is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno}). "
            f"Mend it, or pass --format {format}."
        ) from None
