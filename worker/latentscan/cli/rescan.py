from __future__ import annotations

import time
from typing import TYPE_CHECKING, Annotated

import typer

from latentscan.cli import selecting
from latentscan.errors import LatentscanError

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from latentscan.settings import Settings
    from latentscan.store.rescans import Target

commands = typer.Typer()

EXAMPLES = 10
POLL_SECONDS = 0.3


@commands.command()
def rescan(
    version: Annotated[
        str | None, typer.Option(help="The shadow's version, to score all documents before promoting it.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Show progress until it is done.")] = False,
) -> None:
    """Have workers score the stored documents whose verdict is from another version or other rules. Safe to repeat."""
    from latentscan.cli.tables import print_examples
    from latentscan.registry.operations import rescan_target
    from latentscan.registry.versions import configured_registry
    from latentscan.settings import Settings
    from latentscan.store import rescans

    settings = Settings()
    registry, rules = configured_registry(settings), _rules(settings)
    engine = selecting.database()
    target = rescan_target(engine, registry, version, rules)
    rescans.queue_unscored(engine, target)
    waiting = rescans.progress_of(engine, target).waiting
    typer.echo(f"Texts queued for {target.version}: {waiting:,}.")
    without_text, examples = rescans.without_text(engine, target, EXAMPLES)
    print_examples("Documents whose text was not kept (enqueue them again to rescan them)", without_text, examples)
    if not wait:
        return
    failed = _wait(engine, target, waiting)
    if rescan_target(engine, registry, version, rules) != target:
        raise LatentscanError(f"Another version replaced {target.version} meanwhile. Run `latentscan rescan` again.")
    if failed:
        print_examples("Texts that failed", failed, rescans.failures_of(engine, target, EXAMPLES))
        raise LatentscanError("Their earlier verdicts stand, unless rolled back. `latentscan rescan` tries them again.")
    typer.echo("The rescan is done.")


def _rules(settings: Settings) -> str:
    from latentscan.monitoring.heartbeat import live_workers
    from latentscan.monitoring.stale import rules_in_use
    from latentscan.queue import Queue

    workers = live_workers(Queue(settings)) if settings.redis_url else []
    return rules_in_use(workers, settings)


def _wait(engine: Engine, target: Target, total: int) -> int:
    """Returns how many texts failed."""
    from latentscan.cli.output import Progress
    from latentscan.store.rescans import progress_of

    with Progress() as progress:
        while True:
            asked_at = time.monotonic()
            waiting, failed = progress_of(engine, target)
            done = max(total - waiting, 0)
            hint = "" if done else "; waiting for an idle worker (see `latentscan status`)"
            progress.update(f"Rescanned {done:,} of {total:,} texts{hint}")
            if not waiting:
                return failed
            time.sleep(POLL_SECONDS + 10 * (time.monotonic() - asked_at))  # counting a long queue is work for Postgres
