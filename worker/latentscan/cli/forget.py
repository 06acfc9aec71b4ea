import os
from typing import Annotated

import typer

from latentscan.cli import selecting
from latentscan.service.wording import escape

commands = typer.Typer()


@commands.command()
def forget(
    ids: Annotated[
        list[str], typer.Argument(metavar="ID...", help="The documents or files to remove.", show_default=False)
    ],
    namespace: selecting.Namespace = "default",
    actor: selecting.Actor = None,
) -> None:
    """Remove documents, with the texts, verdicts and reviews that no other document uses.

    A file goes with all its rows, and a document with its redacted copies.
    Entries that are still queued are dropped too, which needs Redis.
    """
    from latentscan.document import Envelope
    from latentscan.queue import Queue
    from latentscan.service import removal
    from latentscan.settings import Settings

    names = [Envelope(id=id, namespace=namespace).id for id in ids]  # refuse a bad one before any is removed
    engine, queue, actor = selecting.database(), Queue(Settings()), actor or selecting.login_name()
    for name in names:
        stored = selecting.stored_id(engine, name, namespace)
        removed = removal.forget(engine, queue, stored, namespace, actor=actor)
        if not removed and os.path.isfile(name):  # noqa: PTH113  # it would be queued under its full path
            for path in selecting.full_paths(name):
                removal.forget(engine, queue, path, namespace, actor=actor)
        if removed > 1:
            print(escape(f"Forgot {name}: {removed:,} documents."))
        elif removed:
            print(escape(f"Forgot {name}."))
        else:
            print(escape(f"{name} is not stored in namespace {namespace}. If it is queued, it will be dropped."))
