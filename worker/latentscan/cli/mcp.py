"""`latentscan mcp`."""

from typing import Annotated, Literal

import typer

commands = typer.Typer()


@commands.command(context_settings={"allow_interspersed_args": False})
def mcp(
    server: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND | URL", help="The server's command line, or its address.")
    ],
    action: Annotated[
        Literal["block", "redact"], typer.Option(help="Withhold an injected result, or only its flagged passages.")
    ] = "block",
    pin: Annotated[bool, typer.Option("--pin", help="Also withhold a clean tool whose definition changed.")] = False,
    allow_unread_parts: Annotated[
        bool, typer.Option("--allow-unread-parts", help="Pass sound and other files that cannot be read.")
    ] = False,
    header: Annotated[
        list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="For a URL. $VARIABLE is expanded in the value.")
    ] = None,
    bundle: Annotated[
        str | None, typer.Option(metavar="NAME_OR_DIR", help="The bundle to scan with. Unset: the one that scan uses.")
    ] = None,
) -> None:
    """Stand between an agent and an MCP server, and withhold poisoned tools and injected results."""
    import logging

    import anyio

    from latentscan.agents.pins import Pins
    from latentscan.agents.proxy import serve
    from latentscan.agents.results import Results
    from latentscan.agents.screen import Screen
    from latentscan.agents.upstream import Upstream
    from latentscan.errors import LatentscanError
    from latentscan.readers import Extractor
    from latentscan.scanner import Scanner

    logging.basicConfig(format="latentscan: %(message)s")
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # its messages quote what the server sent
    upstream, scanner = Upstream(server, header or ()), Scanner(bundle)
    pins = Pins(scanner.settings.cache_dir / "mcp", server, withhold_changed=pin)
    # A model that cannot load should stop the command now, and not make every answer a refusal.
    if error := scanner.scan("Ready.").error:
        raise LatentscanError(error)
    with Extractor() as extractor:
        screen = Screen(scanner, extractor, redact=action == "redact", allow_unread=allow_unread_parts)
        anyio.run(serve, upstream, Results(screen, pins))
