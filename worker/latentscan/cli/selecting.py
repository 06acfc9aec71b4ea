"""How the commands that read the database are told which documents are meant."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from sqlalchemy import Engine

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _moment(written: str) -> datetime:
    try:
        if ago := re.fullmatch(r"(\d+)([smhdw])", written):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        moment = datetime.fromisoformat(written)
    except (ValueError, OverflowError):
        raise typer.BadParameter("give a time such as 2027-01-31, 2027-01-31T09:30+01:00, 90m, 24h or 7d") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Id = Annotated[str, typer.Argument(help="The document's id, as `verdicts` prints it.", show_default=False)]
Namespace = Annotated[str, typer.Option(help="The document's namespace.")]
Hash = Annotated[
    str | None,
    typer.Option("--hash", help="The start of the content hash of the text meant. Default: the last text processed."),
]
InNamespace = Annotated[str | None, typer.Option(help="Only this namespace. Default: all.")]
FromSource = Annotated[str | None, typer.Option(help="Only this source.")]
WithMetadata = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only documents with this metadata. Repeat for more.")
]
Since = Annotated[
    datetime | None,
    typer.Option(parser=_moment, metavar="TIME", help="From this time: ISO 8601 (UTC unless it says), or 24h, 7d ago."),
]
Until = Annotated[datetime | None, typer.Option(parser=_moment, metavar="TIME", help="Before this time.")]


def metadata_pairs(written: list[str] | None) -> list[tuple[str, str]]:
    pairs = [each.partition("=") for each in written or ()]
    if not all(equals for _, equals, _ in pairs):
        raise typer.BadParameter("must be KEY=VALUE", param_hint="--metadata")
    return [(key, value) for key, _, value in pairs]


def database() -> Engine:
    from latentscan.store.database import COMMAND_TIMEOUT_S, connect

    return connect(timeout_s=COMMAND_TIMEOUT_S)


def stored_id(engine: Engine, id: str, namespace: str) -> str:
    """A file's id is its full path, which tables print relative to this folder. Either form names the document."""
    from latentscan.store.lookups import by_id

    return next((name for name in (id, str(Path.cwd() / id)) if by_id(engine, name, namespace)), id)
