from __future__ import annotations

import json
import sys
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer

from latentscan.cli import selecting
from latentscan.errors import LatentscanError
from latentscan.service.wording import escape, flipped
from latentscan_models.assessment import Kind

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from latentscan.service.policies import Policy

commands = typer.Typer()


@commands.command()
def policy(
    namespace: Annotated[str | None, typer.Argument(help="Default: list every policy that was set.")] = None,
    *,
    kind: Annotated[Kind | None, typer.Option(help="The kind of documents that are sent without one.")] = None,
    false_alarm_rate: Annotated[
        str | None,
        typer.Option(
            metavar="RATE",
            help="The share of clean documents that may be flagged, as 0.01 or 1%. A higher rate is stricter. "
            "`default` means each bundle's own threshold.",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say how many verdicts would flip.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before verdicts flip.")] = False,
    note: selecting.Note = None,
    actor: selecting.Actor = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each policy.")] = False,
) -> None:
    """Show or change a namespace's default kind and strictness. A change first says how many verdicts would flip."""
    from latentscan.service import policies

    engine = selecting.database()
    if kind is None and false_alarm_rate is None:
        found = policies.listed(engine) if namespace is None else [policies.of(engine, namespace)]
        for each in found:
            print(json.dumps(asdict(each)) if as_json else _describe(engine, each))
        if not found and not as_json:
            print("No policy is set. Every namespace scans as content, at the bundle's own threshold.")
        return
    if namespace is None:
        raise typer.BadParameter("name the namespace whose policy is to change")

    wanted = policies.of(engine, namespace)
    if kind is not None:
        wanted = replace(wanted, kind=kind)
    if false_alarm_rate is not None:
        wanted = replace(wanted, false_alarm_rate=_rate(false_alarm_rate))
    flips = policies.preview(engine, wanted)
    typer.echo(f"{_describe(engine, wanted)}\n{flipped(flips, 'would flip')}", err=as_json)
    if not dry_run:
        if flips.total and not yes:
            _confirm()
        flips = policies.change(engine, wanted, actor=actor or selecting.login_name(), note=note)
        typer.echo(f"The policy is set. {flipped(flips)}", err=as_json)
    if as_json:
        print(json.dumps(asdict(wanted) | {"flips": asdict(flips), "changed": not dry_run}))


def _rate(written: str) -> float | None:
    if written == "default":
        return None
    try:
        return float(f"{written[:-1]}e-2") if written.endswith("%") else float(written)  # dividing would round
    except ValueError:
        raise typer.BadParameter("give a rate such as 0.01 or 1%", param_hint="--false-alarm-rate") from None


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise LatentscanError("Nothing was changed. Add --yes to flip these verdicts.")
    typer.confirm("Change the policy?", abort=True, err=True)


def _describe(engine: Engine, policy: Policy) -> str:
    from latentscan.service.policies import rate_in_force

    rate, in_force = policy.false_alarm_rate, rate_in_force(engine, policy)
    if rate is None:
        strictness = "at the bundle's own threshold"
    else:
        strictness = f"at {100 * rate:g}% false alarms"
        if in_force is None:
            strictness += " (no active bundle has thresholds by rate, so its own holds)"
        elif in_force != rate:
            strictness += f" (the active bundle's nearest step is {100 * in_force:g}%)"
    return f"{escape(policy.namespace)}: {policy.kind}, {strictness}"
