from typing import Annotated

import typer

from latentscan.cli import selecting
from latentscan.cli.output import escape

commands = typer.Typer()


@commands.command()
def forget(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The documents to remove.", show_default=False)],
    namespace: selecting.Namespace = "default",
) -> None:
    """Remove documents, their failures, and the texts, verdicts and reviews that no other document uses.

    Entries that are still queued are dropped too, which needs Redis.
    """
    from latentscan.document import Label
    from latentscan.queue import Queue
    from latentscan.settings import Settings
    from latentscan.store import retention

    labels = [Label(id=id, namespace=namespace) for id in ids]
    engine, queued_up_to = selecting.database(), Queue(Settings()).next_sequence()
    for label in labels:
        if retention.forget(engine, selecting.stored_id(engine, label.id, namespace), namespace, queued_up_to):
            print(escape(f"Forgot {label.id}."))
        else:
            print(escape(f"{label.id} is not stored in namespace {namespace}. If it is queued, it will be dropped."))
