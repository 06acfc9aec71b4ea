"""How `keys list` and `webhooks list` print."""

import json
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from latentscan.cli.output import escape


def print_rows(rows: Sequence[Mapping[str, object]], *, as_json: bool, if_none: str) -> None:
    if as_json:
        for row in rows:
            print(json.dumps(row, default=datetime.isoformat))
    elif not rows:
        print(if_none, file=sys.stderr)
    else:
        columns = (Column(name.replace("_", " ").upper(), overflow="fold") for name in rows[0])
        table = Table(*columns, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*(Text(escape(_cell(name, value))) for name, value in row.items()))
        Console().print(table)


def _cell(name: str, value: object) -> str:
    if value is None:
        return "(all)" if name == "namespaces" else ""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return ", ".join(value) if isinstance(value, list | tuple) else str(value)
