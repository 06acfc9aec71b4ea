from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    alerts: Annotated[bool, typer.Option(help="Take turns with other servers at sending webhooks.")] = True,
) -> None:
    """Serve the HTTP API and the review pages. It loads no model and keeps no state, so any number can run."""
    from latentscan import pages
    from latentscan.api.app import create_app
    from latentscan.api.server import run
    from latentscan.monitoring import logs
    from latentscan.settings import Settings

    settings = Settings()
    logs.configure(settings)
    run(create_app(settings, pages.create_app, send_alerts=alerts), host, port)
