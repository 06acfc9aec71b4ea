from typing import Annotated

import typer

from latentscan.cli import selecting
from latentscan.errors import LatentscanError

commands = typer.Typer()

IDS_NAMED = 10


@commands.command()
def retry(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Default: every failed document.")] = None,
    namespace: Annotated[
        str | None, typer.Option(help="Default: `default` with IDs, every namespace without.", show_default=False)
    ] = None,
) -> None:
    """Queue failed documents again. Each stays an error until its new verdict is stored."""
    from latentscan.client import Client
    from latentscan.service.retry import retry

    with Client() as client:
        retried = retry(selecting.database(), client, ids or (), namespace)
    print(f"Queued {retried.queued:,} again.")
    problems = []
    if retried.not_failed:
        problems.append(f"No failed document has this id {_some_of(retried.not_failed)}")
    if retried.without_text:
        advice = "Enqueue these from their source, as their text was unreadable or not kept"
        problems.append(f"{advice} {_some_of(retried.without_text)}")
    if problems:
        raise LatentscanError("\n".join(problems))


def _some_of(ids: list[str]) -> str:
    return f"({len(ids):,}): {', '.join(map(repr, ids[:IDS_NAMED]))}{', ...' if ids[IDS_NAMED:] else ''}"
