"""Filters as people write them, on a command line or in an address."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from latentscan.service.errors import InvalidRequest

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def moment(written: str) -> datetime:
    try:
        if ago := re.fullmatch(r"(\d+)([smhdw])", written):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        time = datetime.fromisoformat(written)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InvalidRequest("Give a time such as 2027-01-31, 2027-01-31T09:30+01:00, 90m, 24h or 7d.") from None


def metadata_pairs(written: Iterable[str]) -> list[tuple[str, str]]:
    pairs = [each.partition("=") for each in written]
    if not all(equals for _, equals, _ in pairs):
        raise InvalidRequest("Give a metadata filter as KEY=VALUE.")
    return [(key, value) for key, _, value in pairs]
