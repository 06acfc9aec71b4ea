"""`latentscan scan`."""

from typing import Annotated

import typer

from latentscan.cli import reading
from latentscan.cli.output import JsonOption, KindOption, Printer, Progress

commands = typer.Typer()


@commands.command()
def scan(
    paths: reading.Paths,
    bundle: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_DIR",
            help="default, paper, accurate or a folder. Unset: the active version in LATENTSCAN_BUNDLES_URL, "
            "or default where there is no registry.",
        ),
    ] = None,
    kind: KindOption = None,
    as_json: JsonOption = False,
    show_text: Annotated[bool, typer.Option("--text", help="Also print the text that spans refer to.")] = False,
    format: reading.Format = None,
    encoding: reading.Encoding = None,
    text_column: reading.TextColumn = None,
    id_column: reading.IdColumn = None,
    allow_unread_parts: reading.AllowUnreadParts = False,
) -> None:
    """Scan documents in this process. Exits 0 if all are clean, 1 if any is injected, 2 on any error."""
    from latentscan.document import Document
    from latentscan.scanner import Scanner

    documents = reading.read_paths(
        paths,
        format=format,
        encoding=encoding,
        text_column=text_column,
        id_column=id_column,
        allow_unread_parts=allow_unread_parts,
    )
    characters = 0

    def advance(more_characters: int) -> None:
        nonlocal characters
        characters += more_characters
        progress.update(f"Scanning: {characters:,} characters read, {printer.counts.total():,} documents done")

    with Progress() as progress:
        printer = Printer(as_json=as_json, progress=progress)
        for document, result in Scanner(bundle, kind=kind).stream(documents, advance):
            printer.print(result, document.text if show_text and isinstance(document, Document) else None)
        printer.summarize()
    raise typer.Exit(printer.exit_code)
