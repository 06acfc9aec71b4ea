"""`latentscan serve`."""

import typer

commands = typer.Typer()
