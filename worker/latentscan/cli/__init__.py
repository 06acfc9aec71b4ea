"""The `latentscan` command. Command modules import heavy libraries inside functions, to keep `--help` quick."""

from importlib import import_module

import typer

from latentscan.cli import failures

# The sections of `--help`, and the modules whose `commands` each lists.
SECTIONS = {
    "Scan": ("scan", "enqueue", "mcp"),
    "Query and review": ("verdicts", "show", "review", "approvals", "policy", "changes", "report", "forget"),
    "Run the service": ("up", "worker", "serve", "keys", "webhooks", "status", "retry", "prefetch", "db"),
    "Fit and roll out detectors": ("calibrate", "evaluate", "rescan", "bundle"),
}


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False)
    app.callback()(_root)
    for section, modules in SECTIONS.items():
        for module in modules:
            commands = import_module(f"{__name__}.{module}").commands
            for command in (*commands.registered_commands, *commands.registered_groups):
                command.rich_help_panel = section
            app.add_typer(commands)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"latentscan {version('latentscan')}")
        raise typer.Exit


def _root(
    _: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    """Find indirect prompt injection in documents."""


def main() -> None:
    with failures.reported():
        build_app()(prog_name="latentscan")
