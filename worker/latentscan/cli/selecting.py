"""How the commands that read the database are told which documents are meant."""

from __future__ import annotations

import getpass
import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from latentscan.service import filters
from latentscan.service.errors import InvalidRequest
from latentscan_models.assessment import Kind

if TYPE_CHECKING:
    from sqlalchemy import Engine


def _moment(written: str) -> datetime:
    try:
        return filters.moment(written)
    except InvalidRequest as error:
        raise typer.BadParameter(str(error)) from None


Id = Annotated[str, typer.Argument(help="The document's id, as `verdicts` prints it.", show_default=False)]
Namespace = Annotated[str, typer.Option(help="The document's namespace.")]
Hash = Annotated[
    str | None,
    typer.Option("--hash", help="The start of the content hash of the text meant. Default: the last text processed."),
]
InNamespace = Annotated[str | None, typer.Option(help="Only this namespace. Default: all.")]
FromSource = Annotated[str | None, typer.Option(help="Only this source.")]
OfKind = Annotated[Kind | None, typer.Option(help="Only documents of this kind.")]
WithMetadata = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only documents with this metadata. Repeat for more.")
]
Since = Annotated[
    datetime | None,
    typer.Option(parser=_moment, metavar="TIME", help="From this time: ISO 8601 (UTC unless it says), or 24h, 7d ago."),
]
Note = Annotated[str | None, typer.Option(help="Why. It is kept in the audit trail.")]
Actor = Annotated[str | None, typer.Option("--reviewer", "--by", help="Who decided. Default: your login name.")]
Until = Annotated[datetime | None, typer.Option(parser=_moment, metavar="TIME", help="Before this time.")]


def metadata_pairs(written: list[str] | None) -> list[tuple[str, str]]:
    try:
        return filters.metadata_pairs(written or ())
    except InvalidRequest as error:
        raise typer.BadParameter(str(error), param_hint="--metadata") from None


def database() -> Engine:
    from latentscan.store.database import COMMAND_TIMEOUT_SECONDS, connect

    return connect(timeout_seconds=COMMAND_TIMEOUT_SECONDS)


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


def stored_id(engine: Engine, id: str, namespace: str) -> str:
    """A file's id is its full path, which tables print relative to this folder. Either form names it."""
    from latentscan.store.lookups import namespaces_of
    from latentscan.store.names import has_rows, is_document

    names = [id, *full_paths(id)]
    for name in names:
        if is_document(engine, name, namespace) or has_rows(engine, name, namespace):
            return name
    return next((name for name in names if namespaces_of(engine, name)), id)  # so that an error can say where it is


def full_paths(id: str) -> list[str]:
    """The ids that `enqueue` may have given a file of this name, which may be gone by now."""
    if "\0" in id or not id:
        return []
    paths = (str(Path(id).absolute()), os.path.realpath(id))
    return [path for path in dict.fromkeys(paths) if path != id]
