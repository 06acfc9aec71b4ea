from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from latentscan.cli import selecting
from latentscan.cli.output import JsonOption
from latentscan.service.errors import InvalidRequest
from latentscan.service.wording import SHORT_HASH, counted, escape

if TYPE_CHECKING:
    from latentscan.service.review import Target

commands = typer.Typer()

Choice = Annotated[Literal["clean", "injected", "undo"], typer.Argument(help="`undo` gives the say back to the model.")]


@commands.command()
def review(
    id: selecting.Id,
    decision: Choice,
    namespace: selecting.Namespace = "default",
    hash_prefix: Annotated[
        str | None,
        typer.Option(
            "--hash", help="The start of the hash that `show` printed. Needed if the id has had several texts."
        ),
    ] = None,
    note: selecting.Note = None,
    actor: selecting.Actor = None,
) -> None:
    """Record your decision. It overrides the model for that exact text in that namespace, whatever is rescanned."""
    from latentscan.service.review import Target, decide

    engine = selecting.database()
    target = Target(namespace, selecting.stored_id(engine, id, namespace), hash_prefix)
    verdict = None if decision == "undo" else decision
    [content_hash] = decide(engine, [target], verdict, actor=actor or selecting.login_name(), note=note)
    outcome = f"is now {verdict}" if verdict else "has no review now"
    print(escape(f"Text {content_hash[:SHORT_HASH]} of {id} {outcome} in namespace {namespace}."))


@commands.command()
def review_many(
    decision: Choice,
    lines: Annotated[
        typer.FileBinaryRead,
        typer.Argument(metavar="FILE", help="Lines that `verdicts --json` printed, or - for standard input."),
    ],
    note: selecting.Note = None,
    actor: selecting.Actor = None,
) -> None:
    """Record one decision about many documents: all of them or none. It covers the texts that the lines name."""
    from latentscan.service.review import MAX_TARGETS, decide

    targets = list(islice(_targets(lines), MAX_TARGETS + 1))
    verdict = None if decision == "undo" else decision
    decide(selecting.database(), targets, verdict, actor=actor or selecting.login_name(), note=note)
    documents = counted(len(targets), "document")
    print(f"Marked {documents} as {verdict}." if verdict else f"Withdrew the reviews of {documents}.")


@commands.command(name="reviews")
def export(namespace: selecting.InNamespace = None) -> None:
    """Print reviewed texts as JSON lines for `calibrate`: `text`, and `label` 1 for injected or 0 for clean."""
    from latentscan.service.review import reviewed_texts

    not_kept = 0
    for each in reviewed_texts(selecting.database(), namespace):
        if each.text is None:
            not_kept += 1
        else:
            id, label = f"{each.namespace}/{each.content_hash}", int(each.verdict == "injected")
            print(json.dumps({"id": id, "text": each.text, "label": label, "kind": each.kind, "reviewed": True}))
    if not_kept:
        print(f"Left out {counted(not_kept, 'review')} whose text is not kept.", file=sys.stderr)


@commands.command()
def audit(
    namespace: selecting.InNamespace = None,
    until: selecting.Until = None,
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = 100,
    as_json: JsonOption = False,
) -> None:
    """List who reviewed, approved, forgot or changed a policy, newest first."""
    from latentscan.store.audit import decisions

    found = decisions(selecting.database(), None if namespace is None else [namespace], before=until, limit=limit)
    for each in found:
        if as_json:
            print(json.dumps(each._asdict() | {"decided_at": each.decided_at.isoformat()}))
        else:
            what = " ".join(filter(None, (each.action, each.subject, each.detail, f"in {each.namespace}")))
            note = f": {each.note}" if each.note else ""
            print(escape(f"{each.decided_at:%Y-%m-%d %H:%M:%S}  {each.decided_by}  {what}{note}"))
    if not found and not as_json:
        print("No decisions.", file=sys.stderr)


def _targets(lines: Iterable[bytes]) -> Iterator[Target]:
    from latentscan.result import Result
    from latentscan.service.review import target_of

    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            target = target_of(Result.from_dict(json.loads(line)))
        except (ValueError, KeyError, TypeError, AttributeError):
            target = None
        if target is None or not all(isinstance(value, str) for value in target):
            raise InvalidRequest(f"Line {number:,} is not one that `verdicts --json` prints.")
        yield target
