"""`latentscan policy`."""

import typer

commands = typer.Typer()
