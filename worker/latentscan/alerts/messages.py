"""The body of a webhook's request: JSON for programs, or Slack's blocks for people."""

import html
from collections import Counter
from collections.abc import Sequence
from typing import Any

from latentscan.result import Span
from latentscan.store.alerts import Alert
from latentscan.store.webhooks import Webhook

SPANS_SENT = 20
PASSAGE_CHARACTERS = 1000
SLACK_ALERTS_SHOWN = 20  # Slack takes 50 blocks
SLACK_LINE_CHARACTERS = 140  # four lines, each five times as long when escaped, fit a block's 3,000


def body_of(webhook: Webhook, alerts: Sequence[Alert]) -> dict[str, Any]:
    if webhook.format == "slack":
        return _for_slack(alerts, webhook.with_text)
    return {"type": "alerts", "alerts": [_as_json(alert, webhook.with_text) for alert in alerts]}


def trial_body(webhook: Webhook) -> dict[str, Any]:
    return {"text": "latentscan can send alerts here."} if webhook.format == "slack" else {"type": "test", "alerts": []}


def _as_json(alert: Alert, with_text: bool) -> dict[str, Any]:
    """Metadata, errors and the names of locations may hold the document's words, so they count as its text."""
    result = alert.result
    shown = ("namespace", "id", "content_hash", "verdict", "kind", "score", "bundle", "source", "file")
    return {
        "event": alert.event,
        "change": alert.change,
        "changed_at": alert.changed_at.isoformat(),
        "cause": alert.cause,
        "latest": alert.latest,
        **{name: getattr(result, name) for name in shown},
        **({"error": result.error and result.error[:PASSAGE_CHARACTERS]} if with_text else {}),
        "spans": [_span(span, with_text) for span in result.spans[:SPANS_SENT]],
    }


def _span(span: Span, with_text: bool) -> dict[str, Any]:
    place = {"start": span.start, "end": span.end, "question": span.question, "disguise": span.disguise}
    return place | {"text": span.text and span.text[:PASSAGE_CHARACTERS]} if with_text else place


def _for_slack(alerts: Sequence[Alert], with_text: bool) -> dict[str, Any]:
    counts = Counter(alert.event for alert in alerts)
    summary = "latentscan: " + ", ".join(f"{count} {event}" for event, count in counts.items())
    parts = [[summary], *(_lines(alert, with_text) for alert in alerts[:SLACK_ALERTS_SHOWN])]
    if (more := len(alerts) - SLACK_ALERTS_SHOWN) > 0:
        parts.append([f"And {more} more: latentscan changes --after {alerts[SLACK_ALERTS_SHOWN - 1].change}"])
    # Plain text, so that a document can neither mention a channel nor dress up a link.
    texts = ({"type": "plain_text", "text": "\n".join(map(_slack_line, lines)), "emoji": False} for lines in parts)
    blocks = [{"type": "section", "text": text} for text in texts]
    return {"text": summary, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _lines(alert: Alert, with_text: bool) -> list[str]:
    result = alert.result
    score = "" if result.score is None else f", score {result.score:.2f}"
    cause = "" if alert.cause == "enqueue" else f" ({alert.cause})"
    lines = [f"{alert.event.capitalize()}{cause} in {result.namespace}{score}", result.id]
    if with_text and result.error:
        lines.append(result.error)
    if with_text and result.spans and result.spans[0].text:
        lines.append(f"“{result.spans[0].text}”")
    return lines


def _slack_line(line: str) -> str:
    half = SLACK_LINE_CHARACTERS // 2
    short = line if len(line) <= SLACK_LINE_CHARACTERS else f"{line[:half]}…{line[-half:]}"  # a path's end names it
    return html.escape("".join(each if each.isprintable() else " " for each in short), quote=False)
