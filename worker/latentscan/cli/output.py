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
from typing import TYPE_CHECKING, Annotated, Literal, Self

import typer

if TYPE_CHECKING:
    from latentscan.result import Result, Span

JsonOption = Annotated[bool, typer.Option("--json", help="Print a line of JSON for each document.")]
KindOption = Annotated[
    Literal["content", "instructions"] | None,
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
_STYLE = re.compile("\x1b\\[[0-9;]*m")
_TAG_CHARACTERS = re.compile("[\U000e0020-\U000e007e]+")


def escape(text: str, *, keep_lines: bool = False) -> str:
    """Untrusted text made safe for a terminal: control, invisible and direction characters appear as escapes."""
    if text.isprintable():
        return text
    text = _TAG_CHARACTERS.sub(lambda tags: f"<tags:{''.join(chr(ord(tag) & 0x7F) for tag in tags[0])}>", text)
    kept = "\n\t\xa0" if keep_lines else "\xa0"
    text = text.replace("\r\n", "\n")
    return "".join(each if each.isprintable() or each in kept else ascii(each)[1:-1] for each in text)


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
    """One line on standard error: rewritten in place on a terminal, and repeated seldom in a log."""

    def __init__(self) -> None:
        self._in_place = sys.stderr.isatty()
        self._interval_s = 0.2 if self._in_place else 15
        self._due = time.monotonic() + self._interval_s
        self._shown = False

    def update(self, message: str) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + self._interval_s
        self._shown = self._in_place
        sys.stdout.flush()
        line = f"\r\x1b[K{message[: shutil.get_terminal_size().columns - 1]}" if self._in_place else f"{message}\n"
        print(line, end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._shown:
            self._shown = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()


class Printer:
    """Prints each result as it comes, and keeps only the counts."""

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
        if self._progress and sys.stdout.isatty():
            self._progress.clear()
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
        notes = [f"namespace {result.namespace}"] * (result.namespace != "default") + ["reviewed"] * result.reviewed
        if result.source and not result.clean and not result.id.startswith(result.source):
            notes.append(f"in {result.source.removeprefix(self._here)}")
        name = result.id.removeprefix(self._here) + (f"  ({', '.join(notes)})" if notes else "")
        yield f"{verdict}{score:>8}  {escape(name)}"
        if result.error:
            yield self._detail(result.error)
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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe_span(span: Span) -> str:
    place = span.location or f"characters {span.start:,} to {span.end:,}"
    place += f" (disguise: {span.disguise})" if span.disguise else ""
    if not span.text:
        return place
    return f'{place}: "{span.text[:_PASSAGE_CHARACTERS].strip()}{"..." * (len(span.text) > _PASSAGE_CHARACTERS)}"'
