"""JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from io import BufferedReader
from typing import Any

from latentscan.document import Document, Unreadable
from latentscan.readers.decoding import check_decoded, decode, lines_of
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import ReadError, explain
from latentscan.readers.origin import Origin
from latentscan.readers.rows import Rows, add_fields


def _keep_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers disagree on which value of a repeated key counts, so all are kept, in a list."""
    fields = dict(pairs)
    if len(fields) == len(pairs):
        return fields
    values: dict[str, list[Any]] = {}
    for key, value in pairs:
        values.setdefault(key, []).append(value)
    return {key: found if len(found) > 1 else found[0] for key, found in values.items()}


parse = json.JSONDecoder(strict=False, object_pairs_hook=_keep_repeats).decode


def documents(stream: BufferedReader, origin: Origin) -> Iterator[Document | Unreadable]:
    return read_lines(lines_of(stream, origin.options.encoding), Rows(origin, "line"))


def read_lines(lines: Iterable[str], rows: Rows) -> Iterator[Document | Unreadable]:
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        try:
            check_decoded(line)
            fields = parse(line)
        except json.JSONDecodeError as error:
            yield rows.failed(number, f"It is not valid JSON ({error.msg}: column {error.pos + 1}).")
        except (ReadError, RecursionError, ValueError) as error:
            yield rows.failed(number, explain(error))
        else:
            yield rows.read(number, fields)


def extract(content: bytes, into: Extraction) -> None:
    for number, line in enumerate(decode(content, into.options.encoding).split("\n"), 1):
        try:
            add_fields(parse(line), into, f"line {number}")
        except ValueError:
            into.add(f"line {number}", line.strip(), "\n")
