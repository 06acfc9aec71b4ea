"""One signed request to a webhook, as the Standard Webhooks specification has it."""

import asyncio
import json
from datetime import UTC, datetime

import httpx
import standardwebhooks

from latentscan.errors import LatentscanError, cause_of
from latentscan.store.webhooks import TURN, Webhook

DEADLINE_SECONDS = TURN.total_seconds() / 2  # so that a request ends well before another sender may begin


class NotDelivered(LatentscanError):
    """The receiver did not answer 2xx. The message never holds its address, which may be a secret."""

    def __init__(self, cause: str, retry_after: int = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


def checked_url(url: str) -> str:
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) <= 65535:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise LatentscanError("A webhook's address must look like https://host/path.")


def shown_url(url: str) -> str:
    """Without the parts that may be secret."""
    parsed = httpx.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}/…"


async def deliver(http: httpx.AsyncClient, webhook: Webhook, message_id: str, body: object) -> None:
    content, now = json.dumps(body), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(webhook.secret).sign(message_id, now, content),
    }
    try:
        async with (
            asyncio.timeout(DEADLINE_SECONDS),
            http.stream("POST", webhook.url, content=content, headers=headers, timeout=None) as response,
        ):
            pass  # the body is never read
    except TimeoutError:
        raise NotDelivered(f"The receiver gave no answer in {DEADLINE_SECONDS:g} s.") from None
    except httpx.HTTPError as error:
        raise NotDelivered(f"The receiver cannot be reached: {cause_of(error)}") from None
    if not response.is_success:
        wanted = response.headers.get("retry-after", "")[:9]
        raise NotDelivered(f"The receiver answered {response.status_code}.", int(wanted) if wanted.isdecimal() else 0)
