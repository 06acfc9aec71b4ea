"""`latentscan approvals`."""

import typer

commands = typer.Typer()
