from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from latentscan.cli import selecting
from latentscan.cli.output import JsonOption
from latentscan.service.wording import escape

if TYPE_CHECKING:
    from latentscan.service.feed import Change

commands = typer.Typer()

HEADING = f"{'CHANGE':>16}  TIME (UTC)           VERDICT    CAUSE     DOCUMENT"


@commands.command()
def changes(
    *,
    after: Annotated[int, typer.Option(min=0, help="The number of the last change that you have handled.")] = 0,
    since: selecting.Since = None,
    namespace: selecting.InNamespace = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many. Default: all.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Keep printing changes as they happen.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List documents whose text or verdict changed, oldest first. Resume with --after and you miss none."""
    from latentscan.service import feed

    engine, namespaces = selecting.database(), None if namespace is None else [namespace]
    found: Iterator[Change]
    if follow:
        found = islice(feed.follow(engine, after, since=since, namespaces=namespaces, on_outage=_say_waiting), limit)
    else:
        found = feed.changes(engine, after, since=since, namespaces=namespaces, limit=limit)
    last = None
    try:
        for change in found:
            if last is None and not as_json:
                typer.secho(HEADING, bold=True)
            print(_json_line(change) if as_json else _row(change), flush=follow)
            last = change.change
    finally:  # also on Ctrl-C, which is how following ends
        if last is not None and not as_json:
            typer.echo(f"Continue with --after {last}.", err=True)
    if last is None and not as_json:
        typer.echo("No changes.", err=True)


def _json_line(change: Change) -> str:
    return json.dumps(change._asdict() | {"changed_at": change.changed_at.isoformat()})


def _row(change: Change) -> str:
    name = change.id if change.namespace == "default" else f"{change.id}  (namespace {change.namespace})"
    time = f"{change.changed_at:%Y-%m-%d %H:%M:%S}"
    return f"{change.change:>16}  {time}  {change.verdict:<9}  {change.cause:<8}  {escape(name)}"


def _say_waiting(error: Exception) -> None:
    typer.echo(f"{escape(str(error))} Waiting for it to come back.", err=True)
