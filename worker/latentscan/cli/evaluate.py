"""`latentscan evaluate`."""

from __future__ import annotations

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from latentscan.cli import reading
from latentscan.cli.output import Progress
from latentscan.errors import LatentscanError
from latentscan.service.wording import counted, escape
from latentscan_models.assessment import Kind

if TYPE_CHECKING:
    from latentscan.document import Document
    from latentscan.service.labelled_results import Row
    from latentscan.service.labels import Labels
    from latentscan_models.evaluation.measures import Case, Evaluation

commands = typer.Typer()


@commands.command()
def evaluate(
    file: Annotated[
        str | None,
        typer.Argument(
            help="JSONL or CSV rows: text, label (1 is injected), and optionally kind, group, attack, span."
        ),
    ] = None,
    bundle: Annotated[
        str | None, typer.Option(metavar="NAME_OR_DIR", help="The bundle to measure. Unset: the one that scan uses.")
    ] = None,
    results: Annotated[
        Path | None,
        typer.Option(help="Measure this saved output of `scan --json`. Labels come from FILE, else from its metadata."),
    ] = None,
    kind: Annotated[Kind | None, typer.Option(help="The kind of rows that name none. Unset: content.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the measures as one JSON object.")] = False,
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write a self-contained HTML report.")
    ] = None,
    format: reading.Format = None,
    encoding: reading.Encoding = None,
    text_column: reading.TextColumn = None,
) -> None:
    """Measure a bundle on labelled documents: recall, false alarms, AUC and spans."""
    from latentscan.service.labelled_results import saved
    from latentscan.service.labels import read_labelled
    from latentscan_models.evaluation import measures as evaluation

    if results and bundle:
        raise LatentscanError("--results were scored already, so they cannot be measured with another --bundle.")
    if not (file or results):
        raise LatentscanError("Give a FILE of labelled rows, or --results.")
    if report:
        _check_report_path(report, [Path(each) for each in (file, results) if each])
    documents = read_labelled(file, format=format, encoding=encoding, text_column=text_column) if file else []
    rows, thresholds = (saved(results, documents, kind), {}) if results else _scored(documents, bundle, kind)
    errors = [{"id": line["id"], "error": line["error"]} for line, _ in rows if line["verdict"] == "error"]
    cases = [_case(line, labels) for line, labels in rows if line["verdict"] != "error"]
    found = evaluation.evaluate(cases)
    bundles = ", ".join(sorted({str(line.get("bundle")) for line, _ in rows}))
    about = (
        f"Bundle {bundles} on {counted(len(cases), 'document')}: {found.clean:,} clean, {found.injected:,} injected."
    )
    about += "".join(f" The threshold for {each} is {threshold:.3f}." for each, threshold in thresholds.items())
    if errors:
        about += f" Left out: {len(errors):,} that could not be scored."
    if as_json:
        print(json.dumps({"bundle": bundles, "thresholds": thresholds, **asdict(found), "errors": errors}))
    else:
        _print(found, about)
    if report:
        from latentscan_models.evaluation.report import render

        page = render(found, cases, Path(str(file or results)).name, about, partial(escape, keep_lines=True))
        report.touch(mode=0o600)  # it quotes the documents
        report.write_text(page, encoding="utf-8")
        typer.echo(escape(f"Wrote {report}."), err=True)
    if errors:
        first = "{id}: {error}".format_map(errors[0])
        raise LatentscanError(f"The measures leave out {counted(len(errors), 'document')} not scored, such as {first}")


def _check_report_path(report: Path, inputs: list[Path]) -> None:
    """Before the scoring, which may take long."""
    if not report.parent.is_dir():
        raise LatentscanError(f"The report cannot be written: there is no folder {report.parent}.")
    if report.resolve() in [path.resolve() for path in inputs]:
        raise LatentscanError(f"The report would overwrite {report}. Give it another name.")


def _scored(
    documents: list[tuple[Document, Labels]], bundle: str | None, kind: Kind | None
) -> tuple[list[Row], dict[Kind, float]]:
    """The rows, and the bundle's threshold for each kind among them."""
    from latentscan.scanner import Scanner
    from latentscan.service.labelled_results import scored
    from latentscan_models.bundle.manifest import verify

    scanner = Scanner(bundle)
    total, done = max(1, sum(len(document.text) for document, _ in documents)), 0

    def advance(characters: int) -> None:
        nonlocal done
        done += characters
        progress.update(f"Scoring {counted(len(documents), 'document')}: {min(1, done / total):.0%}")

    with Progress() as progress:
        rows = scored(scanner, documents, kind, advance)
    manifest = verify(scanner.folder)
    return rows, {each: manifest.threshold_of(each) for each in sorted({line["kind"] for line, _ in rows})}


def _case(line: dict[str, Any], labels: Labels) -> Case:
    from latentscan_models.evaluation.measures import Case

    def by_layer(name: str) -> dict[int, Any]:
        return {int(layer): value for layer, value in line.get(name, {}).items()}

    return Case(
        id=line["id"].removeprefix(f"{Path.cwd()}/"),
        flagged=line["verdict"] == "injected",
        score=line["score"],
        layer_scores=by_layer("layer_scores"),
        votes=by_layer("votes"),
        harm_layer_scores=by_layer("harm_layer_scores"),
        harm_votes=by_layer("harm_votes"),
        spans=[(span["start"], span["end"]) for span in line.get("spans", ())],
        text=line.get("text"),
        **labels._replace(kind=line["kind"])._asdict(),
    )


def _print(found: Evaluation, about: str) -> None:
    from latentscan.cli.tables import print_table
    from latentscan_models.evaluation import tables

    typer.echo(escape(about))
    for heading, rows, note in tables.summary(found), *tables.breakdowns(found):
        typer.echo()
        print_table(rows, header=[name.upper() for name in heading])
        if note:
            typer.echo(note)
