"""`latentscan up`."""

import signal
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command(context_settings={"allow_interspersed_args": False})
def up(
    command: Annotated[
        list[str] | None, typer.Argument(help="Run this against the stack, then stop.", show_default=False)
    ] = None,
    data: Annotated[Path, typer.Option(file_okay=False, help="Where the stack keeps its data.")] = Path(".latentscan"),
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The HTTP port.", show_default="a free one, kept across runs")
    ] = None,
) -> None:
    """Run a private Redis, Postgres, worker and HTTP API on this machine."""
    from latentscan.local.stack import open_stack

    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
    with open_stack(data, say=partial(typer.echo, err=True), port=port) as stack:
        if command:
            raise typer.Exit(stack.run(command))
        with suppress(KeyboardInterrupt):
            stack.serve()
