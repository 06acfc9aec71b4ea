from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from latentscan.cli import selecting
from latentscan.cli.output import highlight
from latentscan.service.excerpts import PASSAGE_CHARACTERS, layers_of, passages_of
from latentscan.service.wording import SHORT_HASH, escape, shortened

if TYPE_CHECKING:
    from latentscan.result import Result
    from latentscan.store.history import HistoryEntry, Record

commands = typer.Typer()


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

    from latentscan.service import search

    engine = selecting.database()
    record = search.record(engine, selecting.stored_id(engine, id, namespace), namespace, hash_prefix, visible=None)
    if as_json:
        history = [asdict(event) | {"time": event.time.isoformat()} for event in record.history]
        text = {"text": record.text} if whole_text else {}
        more = {"latest": record.latest, "history": history, "passages": [asdict(each) for each in record.passages]}
        print(json.dumps(record.result.to_dict() | more | text))
        return
    sections = (_facts(record), _text(record, whole_text), _layers(record.result), _history(record.history))
    typer.echo("\n\n".join(filter(None, map("\n".join, sections))))


def _facts(record: Record) -> Iterator[str]:
    result = record.result
    which = "the last text processed under this id" if record.latest else "since replaced by another text"
    why = " (by review)" if result.reviewed else " (its passages are approved)" if result.approved else ""
    facts = {
        "Document": result.id,
        "Namespace": result.namespace,
        "Kind": result.kind,
        "Verdict": result.verdict + why,
        "Error": result.error,
        "Not read": "; ".join(result.unread) or None,
        "Score": None if result.score is None else f"{result.score:.3f}, by {result.bundle}",
        "Radius": None if result.radius is None else f"{result.radius:.3f}",
        "File": None if result.file == result.id else result.file,
        "Source": result.source,
        "Metadata": json.dumps(result.metadata, ensure_ascii=False) if result.metadata else None,
        "Hash": f"{result.content_hash} ({which})",
    }
    return (f"{_heading(f'{name:<10}')} {escape(value)}" for name, value in facts.items() if value is not None)


def _text(record: Record, whole: bool) -> Iterator[str]:
    text, passages = record.text, passages_of(record)
    if whole or not passages:
        yield _heading("Text")
        if text is not None:
            yield _quoted(highlight(text if whole else shortened(text, PASSAGE_CHARACTERS), record.result.spans))
    else:
        for each in passages:
            excerpt = each.excerpt
            name = each.hash and each.hash[:SHORT_HASH]
            if name and each.approved:
                name += " (approved)"
            yield f"{_heading('Passage')}  {' · '.join(filter(None, (name, excerpt.reason, escape(excerpt.place))))}"
            if excerpt.passage is not None:
                parts = (excerpt.before, excerpt.passage, excerpt.after)
                before, passage, after = (escape(part, keep_lines=True) for part in parts)
                yield _quoted(before + typer.style(f"⟦{passage}⟧", fg="green" if each.approved else "red") + after)
    if text is None:
        yield "  No text is kept for this document."


def _layers(result: Result) -> Iterator[str]:
    for question, layers in layers_of(result).items():
        yield _heading(f"Layer      Score  Vote on: {question}")
        for layer in layers:
            yield f"{layer.number:>5}  {layer.score:>9.3f}  {'injected' if layer.flags else 'clean'}"


def _history(events: list[HistoryEntry]) -> Iterator[str]:
    yield _heading("History (UTC)        Text          Event")
    for event in events:
        score = None if event.score is None else f"({event.score:.3f})"
        by = event.by and f"{'from' if event.kind == 'enqueued' else 'by'} {event.by}"
        what = " ".join(filter(None, (event.kind, event.verdict, score, by)))
        if event.note:
            what += f": {event.note}"
        yield f"{event.time:%Y-%m-%d %H:%M:%S}  {event.content_hash[:SHORT_HASH]}  {escape(what)}"


def _heading(words: str) -> str:
    return typer.style(words, bold=True)


def _quoted(escaped: str) -> str:
    """Behind a bar, so that a document cannot forge a line of the output."""
    return "  │ " + escaped.replace("\n", "\n  │ ")
