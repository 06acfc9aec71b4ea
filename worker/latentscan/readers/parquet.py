"""Parquet: a document for each row."""

from collections.abc import Iterator
from io import BufferedReader, BytesIO
from typing import IO, Any

import pyarrow.parquet

from latentscan.document import Document, Unreadable
from latentscan.readers.archives import seekable
from latentscan.readers.extraction import Extraction
from latentscan.readers.limits import Allowance
from latentscan.readers.origin import Origin
from latentscan.readers.rows import Rows, add_fields, find_field

_BATCH_ROWS = 64
_ROW_BYTES = 16  # so that a billion empty rows, which pack into nothing, count too


def documents(stream: BufferedReader, origin: Origin) -> Iterator[Document | Unreadable]:
    rows = Rows(origin, "row")
    for number, fields in enumerate(_rows(seekable(stream), origin.allowance), 1):
        yield rows.read(number, fields, has_own_id=find_field(fields, rows.text_name) is not None)


def extract(content: bytes, into: Extraction) -> None:
    for number, fields in enumerate(_rows(BytesIO(content), into.allowance), 1):
        add_fields(fields, into, f"row {number}")


def _rows(stream: IO[bytes], allowance: Allowance) -> Iterator[dict[str, Any]]:
    file = pyarrow.parquet.ParquetFile(stream)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    allowance.spend(sum(group.total_byte_size for group in groups) + file.metadata.num_rows * _ROW_BYTES)
    names = file.schema_arrow.names
    names = [name if names.index(name) == index else f"{name} ({index + 1})" for index, name in enumerate(names)]
    for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
        rows = batch.rename_columns(names).to_pylist()
        allowance.spend(sum(len(str(value)) for row in rows for value in row.values()))  # a repeat is stored once
        yield from rows
