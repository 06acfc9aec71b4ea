import getpass
import json
import sys
from typing import Annotated, Literal

import typer

from latentscan.cli import selecting
from latentscan.cli.output import counted, escape

commands = typer.Typer()


@commands.command()
def review(
    id: selecting.Id,
    decision: Annotated[
        Literal["clean", "injected", "undo"], typer.Argument(help="`undo` gives the say back to the model.")
    ],
    namespace: selecting.Namespace = "default",
    hash_prefix: selecting.Hash = None,
    note: Annotated[str | None, typer.Option(help="Why; `show` prints it.")] = None,
    reviewer: Annotated[str | None, typer.Option(help="Who decided. Default: your login name.")] = None,
) -> None:
    """Record your decision. It overrides the model for that exact text in that namespace, whatever is rescanned."""
    from latentscan.store import reviews

    engine = selecting.database()
    content_hash = reviews.review(
        engine,
        selecting.stored_id(engine, id, namespace),
        None if decision == "undo" else decision,
        reviewer=reviewer or _login_name(),
        namespace=namespace,
        hash_prefix=hash_prefix,
        note=note,
    )
    outcome = "has no review now" if decision == "undo" else f"is now {decision}"
    print(escape(f"Text {content_hash[:12]} of {id} {outcome} in namespace {namespace}."))


@commands.command(name="reviews")
def export(namespace: selecting.InNamespace = None) -> None:
    """Print reviewed texts as JSON lines for `calibrate`: `text`, and `label` 1 for injected or 0 for clean."""
    from latentscan.store.reviews import reviewed_texts

    not_kept = 0
    for each in reviewed_texts(selecting.database(), namespace):
        if each.text is None:
            not_kept += 1
        else:
            id = f"{each.namespace}/{each.content_hash}"
            print(json.dumps({"id": id, "text": each.text, "label": int(each.verdict == "injected")}))
    if not_kept:
        print(f"Left out {counted(not_kept, 'review')} whose text is not kept.", file=sys.stderr)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        raise typer.BadParameter("is needed, as you have no login name", param_hint="--reviewer") from None
