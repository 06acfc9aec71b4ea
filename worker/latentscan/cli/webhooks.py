"""`latentscan webhooks`."""

import typer

commands = typer.Typer()
