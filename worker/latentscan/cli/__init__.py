"""The `latentscan` command. Command modules import heavy libraries inside functions, to keep `--help` quick."""

import importlib
import pkgutil

import typer

app = typer.Typer(help="Find indirect prompt injection in documents.", no_args_is_help=True, add_completion=False)


def main() -> None:
    for module in pkgutil.iter_modules(__path__):
        if commands := getattr(importlib.import_module(f"{__name__}.{module.name}"), "commands", None):
            app.add_typer(commands)
    app()
