import socket
from typing import Annotated

import typer

from latentscan.errors import LatentscanError

commands = typer.Typer()


@commands.command()
def status(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show the backlog, failures, stale verdicts, workers, drift and problems. Exits 2 if a service is down."""
    from latentscan.cli.status_output import print_status
    from latentscan.monitoring.status import gather
    from latentscan.queue import Queue
    from latentscan.registry.versions import configured_registry
    from latentscan.settings import Settings
    from latentscan.store.database import connect

    settings = Settings()
    registry = configured_registry(settings)
    found = gather(Queue(settings), connect(), registry, count_stale=True)
    if as_json:
        typer.echo(found.model_dump_json())
    else:
        print_status(found)
    if found.unreachable:
        raise LatentscanError(f"This status lacks: {', '.join(found.unreachable)}.")


@commands.command()
def health() -> None:
    """Exit 0 if a worker on this host can scan, else 1. For container health checks."""
    if obstacle := _obstacle():
        typer.echo(f"unhealthy: {obstacle}")
        raise typer.Exit(1)
    typer.echo("ok")


def _obstacle() -> str | None:
    from latentscan.errors import QueueUnavailable
    from latentscan.monitoring.heartbeat import live_workers
    from latentscan.queue import Queue
    from latentscan.settings import Settings

    try:
        workers = live_workers(Queue(Settings()))
    except QueueUnavailable as error:
        return str(error)
    obstacles = [worker.obstacle for worker in workers if worker.host == socket.gethostname()]
    if not obstacles:
        return "No worker is running on this host."
    return obstacles[0] if all(obstacles) else None
