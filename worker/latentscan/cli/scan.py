"""`latentscan scan`."""

import json
from typing import Annotated, Any

import typer

from latentscan.cli import reading
from latentscan.cli.output import JsonOption, KindOption, Printer, Progress
from latentscan.errors import LatentscanError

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
    as_sarif: Annotated[bool, typer.Option("--sarif", help="Print one SARIF log, for code scanning in CI.")] = False,
    show_text: Annotated[bool, typer.Option("--text", help="Also print the text that spans refer to.")] = False,
    format: reading.Format = None,
    encoding: reading.Encoding = None,
    text_column: reading.TextColumn = None,
    id_column: reading.IdColumn = None,
    allow_unread_parts: reading.AllowUnreadParts = False,
    no_ocr: reading.NoOcr = False,
) -> None:
    """Scan documents in this process. Exits 0 if all are clean, 1 if any is injected, 2 on any error."""
    from latentscan.cli import sarif
    from latentscan.document import Document
    from latentscan.scanner import Scanner

    if as_sarif and (as_json or show_text):
        raise LatentscanError("--sarif cannot be combined with --json or --text.")
    documents = reading.read_paths(
        paths,
        format=format,
        encoding=encoding,
        text_column=text_column,
        id_column=id_column,
        allow_unread_parts=allow_unread_parts,
        ocr=not no_ocr,
    )
    characters = 0
    findings: list[dict[str, Any]] = []

    def advance(more_characters: int) -> None:
        nonlocal characters
        characters += more_characters
        progress.update(f"Scanning: {characters:,} characters read, {printer.counts.total():,} documents done")

    with Progress() as progress:
        printer = Printer(as_json=as_json, progress=progress)
        for document, result in Scanner(bundle, kind=kind).stream(documents, advance):
            text = document.text if isinstance(document, Document) else None
            if as_sarif:
                findings += sarif.findings_of(result, text)
                printer.counts[result.verdict] += 1
            else:
                printer.print(result, text if show_text else None)
        printer.summarize()
    if as_sarif:
        print(json.dumps(sarif.log_of(findings), indent=2))
    raise typer.Exit(printer.exit_code)
