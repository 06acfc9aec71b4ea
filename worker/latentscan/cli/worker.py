import typer

commands = typer.Typer()


@commands.command()
def worker() -> None:
    """Run a worker in the foreground. SIGTERM or Ctrl-C finishes the batch in hand and exits."""
    import importlib.util

    from latentscan.settings import Settings
    from latentscan.worker import logs
    from latentscan.worker.supervisor import Supervisor

    if importlib.util.find_spec("torch") is None:
        raise ModuleNotFoundError(name="torch")
    settings = Settings()
    logs.configure(settings)
    raise typer.Exit(Supervisor(settings).run())
