"""Tables and lines for the terminal. Ids, passages and causes are untrusted, so every cell is escaped."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import typer
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from latentscan.service.wording import escape

UNLIMITED_WIDTH = 10_000  # in a pipe, a row stays one line


def print_table(rows: Iterable[Iterable[object]], header: Sequence[str] = (), indent: int = 0) -> None:
    table = Table(box=None, pad_edge=False, show_header=bool(header))
    for name in header:
        table.add_column(_cell(name))
    for row in rows:
        table.add_row(*map(_cell, row))
    for column in table.columns:
        column.overflow = "fold"
    console = Console(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH)
    with console.capture() as drawn:
        console.print(Padding.indent(table, indent))
    for line in drawn.get().splitlines():
        print(line.rstrip(), flush=True)


def print_rows(rows: Sequence[Mapping[str, object]], as_json: bool, if_none: str) -> None:
    if as_json:
        for row in rows:
            typer.echo(json.dumps(row, default=datetime.isoformat))
    elif rows:
        print_table((row.values() for row in rows), header=[name.upper().replace("_", " ") for name in rows[0]])
    else:
        typer.echo(if_none, err=True)


def print_examples(heading: str, total: int, rows: Sequence[Iterable[object]]) -> None:
    if total:
        print_line(f"{heading}: {total:,}")
        print_table(rows, indent=2)
        print_rest(total - len(rows))


def print_rest(count: int) -> None:
    if count > 0:
        print_line(f"  and {count:,} more")


def print_line(text: str = "") -> None:
    print(_cell(text).plain, flush=True)


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.2%}"


def _cell(value: object) -> Text:
    if isinstance(value, datetime):
        value = value.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
    encoding = sys.stdout.encoding or "utf-8"
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return Text("-" if value is None else escape(str(value)).encode(encoding, "backslashreplace").decode(encoding))
