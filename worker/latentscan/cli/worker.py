from typing import Annotated, Literal

import typer

from latentscan.errors import LatentscanError
from latentscan.extras import how_to_install

commands = typer.Typer()


@commands.command()
def worker(
    only: Annotated[
        Literal["score", "extract"] | None,
        typer.Option(help="Only score texts, or only read queued files, which needs no model and no Postgres."),
    ] = None,
) -> None:
    """Run a worker in the foreground. SIGTERM or Ctrl-C finishes the batch in hand and exits."""
    from importlib.util import find_spec

    from latentscan.monitoring import logs
    from latentscan.settings import DEFAULT_SCORER, Settings
    from latentscan.worker.supervisor import Supervisor

    settings = Settings(worker_only=only)
    needs_model = settings.worker_only != "extract" and settings.scorer == DEFAULT_SCORER
    extra, modules = ("worker", ["torch", "celery"]) if needs_model else ("extraction", ["celery"])
    for module in modules:
        if find_spec(module) is None:  # or the supervisor would start its process again for ever
            raise LatentscanError(how_to_install(module, extra))
    logs.configure(settings)
    raise typer.Exit(Supervisor(settings).run())
