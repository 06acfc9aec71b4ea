"""`latentscan keys`."""

import typer

commands = typer.Typer()
