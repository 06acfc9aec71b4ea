"""JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from io import BufferedReader, BytesIO
from typing import Any

from latentscan.document import Document, Unreadable
from latentscan.readers.decoding import check_decoded, decode, lines_of
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import MAX_JSON_BYTES, ReadError, explain, read_whole
from latentscan.readers.options import ReadOptions
from latentscan.readers.rows import Rows, find_field, leaves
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
    if _starts_with_row(stream.peek(), rows.text_name):
        yield from _read_lines(lines_of(stream, options.encoding), rows)
        return
    value = _load(read_whole(stream, MAX_JSON_BYTES), options)
    items = value if isinstance(value, list) else [value]
    if items and all(isinstance(item, dict) and _has_text(item, rows.text_name) for item in items):
        rows = Rows(source, options, "item")
        yield from (rows.with_text(number, item) for number, item in enumerate(items, 1))
    else:
        extraction = Extraction(options)
        _add_leaves(value, extraction)
        yield source.document(extraction)


def extract(content: bytes, into: Extraction) -> None:
    _add_leaves(_load(read_whole(BytesIO(content), MAX_JSON_BYTES), into.options), into)


def _has_text(fields: dict[str, Any], text_name: str) -> bool:
    return (name := find_field(fields, text_name)) is not None and isinstance(fields[name], str)


def _starts_with_row(head: bytes, text_name: str) -> bool:
    first_line, newline, _ = head.lstrip().partition(b"\n")
    try:
        fields = json.loads(first_line.decode("utf-8-sig", "replace")) if newline else None
    except ValueError:
        return False
    return isinstance(fields, dict) and _has_text(fields, text_name)


def _load(content: bytes, options: ReadOptions) -> Any:
    try:
        return _parse(decode(content, options.encoding))
    except json.JSONDecodeError as error:
        format = "jsonl" if error.msg == "Extra data" else "text"
        raise ReadError(
            f"The file is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno}). "
            f"Mend it, or pass --format {format}."
        ) from None


def _add_leaves(value: Any, into: Extraction) -> None:
    for path, line in leaves(value):
        into.add(path, line, "\n")
