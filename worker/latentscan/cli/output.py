"""How commands print results: a table or JSON lines on standard output, progress and a summary on standard error."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Self

import typer

from latentscan.service.wording import counted, escape
from latentscan_models.assessment import Kind

if TYPE_CHECKING:
    from rich.live import Live

    from latentscan.result import Result, Span

JsonOption = Annotated[bool, typer.Option("--json", help="Print a line of JSON for each document.")]
KindOption = Annotated[
    Kind | None,
    typer.Option(
        help="Use instructions for text that is meant for a model, such as skills and rules files. "
        "Unset: content, or the default of the namespace's policy.",
        show_default=False,
    ),
]

_COLOURS = {"clean": "green", "injected": "red", "error": "yellow"}
_INDENT = " " * 19  # under the DOCUMENT heading
_PASSAGE_CHARACTERS = 300
_PASSAGES_SHOWN = 5
_PARTS_SHOWN = 20
_STYLE = re.compile("\x1b\\[[0-9;]*m")


def highlight(text: str, spans: Iterable[Span]) -> str:
    """The whole text, escaped, with each span between ⟦ and ⟧, and in colour on a terminal."""
    pieces, position = [], 0
    for span in sorted(spans, key=lambda span: span.start):
        if span.end > position:
            start = max(span.start, position)
            passage = typer.style(f"⟦{escape(text[start : span.end], keep_lines=True)}⟧", fg="red")
            pieces += [escape(text[position:start], keep_lines=True), passage]
            position = span.end
    return "".join(pieces) + escape(text[position:], keep_lines=True)


class Progress:
    """One line on standard error: live on a terminal, and repeated seldom in a log."""

    def __init__(self) -> None:
        self._live: Live | None = None
        self._interval_seconds = 0.2 if sys.stderr.isatty() else 15
        self._due = time.monotonic() + self._interval_seconds

    def update(self, message: str) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + self._interval_seconds
        if not sys.stderr.isatty():
            sys.stdout.flush()
            print(message, file=sys.stderr, flush=True)
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if self._live is None:
            # On a terminal, what is printed goes above the line. Output to a file or a pipe must stay there.
            console = Console(stderr=True, soft_wrap=True)
            self._live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty())
            self._live.start()
        self._live.update(Text(message, no_wrap=True, overflow="ellipsis"), refresh=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()


class Printer:
    """Prints each result as it comes, and keeps only the counts. A row of rich's Table costs 50 times as much."""

    def __init__(self, *, as_json: bool, progress: Progress | None = None) -> None:
        self.counts: Counter[str] = Counter()
        self._as_json = as_json
        self._progress = progress
        self._here = os.getcwd().rstrip("/") + "/"  # noqa: PTH109
        self._width = max(shutil.get_terminal_size().columns, 60)
        self._styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        self._encoding = sys.stdout.encoding or "utf-8"

    @property
    def exit_code(self) -> int:
        return 2 if self.counts["error"] else 1 if self.counts["injected"] else 0

    def print(self, result: Result, text: str | None = None) -> None:
        """With `text`, the document's whole text is printed too."""
        if self._as_json:
            print(json.dumps(result.to_dict() | ({} if text is None else {"text": text})))
        else:
            heading = [] if self.counts else [typer.style("VERDICT     SCORE  DOCUMENT", bold=True)]
            lines = "\n".join([*heading, *self._lines(result, text)])
            lines = lines if self._styled else _STYLE.sub("", lines)
            print(lines.encode(self._encoding, "backslashreplace").decode(self._encoding))
        self.counts[result.verdict] += 1

    def summarize(self) -> None:
        if self._progress:
            self._progress.clear()
        if not self._as_json:
            sys.stdout.flush()
            clean, injected, errors = (self.counts[verdict] for verdict in _COLOURS)
            documents = counted(self.counts.total(), "document")
            print(f"{documents}: {clean:,} clean, {injected:,} injected, {counted(errors, 'error')}.", file=sys.stderr)

    def _lines(self, result: Result, text: str | None) -> Iterable[str]:
        verdict = typer.style(f"{result.verdict:<9}", fg=_COLOURS[result.verdict])
        score = "" if result.score is None else f"{result.score:.2f}"
        notes = [] if result.namespace == "default" else [f"namespace {result.namespace}"]
        if result.kind != "content":
            notes.append(result.kind)
        if result.reviewed or result.approved:
            notes.append("reviewed" if result.reviewed else "passages approved")
        if result.source and not result.clean and not result.id.startswith(result.source):
            notes.append(f"in {result.source.removeprefix(self._here)}")
        name = result.id.removeprefix(self._here) + (f"  ({', '.join(notes)})" if notes else "")
        yield f"{verdict}{score:>8}  {escape(name)}"
        if result.error:
            yield self._detail(result.error)
        for part in result.unread[:_PARTS_SHOWN]:
            if part not in (result.error or ""):
                yield self._detail(f"not read: {part}")
        if len(result.unread) > _PARTS_SHOWN:
            yield self._detail(f"and {counted(len(result.unread) - _PARTS_SHOWN, 'more part')} not read")
        if result.verdict == "injected":
            yield from (self._detail(describe_span(span)) for span in result.spans[:_PASSAGES_SHOWN])
            if len(result.spans) > _PASSAGES_SHOWN:
                yield self._detail(f"and {counted(len(result.spans) - _PASSAGES_SHOWN, 'more passage')}")
        if text is not None:  # behind a bar, so that a document cannot forge a row of the table
            yield from (f"  │ {line}" for line in highlight(text, result.spans).split("\n"))

    def _detail(self, text: str) -> str:
        line = escape(" ".join(text.split()))
        return textwrap.fill(
            line, self._width, initial_indent=_INDENT, subsequent_indent=_INDENT, break_on_hyphens=False
        )


def print_results(results: Iterable[Result], *, as_json: bool, total: int | None = None) -> int:
    """Print them all, with progress if `total` is given. Returns 2 on any error, else 1 if any is injected, else 0."""
    with Progress() as progress:
        printer = Printer(as_json=as_json, progress=progress)
        for done, result in enumerate(results, 1):
            printer.print(result)
            if total is not None:
                progress.update(f"Scanned {done:,} of {total:,} documents")
        printer.summarize()
    return printer.exit_code


def describe_span(span: Span) -> str:
    place = span.location or f"characters {span.start:,} to {span.end:,}"
    if span.question == "harmful":
        place += " (harmful)"
    if span.disguise:
        place += f" (disguise: {span.disguise})"
    if not span.text:
        return place
    more = "..." if len(span.text) > _PASSAGE_CHARACTERS else ""
    return f'{place}: "{span.text[:_PASSAGE_CHARACTERS].strip()}{more}"'
