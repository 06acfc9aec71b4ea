from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated

import typer

from latentscan.cli import selecting

if TYPE_CHECKING:
    from latentscan.registry.operations import Operator
    from latentscan.registry.pointer import Pointer
    from latentscan.registry.versions import Registry

bundle = typer.Typer(help="Roll out detector versions through LATENTSCAN_BUNDLES_URL.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(bundle, name="bundle")

Version = Annotated[str, typer.Argument(metavar="VERSION", help="A published version.")]
IfActive = Annotated[str | None, typer.Option(metavar="VERSION", help="Change nothing unless this version is active.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@bundle.command()
def publish(
    source: Annotated[str, typer.Argument(metavar="NAME_OR_DIR", help="default, paper, accurate, or a folder.")],
    version: Annotated[str, typer.Option(help="Its name from now on. A version never changes.")],
) -> None:
    """Verify a bundle and add it to the registry. No worker uses it yet."""
    from latentscan_models.bundle.manifest import locate

    _registry().publish(locate(source), version)
    typer.echo(f"Published {version}.")


@bundle.command("list")
def list_versions(as_json: AsJson = False) -> None:
    """List the published versions, the oldest first."""
    from latentscan.cli.tables import print_rows

    registry = _registry()
    pointer = registry.pointer()
    roles = {pointer.active: "active", pointer.shadow: "shadow"}
    rows = [
        {"version": each.release.version, "role": roles.get(each.release), "published_at": each.at, "by": each.by}
        | {"backbone": each.backbone, "false_alarm_rate": each.false_alarm_rate}
        for each in registry.publications()
    ]
    print_rows(rows, as_json, if_none="No version is published.")


@bundle.command()
def history(as_json: AsJson = False) -> None:
    """Show who changed what and when, the oldest first."""
    from latentscan.cli.tables import print_rows

    print_rows([change.model_dump() for change in _registry().history()], as_json, if_none="Nothing has happened yet.")


@bundle.command()
def shadow(
    version: Annotated[str | None, typer.Argument(metavar="VERSION", help="A published version.")] = None,
    share: Annotated[float, typer.Option(help="Of new texts to score, if it cannot share the forward pass.")] = 0.1,
    off: Annotated[bool, typer.Option("--off", help="Stop the shadow.")] = False,
) -> None:
    """Have a version score live traffic beside the active one. It changes no answer."""
    if off == (version is not None):
        raise typer.BadParameter("give either a version or --off")
    operator = _operator()
    _report(operator, operator.unshadow() if version is None else operator.shadow(version, share))


@bundle.command()
def diff(
    version: Version,
    sample: Annotated[
        int | None, typer.Option(min=1, help="Score this many stored texts here, rather than use shadow results.")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="Documents to list for each way of flipping.")] = 10,
    namespace: Annotated[str | None, typer.Option(help="Compare only this namespace's documents.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what promoting a version would change. With no shadow results, scores 500 stored texts here."""
    from latentscan.cli.comparison_output import print_comparison
    from latentscan.cli.output import Progress
    from latentscan.registry.diff import diff as compare
    from latentscan.settings import Settings

    engine = selecting.database()
    with Progress() as line:
        comparison = compare(
            Settings(),
            engine,
            version,
            sample=sample,
            limit=limit,
            namespace=namespace,
            progress=lambda share: line.update(f"Scoring the sample: {share:.0%}"),
        )
    if as_json:
        typer.echo(json.dumps(comparison.to_dict()))
    else:
        print_comparison(comparison)


@bundle.command()
def promote(version: Version, if_active: IfActive = None) -> None:
    """Verify a version and make it the active one."""
    operator = _operator()
    _report(operator, operator.promote(version, if_active))


@bundle.command()
def rollback(if_active: IfActive = None) -> None:
    """Restore the version that was active before, and rescan what only the withdrawn one saw."""
    operator = _operator()
    _report(operator, operator.rollback(if_active))


def _registry() -> Registry:
    from latentscan.registry.versions import Registry
    from latentscan.settings import Settings

    return Registry(Settings().bundles_url)


def _operator() -> Operator:
    from latentscan.registry.operations import Operator
    from latentscan.settings import Settings

    return Operator(_registry(), selecting.database() if Settings().database_url else None)


def _report(operator: Operator, pointer: Pointer) -> None:
    active, shadow = (release.version if release else "none" for release in (pointer.active, pointer.shadow))
    typer.echo(f"Active: {active}. Shadow: {shadow}.")
    if operator.database_error:
        typer.echo(f"warning: Postgres will follow when a worker reaches it. {operator.database_error}", err=True)
