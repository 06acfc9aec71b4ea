"""Follows the change feed for every webhook. A position moves only after the receiver has answered 2xx."""

import asyncio

import httpx
import structlog
from sqlalchemy import Engine

from latentscan.alerts.delivery import NotDelivered, deliver
from latentscan.alerts.messages import body_of
from latentscan.store import webhooks
from latentscan.store.alerts import alerts_after
from latentscan.store.webhooks import Webhook

log = structlog.get_logger()

POLL_SECONDS = 1.0
ALERTS_IN_A_REQUEST = 100
LONGEST_PAUSE_SECONDS = 300


async def send_alerts(engine: Engine) -> None:
    """Each webhook's turn is a task of its own, so a slow receiver holds up no other."""
    failing = False
    async with httpx.AsyncClient() as http, asyncio.TaskGroup() as turns:
        while True:
            try:
                for webhook in await asyncio.to_thread(webhooks.take_turns, engine):
                    turns.create_task(take_turn(engine, http, webhook))
                failing = False
            except Exception:
                if not failing:
                    log.exception("cannot look for alerts")
                failing = True
            await asyncio.sleep(POLL_SECONDS)


async def take_turn(engine: Engine, http: httpx.AsyncClient, webhook: Webhook) -> None:
    try:
        await _catch_up(engine, http, webhook)
    except Exception:  # the turn runs out, and the same alerts are tried again
        log.exception("cannot send alerts", webhook=webhook.name)


async def _catch_up(engine: Engine, http: httpx.AsyncClient, webhook: Webhook) -> None:
    position, failures = webhook.position, webhook.failures
    while True:
        alerts, position = await asyncio.to_thread(alerts_after, engine, webhook, position, ALERTS_IN_A_REQUEST)
        if alerts:
            if not await asyncio.to_thread(webhooks.renew_turn, engine, webhook):
                return
            message_id = f"msg_{webhook.id}_{alerts[0].change}_{alerts[-1].change}"
            try:
                await deliver(http, webhook, message_id, body_of(webhook, alerts))
            except NotDelivered as error:
                seconds = pause_seconds(failures, error.retry_after)
                log.warning("alerts not delivered", webhook=webhook.name, cause=str(error), retry_in_seconds=seconds)
                await asyncio.to_thread(webhooks.pause, engine, webhook, str(error), seconds)
                return
        await asyncio.to_thread(webhooks.advance, engine, webhook, position, delivered=bool(alerts))
        failures = 0
        if len(alerts) < ALERTS_IN_A_REQUEST:
            await asyncio.to_thread(webhooks.end_turn, engine, webhook)
            return


def pause_seconds(earlier_failures: int, retry_after: int) -> int:
    """1, 2, 4... seconds, or as long as the receiver asks."""
    return min(max(1 << earlier_failures, retry_after), LONGEST_PAUSE_SECONDS)
