from enum import StrEnum
from typing import Annotated

import typer

from latentscan.cli import selecting

webhooks = typer.Typer(
    help="Say where `serve` sends alerts on flags, errors and flipped verdicts.", no_args_is_help=True
)
commands = typer.Typer()
commands.add_typer(webhooks, name="webhooks")

Name = Annotated[str, typer.Argument(help="The webhook's name.", show_default=False)]


class Event(StrEnum):
    flagged = "flagged"
    error = "error"
    cleared = "cleared"


@webhooks.command()
def add(
    name: Name,
    url: Annotated[str, typer.Argument(help="Where to post.", show_default=False)],
    namespace: Annotated[list[str] | None, typer.Option(help="Only this one. Repeat for more. Default: all.")] = None,
    event: Annotated[list[Event] | None, typer.Option(help="Only this one. Repeat for more. Default: all.")] = None,
    slack: Annotated[bool, typer.Option("--slack", help="Post messages for a Slack incoming webhook.")] = False,
    with_text: Annotated[bool, typer.Option("--with-text", help="Send flagged passages and errors too.")] = False,
    after: Annotated[int | None, typer.Option(min=0, help="Start after this change. Default: now.")] = None,
) -> None:
    """Add a webhook, and print the secret that signs its requests."""
    from latentscan.alerts.delivery import checked_url
    from latentscan.store import webhooks

    secret = webhooks.add(
        selecting.database(),
        name,
        checked_url(url),
        namespaces=namespace or None,
        events=[each for each in webhooks.EVENTS if each in (event or webhooks.EVENTS)],
        format="slack" if slack else "json",
        with_text=with_text,
        after=after,
    )
    typer.echo(f"Added the webhook {name}. Any running `latentscan serve` sends to it, and signs with:", err=True)
    print(secret)


@webhooks.command(name="list")
def list_webhooks(
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each webhook.")] = False,
) -> None:
    """List the webhooks, how many alerts wait for each, and why the last request failed."""
    from latentscan.alerts.delivery import shown_url
    from latentscan.cli.tables import print_rows
    from latentscan.store import alerts, webhooks

    engine = selecting.database()
    rows = [
        {
            "name": each.name,
            "url": shown_url(each.url),
            "namespaces": each.namespaces or "all",
            "events": each.events,
            "format": each.format,
            "with_text": each.with_text,
            "waiting": alerts.count_waiting(engine, each),
            "delivered_at": each.delivered_at,
            "error": each.error,
        }
        for each in webhooks.listed(engine)
    ]
    print_rows(rows, as_json=as_json, if_none="There are no webhooks. Add one with `latentscan webhooks add NAME URL`.")


@webhooks.command()
def test(name: Name) -> None:
    """Send one signed request that holds no alert, and say whether it was accepted."""
    import asyncio
    import uuid

    import httpx

    from latentscan.alerts.delivery import deliver
    from latentscan.alerts.messages import trial_body
    from latentscan.store import webhooks

    webhook = webhooks.named(selecting.database(), name)

    async def send() -> None:
        async with httpx.AsyncClient() as http:
            await deliver(http, webhook, f"msg_{uuid.uuid4().hex}", trial_body(webhook))

    asyncio.run(send())
    typer.echo("The receiver accepted the request.")


@webhooks.command()
def remove(name: Name) -> None:
    """Stop sending to a webhook."""
    from latentscan.store import webhooks

    engine = selecting.database()
    webhook = webhooks.named(engine, name)
    webhooks.remove(engine, webhook)
    typer.echo(f"Removed the webhook {name}. To go on where it stopped, add one with --after {webhook.position}.")
