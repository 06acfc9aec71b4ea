import json
from typing import Annotated

import typer

from latentscan.cli import selecting
from latentscan.cli.output import JsonOption, escape

commands = typer.Typer()


@commands.command()
def changes(
    after: Annotated[int, typer.Option(min=0, help="The number of the last change that you have handled.")] = 0,
    since: selecting.Since = None,
    namespace: selecting.InNamespace = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many. Default: all.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List documents whose text or verdict changed, oldest first. Resume with --after and you miss none."""
    from latentscan.store import feed

    count = 0
    for each in feed.changes(selecting.database(), after, since=since, namespace=namespace, limit=limit):
        if as_json:
            print(json.dumps(each._asdict() | {"changed_at": each.changed_at.isoformat()}))
            continue
        if not count:
            typer.secho("    CHANGE  TIME (UTC)           VERDICT    CAUSE    DOCUMENT", bold=True)
        name = each.id + f"  (namespace {each.namespace})" * (each.namespace != "default")
        time = f"{each.changed_at:%Y-%m-%d %H:%M:%S}"
        typer.echo(f"{each.change:>10}  {time}  {each.verdict:<9}  {each.cause:<7}  {escape(name)}")
        count, after = count + 1, each.change
    if not as_json:
        typer.echo(f"Continue with --after {after}." if count else "No changes.", err=True)
