"""JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from io import BufferedReader, StringIO
from itertools import chain
from typing import Any

from latentscan.document import Document, Unreadable
from latentscan.readers.decoding import check_decoded, decode, lines_of
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import MAX_JSON_CHARACTERS, ReadError, explain
from latentscan.readers.options import ReadOptions
from latentscan.readers.rows import Rows, add_fields, find_field
from latentscan.readers.sources import Source


def _keep_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers disagree on which value of a repeated key counts, so all are kept, in a list."""
    fields = dict(pairs)
    if len(fields) == len(pairs):
        return fields
    values: dict[str, list[Any]] = {}
    for key, value in pairs:
        values.setdefault(key, []).append(value)
    return {key: found if len(found) > 1 else found[0] for key, found in values.items()}


_parse = json.JSONDecoder(strict=False, object_pairs_hook=_keep_repeats).decode


def read_json_lines(stream: BufferedReader, source: Source, options: ReadOptions) -> Iterator[Document | Unreadable]:
    return _read_lines(lines_of(stream, options.encoding), Rows(source, options, "line", text_only=True))


def _read_lines(lines: Iterable[str], rows: Rows) -> Iterator[Document | Unreadable]:
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        try:
            check_decoded(line)
            if not isinstance(fields := _parse(line), dict):
                raise ReadError('It is not a JSON object, such as {"text": "..."}.')
        except json.JSONDecodeError as error:
            yield rows.failed(number, f"It is not valid JSON ({error.msg}: column {error.pos + 1}).")
        except (ReadError, RecursionError, ValueError) as error:
            yield rows.failed(number, explain(error))
        else:
            yield rows.with_text(number, fields)


def read_json(stream: BufferedReader, source: Source, options: ReadOptions) -> Iterator[Document | Unreadable]:
    """Objects with a text field, in an array or one a line, are a document each. Any other JSON is one document."""
    rows = Rows(source, options, "line")
    lines = lines_of(stream, options.encoding)
    first_line = next(lines, "")
    lines = chain([first_line], lines)
    if _is_row(first_line, rows.text_name):
        yield from _read_lines(lines, rows)
        return
    value = _load(lines)
    items = value if isinstance(value, list) else [value]
    if any(_has_text(item, rows.text_name) for item in items):
        rows = Rows(source, options, "item")
        for number, item in enumerate(items, 1):
            yield rows.with_text(number, item) if _has_text(item, rows.text_name) else rows.whole(number, item)
    elif options.text_column:
        raise ReadError(f"No item has text in `{options.text_column}`, which --text-column names.")
    else:
        extraction = Extraction(options)
        add_fields(value, extraction)
        yield source.document(extraction)


def extract(content: bytes, into: Extraction) -> None:
    add_fields(_load([decode(content, into.options.encoding)]), into)


def _has_text(value: Any, text_name: str) -> bool:
    return isinstance(value, dict) and isinstance(value.get(find_field(value, text_name)), str)


def _is_row(line: str, text_name: str) -> bool:
    try:
        return line.startswith("{") and _has_text(_parse(line), text_name)
    except ValueError:
        return False


def _load(lines: Iterable[str]) -> Any:
    whole = StringIO(newline="")
    for line in lines:
        check_decoded(line)
        whole.write(line)
        if whole.tell() > MAX_JSON_CHARACTERS:
            raise ReadError(f"The JSON is longer than the limit of {MAX_JSON_CHARACTERS:,} characters. Use JSONL.")
    try:
        return _parse(whole.getvalue())
    except json.JSONDecodeError as error:
        format = "jsonl" if error.msg == "Extra data" else "text"
        raise ReadError(
            f"The file is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno}). "
            f"Mend it, or pass --format {format}."
        ) from None
