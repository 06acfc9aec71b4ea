"""The argument and options of every command that reads files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from latentscan.document import Document, Unreadable


def _option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False, rich_help_panel="Reading files")


Paths = Annotated[
    list[str], typer.Argument(help="Files, folders, s3:// prefixes, or - for standard input.", show_default=False)
]
Format = Annotated[
    str | None, _option("Read every file as this format, such as text, html, eml, jsonl or csv.", metavar="NAME")
]
Encoding = Annotated[str | None, _option("The encoding of text files, if detection gets it wrong.", metavar="NAME")]
TextColumn = Annotated[str | None, _option("Scan only this column or field of each row.", metavar="NAME")]
IdColumn = Annotated[str | None, _option("Take each row's id from this column or field.", metavar="NAME")]
AllowUnreadParts = Annotated[
    bool, _option("Give a verdict on the rest of a file with unsupported parts.", "--allow-unread-parts")
]
NoOcr = Annotated[bool, _option("Do not read pictures. One that could hold text is then an unread part.", "--no-ocr")]


def read_paths(paths: list[str], **options: Any) -> Iterator[Document | Unreadable]:
    from latentscan.readers import ReadOptions, read

    return read(paths, ReadOptions(**options))
