from collections.abc import Iterator
from typing import Annotated

import typer

from latentscan.errors import LatentscanError

commands = typer.Typer()


@commands.command()
def retry(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Default: every failed document.")] = None,
    namespace: Annotated[
        str | None, typer.Option(help="Default: `default` with IDs, every namespace without.", show_default=False)
    ] = None,
) -> None:
    """Queue failed documents again. Each stays an error until its new verdict is stored."""
    from latentscan.client import Client
    from latentscan.client.sending import Resent
    from latentscan.document import DEFAULT_NAMESPACE
    from latentscan.store.database import COMMAND_TIMEOUT_S, connect
    from latentscan.store.lookups import failed

    not_failed, without_text = dict.fromkeys(ids or ()), []

    def documents() -> Iterator[Resent]:
        within = namespace or (DEFAULT_NAMESPACE if ids else None)
        for failure in failed(connect(timeout_s=COMMAND_TIMEOUT_S), within, ids or ()):
            not_failed.pop(failure.id, None)
            if failure.text is None or failure.malformed:
                without_text.append(failure.id)
            else:
                names = ("text", "id", "namespace", "source", "metadata", "locations", "sequence")
                yield Resent(**{name: getattr(failure, name) for name in names})

    with Client() as client:
        print(f"Queued {len(client.enqueue_many(documents())):,} again.")
    problems = [
        f"{what} ({len(which):,}): {', '.join(map(repr, which[:10]))}{', ...' if which[10:] else ''}"
        for what, which in {
            "No failed document has this id": list(not_failed),
            "Enqueue these from their source, as their text was unreadable or not kept": without_text,
        }.items()
        if which
    ]
    if problems:
        raise LatentscanError("\n".join(problems))
