"""`latentscan mcp`."""

import typer

commands = typer.Typer()
