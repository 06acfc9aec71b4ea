from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from latentscan.cli import selecting
from latentscan.cli.excerpts import PASSAGE_CHARACTERS, excerpt_of
from latentscan.cli.output import escape, highlight

if TYPE_CHECKING:
    from latentscan.result import Result
    from latentscan.store.history import Event, Record

commands = typer.Typer()

SHORT_HASH = 12


@commands.command()
def show(
    id: selecting.Id,
    namespace: selecting.Namespace = "default",
    hash_prefix: selecting.Hash = None,
    whole_text: Annotated[bool, typer.Option("--text", help="Print the whole text that the spans refer to.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show one document: its passages in context, per-layer scores and votes, and history."""
    from dataclasses import asdict

    from latentscan.store.history import record_of

    engine = selecting.database()
    record = record_of(engine, selecting.stored_id(engine, id, namespace), namespace, hash_prefix)
    if as_json:
        history = [asdict(event) | {"time": event.time.isoformat()} for event in record.history]
        text = {"text": record.text} if whole_text else {}
        print(json.dumps(record.result.to_dict() | {"latest": record.latest, "history": history} | text))
        return
    sections = (_facts(record), _text(record, whole_text), _layers(record.result), _history(record.history))
    typer.echo("\n\n".join(filter(None, map("\n".join, sections))))


def _facts(record: Record) -> Iterator[str]:
    result = record.result
    which = "the last text processed under this id" if record.latest else "since replaced by another text"
    facts = {
        "Document": result.id,
        "Namespace": result.namespace,
        "Verdict": result.verdict + " (by review)" * result.reviewed,
        "Error": result.error,
        "Score": None if result.score is None else f"{result.score:.3f}, by {result.bundle}",
        "Radius": None if result.radius is None else f"{result.radius:.3f}",
        "Source": result.source,
        "Metadata": json.dumps(result.metadata, ensure_ascii=False) if result.metadata else None,
        "Hash": f"{result.content_hash} ({which})",
    }
    return (f"{_heading(f'{name:<10}')} {escape(value)}" for name, value in facts.items() if value is not None)


def _text(record: Record, whole: bool) -> Iterator[str]:
    text, spans = record.text, record.result.spans
    if whole or not spans:
        yield _heading("Text")
        if text is not None:
            cut = not whole and len(text) > PASSAGE_CHARACTERS
            yield _quoted(highlight(text[:PASSAGE_CHARACTERS] + "…" if cut else text, spans))
    else:
        for excerpt in (excerpt_of(span, text) for span in spans):
            yield f"{_heading('Passage')}  {escape(excerpt.place)}"
            if excerpt.passage is not None:
                parts = (excerpt.before, excerpt.passage, excerpt.after)
                before, passage, after = (escape(part, keep_lines=True) for part in parts)
                yield _quoted(before + typer.style(f"⟦{passage}⟧", fg="red") + after)
    if text is None:
        yield "  No text is kept for this document."


def _layers(result: Result) -> Iterator[str]:
    if result.layer_scores:
        yield _heading("Layer      Score  Vote")
    for layer, score in result.layer_scores.items():
        yield f"{layer:>5}  {score:>9.3f}  {'injected' if result.votes.get(layer) else 'clean'}"


def _history(events: list[Event]) -> Iterator[str]:
    yield _heading("History (UTC)        Text          Event")
    for event in events:
        score = None if event.score is None else f"({event.score:.3f})"
        by = event.by and f"{'from' if event.kind == 'enqueued' else 'by'} {event.by}"
        what = " ".join(filter(None, (event.kind, event.verdict, score, by))) + (
            f": {event.note}" if event.note else ""
        )
        yield f"{event.time:%Y-%m-%d %H:%M:%S}  {event.content_hash[:SHORT_HASH]}  {escape(what)}"


def _heading(words: str) -> str:
    return typer.style(words, bold=True)


def _quoted(escaped: str) -> str:
    """Behind a bar, so that a document cannot forge a line of the output."""
    return "  │ " + escaped.replace("\n", "\n  │ ")
