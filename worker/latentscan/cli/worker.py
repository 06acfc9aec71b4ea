from typing import Annotated, Literal

import typer

commands = typer.Typer()


@commands.command()
def worker(
    only: Annotated[
        Literal["score", "extract"] | None,
        typer.Option(help="Only score texts, or only read queued files, which needs no model and no Postgres."),
    ] = None,
) -> None:
    """Run a worker in the foreground. SIGTERM or Ctrl-C finishes the batch in hand and exits."""
    import importlib.util

    from latentscan.monitoring import logs
    from latentscan.settings import DEFAULT_SCORER, Settings
    from latentscan.worker.supervisor import Supervisor

    settings = Settings(worker_only=only)
    needs_model = settings.worker_only != "extract" and settings.scorer == DEFAULT_SCORER
    for module in ("torch", "celery") if needs_model else ("celery",):  # or the supervisor would retry for ever
        if importlib.util.find_spec(module) is None:
            raise ModuleNotFoundError(name=module)
    logs.configure(settings)
    raise typer.Exit(Supervisor(settings).run())
