import typer

commands = typer.Typer()


@commands.command()
def worker() -> None:
    """Run a worker in the foreground. SIGTERM or Ctrl-C finishes the batch in hand and exits."""
    import importlib.util

    from latentscan.monitoring import logs
    from latentscan.settings import DEFAULT_SCORER, Settings
    from latentscan.worker.supervisor import Supervisor

    settings = Settings()
    if settings.scorer == DEFAULT_SCORER and importlib.util.find_spec("torch") is None:
        raise ModuleNotFoundError(name="torch")
    logs.configure(settings)
    raise typer.Exit(Supervisor(settings).run())
