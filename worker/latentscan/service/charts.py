"""Where the bars of a chart lie, in hundredths of its width and height. Templates draw them."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from latentscan.service.excerpts import Layer
from latentscan.store.queries import Period

FEWEST_SLOTS = 12  # so that one or two bars do not fill the chart
BAR_SHARE = 0.78  # of its slot
LOWEST_BAR = 1.5  # so that a period with documents and no flags differs from one with no documents


class Bar(NamedTuple):
    left: float
    top: float
    width: float
    height: float
    lit: bool
    title: str


class RateChart(NamedTuple):
    bars: list[Bar]
    top_rate: float
    start: datetime
    end: datetime


class LayerChart(NamedTuple):
    bars: list[Bar]
    zero: float  # from the top


def rate_chart(periods: Sequence[Period], unit: timedelta, count_of: Callable[[Period], int]) -> RateChart:
    """`periods` is in order and not empty. Those without documents draw nothing."""
    start = periods[0].start
    length = max(periods[-1].start - start + unit, FEWEST_SLOTS * unit)
    filled = [period for period in periods if period.documents]
    top_rate = _round_up(max((count_of(period) / period.documents for period in filled), default=0) or 0.01)
    bars = []
    for period in filled:
        count, rate = count_of(period), count_of(period) / period.documents
        height = max(100 * rate / top_rate, LOWEST_BAR)
        left = 100 * (period.start - start + unit * (1 - BAR_SHARE) / 2) / length
        title = f"{period.start:%Y-%m-%d %H:%M}: {count:,} of {period.documents:,} ({rate:.2%})"
        bars.append(Bar(left, 100 - height, 100 * BAR_SHARE * unit / length, height, count > 0, title))
    return RateChart(bars, top_rate, start, start + length)


def layer_bars(layers: Sequence[Layer]) -> LayerChart:
    highest = max(0, *(layer.score for layer in layers))
    reach = highest - min(0, *(layer.score for layer in layers)) or 1
    zero, slot = 100 * highest / reach, 100 / len(layers)
    bars = []
    for place, layer in enumerate(layers):
        height = max(100 * abs(layer.score) / reach, LOWEST_BAR)
        title = f"Layer {layer.number}: {layer.score:.3f}, votes {'injected' if layer.flags else 'clean'}"
        top = zero - height if layer.score > 0 else zero
        bars.append(Bar(slot * (place + 0.25), top, slot / 2, height, layer.flags, title))
    return LayerChart(bars, zero)


def _round_up(rate: float) -> float:
    power = 10.0 ** math.floor(math.log10(rate))
    return next(step * power for step in (1, 2, 4, 6, 8, 10, 20) if step * power >= rate)
