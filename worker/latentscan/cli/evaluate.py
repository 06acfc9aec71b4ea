"""`latentscan evaluate`."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from latentscan.cli import reading
from latentscan.cli.output import Progress, counted, escape
from latentscan.cli.rollout_output import print_rows
from latentscan.errors import LatentscanError

if TYPE_CHECKING:
    from latentscan.cli.labelled import Labels
    from latentscan.document import Document
    from latentscan_models.evaluation.measures import Case, Evaluation

    # A line of `scan --json` with its `text` where that is known, and the labels of its document.
    Row = tuple[dict[str, Any], Labels]

commands = typer.Typer()


@commands.command()
def evaluate(
    file: Annotated[
        str | None,
        typer.Argument(help="JSONL or CSV rows: text, label (1 is injected), and optionally group, attack, span."),
    ] = None,
    bundle: Annotated[
        str | None, typer.Option(metavar="NAME_OR_DIR", help="The bundle to measure. Unset: the one that scan uses.")
    ] = None,
    results: Annotated[
        Path | None,
        typer.Option(help="Measure this saved output of `scan --json`. Labels come from FILE, else from its metadata."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the measures as one JSON object.")] = False,
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write a self-contained HTML report.")
    ] = None,
    format: reading.Format = None,
    encoding: reading.Encoding = None,
    text_column: reading.TextColumn = None,
) -> None:
    """Measure a bundle on labelled documents: recall, false alarms, AUC and spans."""
    from latentscan.cli.labelled import read_labelled
    from latentscan_models.evaluation import measures as evaluation

    if results and bundle:
        raise LatentscanError("--results were scored already, so they cannot be measured with another --bundle.")
    if not (file or results):
        raise LatentscanError("Give a FILE of labelled rows, or --results.")
    if report:
        _check_report_path(report, [Path(each) for each in (file, results) if each])
    documents = read_labelled(file, format=format, encoding=encoding, text_column=text_column) if file else []
    rows = _saved(results, documents) if results else _scored(documents, bundle)
    errors = [{"id": line["id"], "error": line["error"]} for line, _ in rows if line["verdict"] == "error"]
    cases = [_case(line, labels) for line, labels in rows if line["verdict"] != "error"]
    found = evaluation.evaluate(cases)
    bundles = ", ".join(sorted({str(line.get("bundle")) for line, _ in rows}))
    about = (
        f"Bundle {bundles} on {counted(len(cases), 'document')}: {found.clean:,} clean, {found.injected:,} injected."
    )
    about += f" Left out: {len(errors):,} that could not be scored." * bool(errors)
    if as_json:
        print(json.dumps({"bundle": bundles, **asdict(found), "errors": errors}))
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


def _scored(documents: list[tuple[Document, Labels]], bundle: str | None) -> list[Row]:
    from latentscan.scanner import Scanner

    total, done = max(1, sum(len(document.text) for document, _ in documents)), 0

    def advance(characters: int) -> None:
        nonlocal done
        done += characters
        progress.update(f"Scoring {counted(len(documents), 'document')}: {min(1, done / total):.0%}")

    with Progress() as progress:
        scanned = Scanner(bundle).stream((document for document, _ in documents), advance)
        return [
            (result.to_dict() | {"text": document.text}, labels)
            for (document, labels), (_, result) in zip(documents, scanned, strict=True)
        ]


def _saved(results: Path, documents: list[tuple[Document, Labels]]) -> list[Row]:
    from latentscan.cli.labelled import labels_of

    lines = list(_lines(results))
    if not lines:
        raise LatentscanError(f"{results} holds no results.")
    if not documents:
        return [(line, labels_of(line["id"], line.get("metadata") or {}, line.get("text"))) for line in lines]
    # By content, since default ids hold the path that was scanned, and a text may have changed under its id.
    by_hash = {line.get("content_hash"): line for line in lines}
    rows = []
    for document, labels in documents:
        if (line := by_hash.get(document.content_hash)) is None:
            advice = "Scan the file again, a CSV with --text-column."
            raise LatentscanError(f"{results} has no result for the text of {document.id}. {advice}")
        rows.append((line | {"id": document.id, "text": document.text}, labels))
    return rows


def _lines(results: Path) -> Iterator[dict[str, Any]]:
    from latentscan.readers.decoding import lines_of

    with results.open("rb") as stream:
        for number, text in enumerate(lines_of(stream, None), 1):
            if text.strip():
                try:
                    yield _checked(json.loads(text))
                except ValueError:
                    raise LatentscanError(f"Line {number} of {results} is not output of `scan --json`.") from None


def _checked(line: Any) -> dict[str, Any]:
    match line:
        case {"id": str(), "verdict": "error", "error": str()}:
            return dict(line)
        case {"id": str(), "verdict": "clean" | "injected", "score": int(score) | float(score)} if math.isfinite(score):
            return dict(line)
    raise ValueError


def _case(line: dict[str, Any], labels: Labels) -> Case:
    from latentscan_models.evaluation.measures import Case

    return Case(
        id=line["id"].removeprefix(f"{Path.cwd()}/"),
        flagged=line["verdict"] == "injected",
        score=line["score"],
        layer_scores={int(layer): score for layer, score in line.get("layer_scores", {}).items()},
        votes={int(layer): vote for layer, vote in line.get("votes", {}).items()},
        spans=[(span["start"], span["end"]) for span in line.get("spans", ())],
        text=line.get("text"),
        **labels._asdict(),
    )


def _print(found: Evaluation, about: str) -> None:
    from latentscan_models.evaluation import tables as evaluation_tables

    typer.echo(escape(about))
    for table in evaluation_tables.summary(found), *evaluation_tables.breakdowns(found):
        typer.echo()
        print_rows([dict(zip(table.heading, row, strict=True)) for row in table.rows], False, "Nothing to measure.")
        if table.note:
            typer.echo(table.note)
