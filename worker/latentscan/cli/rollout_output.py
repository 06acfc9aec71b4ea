"""How `bundle`, `rescan` and `status` print. Ids, passages and causes are untrusted, so every cell is escaped."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

import typer

from latentscan.cli.output import Progress, counted, describe_span, escape

if TYPE_CHECKING:
    from latentscan.monitoring.drift import Drift
    from latentscan.monitoring.status import Status
    from latentscan.store.comparison import Comparison, Flip

PASSAGES_SHOWN = 3


def print_rows(rows: Sequence[Mapping[str, object]], as_json: bool, if_none: str) -> None:
    if as_json:
        for row in rows:
            typer.echo(json.dumps(row, default=datetime.isoformat))
    elif rows:
        _table([[name.upper().replace("_", " ") for name in rows[0]], *(row.values() for row in rows)])
    else:
        typer.echo(if_none, err=True)


def print_examples(heading: str, total: int, rows: Sequence[Iterable[object]]) -> None:
    if total:
        _line(f"{heading}: {total:,}")
        _table(rows, indent="  ")
        _and_more(total - len(rows))


@contextmanager
def scoring_progress(characters: int) -> Iterator[Callable[[int], None]]:
    done = 0

    def advance(more: int) -> None:
        nonlocal done
        done += more
        progress.update(f"Scoring the sample: {done / max(characters, 1):.0%}")

    with Progress() as progress:
        yield advance


def print_comparison(found: Comparison) -> None:
    origin = "a sample scored now" if found.sampled else f"the stored results of {found.version}"
    _line(f"Compared {counted(found.compared, 'document')}, from {origin}.")
    _table(
        [
            [f"Flagged now ({', '.join(sorted(found.against))})", _percent(found.flag_rate)],
            [f"Flagged by {found.version}", _percent(found.candidate_flag_rate)],
            ["Agreement", _percent(found.agreement)],
        ]
    )
    _print_flips("Would turn injected", found.newly_flagged, found.flips_to_injected)
    _print_flips("Would turn clean", found.newly_clean, found.flips_to_clean)


def print_status(status: Status) -> None:
    rows = [["Bundle", (status.active or "none") + (f", shadow {status.shadow}" if status.shadow else "")]]
    if backlog := status.backlog:
        age = f", {backlog.bytes / 1e6:,.1f} MB, the oldest {backlog.oldest_seconds or 0:,.0f} s old"
        rows.append(["Backlog", counted(backlog.documents, "document") + age * bool(backlog.documents)])
        rows.append(["Throughput", f"{status.documents_per_second:,.1f} documents/s over the last minute"])
    if failures := status.failures:
        rows.append(["Failures", counted(failures.documents, "document")])
        rows += [["", f"{documents:,}: {cause[:200]}"] for cause, documents in failures.commonest.items()]
    for rescan in status.rescans:
        if rescan.waiting or rescan.failed:
            rows.append(["Rescan", f"{rescan.version}: {rescan.waiting:,} texts waiting, {rescan.failed:,} failed"])
    _table(rows)
    if status.workers:
        _line("")
        workers = [
            [
                worker.name,
                worker.device,
                worker.bundle_in_words,
                worker.shadow and f"{worker.shadow} ({worker.shadow_share:.0%})",
                f"{worker.documents_per_second:,.1f}",
                worker.metrics_url,
            ]
            for worker in status.workers
        ]
        _table([["WORKER", "DEVICE", "BUNDLE", "SHADOW", "DOCUMENTS/S", "METRICS"], *workers])
    if status.recent:
        _print_drift(status.recent)
    if status.problems:
        _line("")
        _line("PROBLEMS")
        for problem in status.problems:
            _line(f"- {problem}")


def _print_drift(recent: Drift) -> None:
    _line("")
    rows: list[list[object]] = [
        [f"LAST {counted(recent.documents, 'document').upper()}", "NOW", "CALIBRATED"],
        ["Flag rate", _percent(recent.flag_rate), _percent(recent.false_alarm_rate)],
    ]
    for each in recent.scores:
        calibrated = None if each.calibrated is None else f"{each.calibrated:.2f}"
        rows.append([f"Score, {100 * each.quantile:g}th percentile", f"{each.recent:.2f}", calibrated])
    _table(rows)


def _print_flips(heading: str, total: int, flips: Sequence[Flip]) -> None:
    _line("")
    _line(f"{heading}: {total:,}")
    for flip in flips:
        notes = [f"namespace {flip.namespace}"] * (flip.namespace != "default")
        notes += [f"stays {flip.review} by review"] * bool(flip.review)
        name = flip.id + (f"  ({', '.join(notes)})" if notes else "")
        _line(f"  {flip.score:.2f} -> {flip.candidate_score:.2f}  {name}")
        for span in flip.spans[:PASSAGES_SHOWN]:
            _line(f"      {' '.join(describe_span(span).split())}")
    _and_more(total - len(flips))


def _and_more(count: int) -> None:
    if count > 0:
        _line(f"  and {count:,} more")


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.2%}"


def _table(rows: Iterable[Iterable[object]], indent: str = "") -> None:
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        _line(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
    return "-" if value is None else escape(str(value))


def _line(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(escape(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
