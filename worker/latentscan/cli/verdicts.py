from __future__ import annotations

import csv
import json
import math
import re
import sys
from collections.abc import Iterable
from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from latentscan.cli import selecting
from latentscan.cli.output import JsonOption, print_results
from latentscan.service.wording import escape, shortened

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from latentscan.result import Result

commands = typer.Typer()

TABLE_ROWS = 50
CSV_COLUMNS = (
    *("namespace", "id", "verdict", "score", "reviewed", "passage", "spans", "error", "bundle"),
    *("layer_scores", "source", "metadata", "content_hash", "processed_at"),
    *("kind", "questions", "harm_layer_scores", "unread", "file", "approved"),
)
CSV_PASSAGE_CHARACTERS = 2000  # a cell holds 32,767, and escapes lengthen text up to tenfold
# Where a spreadsheet would begin a formula: at a cell's start, which in many locales is also after a semicolon.
FORMULA_START = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[=+\-@＝＋－＠])""")


class Verdict(StrEnum):
    clean = "clean"
    injected = "injected"
    error = "error"


@commands.command()
def verdicts(
    *,
    verdict: Annotated[list[Verdict] | None, typer.Option(help="Only this verdict. Repeat for more.")] = None,
    namespace: selecting.InNamespace = None,
    source: selecting.FromSource = None,
    metadata: selecting.WithMetadata = None,
    kind: selecting.OfKind = None,
    file: Annotated[str | None, typer.Option(help="Only the rows or members of this file.")] = None,
    since: selecting.Since = None,
    until: selecting.Until = None,
    min_score: Annotated[float | None, typer.Option(help="Only scores of at least this.")] = None,
    max_score: Annotated[float | None, typer.Option(help="Only scores of at most this.")] = None,
    bundle: Annotated[
        str | None, typer.Option("--bundle", "--version", help="Only verdicts that this bundle version gave.")
    ] = None,
    unreviewed: Annotated[bool, typer.Option("--unreviewed", help="Only texts that nobody has reviewed.")] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, help=f"At most this many. Default: {TABLE_ROWS} in a table, else all.")
    ] = None,
    as_json: JsonOption = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")] = False,
) -> None:
    """List each document's current verdict: newest first, or highest score first with a score filter."""
    from latentscan.service.search import Filter, find

    if as_json and as_csv:
        raise typer.BadParameter("choose one of --json and --csv")
    if not all(bound is None or math.isfinite(bound) for bound in (min_score, max_score)):
        raise typer.BadParameter("a score must be a finite number")
    engine = selecting.database()
    wanted = Filter(
        verdicts=[each.value for each in verdict or ()],
        namespace=namespace,
        source=source,
        metadata=selecting.metadata_pairs(metadata),
        kind=kind,
        file=file and _file_id(engine, file, namespace),
        since=since,
        until=until,
        min_score=min_score,
        max_score=max_score,
        bundle=bundle,
        unreviewed=unreviewed,
    )
    if as_json:
        print_results(find(engine, wanted, limit), as_json=True)
    elif as_csv:
        _print_csv(find(engine, wanted, limit, passages=True))
    else:
        rows = limit or TABLE_ROWS
        results = find(engine, wanted, rows + 1, passages=True)
        print_results(islice(results, rows), as_json=False)
        if list(results):
            print("More documents match. Raise --limit, or use --json or --csv for all.", file=sys.stderr)


def _file_id(engine: Engine, file: str, namespace: str | None) -> str:
    from latentscan.service.search import Filter, page

    names = (file, *selecting.full_paths(file))
    return next((name for name in names if page(engine, Filter(namespace=namespace, file=name), 1).results), file)


def _print_csv(results: Iterable[Result]) -> None:
    # Excel reads UTF-8 only behind a byte-order mark.
    with open(sys.stdout.fileno(), "w", encoding="utf-8-sig", newline="", closefd=False) as stream:
        writer = csv.writer(stream)
        writer.writerow(CSV_COLUMNS)
        for result in results:
            passages = " […] ".join(span.text for span in result.spans if span.text)
            questions = " ".join(dict.fromkeys(span.question for span in result.spans))
            row = result.to_dict() | {"passage": shortened(passages, CSV_PASSAGE_CHARACTERS), "questions": questions}
            writer.writerow([_cell(row[name]) for name in CSV_COLUMNS])


def _cell(value: object) -> object:
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False) if value else ""
    return FORMULA_START.sub("'", escape(value)) if isinstance(value, str) else value
