from enum import StrEnum
from typing import Annotated

import typer

from latentscan.cli import selecting

keys = typer.Typer(help="Create, list and revoke keys for the HTTP API and the review pages.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(keys, name="keys")


class Right(StrEnum):
    scan = "scan"
    read = "read"
    review = "review"
    admin = "admin"


@keys.command()
def create(
    name: Annotated[str, typer.Argument(help="Whose key it is. Decisions are recorded under this name.")],
    namespace: Annotated[
        list[str] | None, typer.Option(help="Where it may work. Repeat for more. Default: the namespace `default`.")
    ] = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", help="Let it work in every namespace.")] = False,
    right: Annotated[
        list[Right] | None, typer.Option(help="What it may do. Repeat for more. Default: scan and read.")
    ] = None,
    rate_limit: Annotated[
        int, typer.Option(min=1, max=10**9, help="Requests a minute, over all servers together.")
    ] = 60_000,
) -> None:
    """Make a key and print it. Only its hash is stored, so it cannot be shown again."""
    from latentscan.document import DEFAULT_NAMESPACE
    from latentscan.store import keys

    if namespace and all_namespaces:
        raise typer.BadParameter("choose one of --namespace and --all-namespaces")
    namespaces = None if all_namespaces else namespace or [DEFAULT_NAMESPACE]
    rights = [each for each in keys.RIGHTS if each in (right or keys.DEFAULT_RIGHTS)]
    secret = keys.create(selecting.database(), name, namespaces, rights, rate_limit)
    typer.echo(f"Made the key {name}, with the rights {', '.join(rights)}. It is shown only this once:", err=True)
    print(secret)


@keys.command(name="list")
def list_keys(
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each key.")] = False,
) -> None:
    """List the keys, without their secrets."""
    from latentscan.cli.tables import print_rows
    from latentscan.store import keys

    rows = [
        {
            "name": key.name,
            "namespaces": key.namespaces or "all",
            "rights": [right for right in keys.RIGHTS if right in key.rights],
            "requests_per_minute": key.requests_per_minute,
            "created_at": key.created_at,
            "revoked_at": key.revoked_at,
        }
        for key in keys.listed(selecting.database())
    ]
    print_rows(rows, as_json=as_json, if_none="There are no keys. Make one with `latentscan keys create NAME`.")


@keys.command()
def revoke(name: Annotated[str, typer.Argument(help="The key's name, as `keys list` prints it.")]) -> None:
    """Refuse a key from now on, on every server."""
    from latentscan.store import keys

    keys.revoke(selecting.database(), name)
    typer.echo(f"Revoked the key {name}.")
