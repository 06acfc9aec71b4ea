"""Shares with their 95% intervals."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_Z = 1.959964


@dataclass(frozen=True, slots=True)
class Estimate:
    """A share and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Rate(Estimate):
    count: int
    total: int


def rate(outcomes: Iterable[object]) -> Rate | None:
    """The share that is true, with Wilson's interval, which holds near 0 and 1 too."""
    truths = [bool(outcome) for outcome in outcomes]
    count, total = sum(truths), len(truths)
    if not total:
        return None
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return Rate(
        count / total, centre - margin if count else 0.0, centre + margin if count < total else 1.0, count, total
    )


def balanced_accuracy(recall: Rate | None, false_alarms: Rate | None) -> Estimate | None:
    """The interval is Newcombe's, for the difference of two independent shares."""
    if recall is None or false_alarms is None:
        return None
    value = (1 + recall.value - false_alarms.value) / 2
    below = math.hypot(recall.value - recall.low, false_alarms.high - false_alarms.value) / 2
    above = math.hypot(recall.high - recall.value, false_alarms.value - false_alarms.low) / 2
    return Estimate(value, value - below, value + above)
