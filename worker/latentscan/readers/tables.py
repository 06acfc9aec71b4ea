"""CSV, as programs and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from io import BufferedReader
from itertools import chain, count, islice

from latentscan.document import MAX_TEXT_BYTES, Document, Unreadable
from latentscan.readers.decoding import check_decoded, lines_of
from latentscan.readers.limits import ReadError
from latentscan.readers.origin import Origin
from latentscan.readers.plain_text import extract
from latentscan.readers.rows import Rows, find_field
from latentscan.readers.words import could_instruct

__all__ = ["documents", "extract"]  # inside another file, a table is read as text

_SAMPLE_LINES = 100
_MAX_NAME_CHARACTERS = 60  # a name is repeated in every row
_EXCEL_HINT = re.compile(r"sep=.\s*")


def documents(stream: BufferedReader, origin: Origin) -> Iterator[Document | Unreadable]:
    """A document for each row, numbered as a spreadsheet does. A title is one, and so is a header that rows omit."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
    rows, options = Rows(origin, "row"), origin.options
    lines = lines_of(stream, options.encoding)
    sample = list(islice(lines, _SAMPLE_LINES))
    if sample and _EXCEL_HINT.fullmatch(sample[0]):
        del sample[0]
    delimiter, header_number, header = _layout(sample, rows.text_name)
    names, named_columns = _column_names(header), _width(header)
    has_text = find_field(names, rows.text_name) is not None
    if options.text_column and not has_text:
        raise ReadError(f"The table has no `{options.text_column}` column, which --text-column names.")
    unseen = {cell.strip() for cell in header}

    for number, cells in enumerate(_records(chain(sample, lines), delimiter), 1):
        try:
            if isinstance(cells, csv.Error):
                raise ReadError(f"It is not valid CSV ({cells}). Look for a stray or unclosed quote.")
            if not (width := _width(cells)):
                continue
            check_decoded("".join(cells))
            if has_text and number > header_number and width > len(names):
                raise ReadError(f"It has more cells than the header. Put quotes around text with {delimiter!r} in it.")
        except ReadError as error:
            yield rows.failed(number, str(error))
            continue
        if number < header_number:
            yield rows.heading(number, "\n".join(filter(None, cells)))
        elif number > header_number:
            named = dict(zip(chain(names, (f"column {n}" for n in count(len(names) + 1))), cells, strict=False))
            if has_text and (options.text_column or find_field(named, rows.text_name)):
                fields = dict(islice(named.items(), max(named_columns, width)))
            else:  # such as a footer
                fields = {name: cell for name, cell in named.items() if cell}
            unseen.difference_update(fields)
            yield rows.read(number, fields, has_own_id=has_text and len(cells) >= named_columns)
    if could_instruct(" ".join(unseen)) and not options.text_column:
        yield rows.heading(header_number, "\n".join(filter(None, header)))


def _records(lines: Iterable[str], delimiter: str) -> Iterator[list[str] | csv.Error]:
    """Strict, because an unclosed quote would otherwise swallow the later rows in silence."""
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        try:
            yield next(reader)
        except csv.Error as error:
            yield error
        except StopIteration:
            return


def _width(cells: list[str]) -> int:
    return next((len(cells) - index for index, cell in enumerate(reversed(cells)) if cell.strip()), 0)


def _layout(sample: list[str], text_name: str) -> tuple[str, int, list[str]]:
    """The delimiter, and the header with its row number. csv.Sniffer is misled by titles and by prose in cells."""
    candidates = []
    for delimiter in ",;\t|":
        records = [[] if isinstance(cells, csv.Error) else cells for cells in _records(sample, delimiter)]
        widths = Counter(filter(None, map(_width, records)))
        usual_width, rows_of_that_width = max(widths.items(), key=lambda item: (item[1], item[0] > 1), default=(0, 0))
        index, has_text = _header(records, usual_width, text_name)
        merit = (has_text, usual_width > 1, rows_of_that_width, usual_width)
        candidates.append((merit, (delimiter, index + 1, records[index] if records else [])))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _header(records: list[list[str]], usual_width: int, text_name: str) -> tuple[int, bool]:
    """The index of the first row that names the text column or is as wide as the table, and whether it names it."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in records]
    for index, cells in enumerate(records):
        # Titles have fewer cells than the header. Below a row that is as full, the word is only a value.
        if find_field(cells, text_name) is not None and max(filled[:index], default=0) < max(filled[index], 2):
            return index, True
    wide = (index for index, cells in enumerate(records) if _width(cells) >= usual_width and filled[index] > 1)
    return next(chain(wide, (index for index, cells in enumerate(filled) if cells), [0])), False


def _column_names(header: list[str]) -> list[str]:
    """No two alike, so that no cell hides another."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip()[:_MAX_NAME_CHARACTERS] or f"column {number}"
        while name in names or (name.startswith("column ") and name != f"column {number}"):
            name = f"({number}) {name}"
        names[name] = None
    return list(names)
