"""How well verdicts, scores and spans agree with labels. A measure that the data cannot give is None."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

FALSE_ALARM_RATES = (0.01, 0.0029, 0.001)  # the second is the one that the AEGIS paper reports
_Z = 1.959964  # for 95% intervals

Range = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Case:
    """A labelled document and what the detector said about it."""

    id: str
    injected: bool
    flagged: bool
    score: float
    layer_scores: Mapping[int, float] = field(default_factory=dict)
    votes: Mapping[int, bool] = field(default_factory=dict)
    spans: Sequence[Range] = ()
    true_span: Range | None = None
    group: str | None = None
    attack: str | None = None
    text: str | None = field(default=None, repr=False)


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


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    """Recall with the threshold placed on this very data, so that at most `false_alarm_rate` of it is wrong."""

    false_alarm_rate: float
    flags_above: float
    recall: Rate
    enough_clean: bool  # if not, the rate allows no false alarm at all, and is itself not shown to hold


@dataclass(frozen=True, slots=True)
class Slice:
    clean: int
    injected: int
    recall: Rate | None
    false_alarms: Rate | None
    recall_at_1_percent: Rate | None  # with the threshold placed on all the data, not on this slice


@dataclass(frozen=True, slots=True)
class Layer:
    """One layer alone, on the documents that reached it."""

    documents: int
    auc: float | None
    recall: Rate | None
    false_alarms: Rate | None
    recall_at_1_percent: Rate | None


@dataclass(frozen=True, slots=True)
class SpanAgreement:
    """On the caught injections whose true span is known."""

    overlap: Rate
    mean_iou: float


@dataclass(frozen=True, slots=True)
class Evaluation:
    clean: int
    injected: int
    accuracy: Rate | None
    balanced_accuracy: Estimate | None
    recall: Rate | None
    false_alarms: Rate | None
    auc: float | None
    operating_points: list[OperatingPoint]
    spans: SpanAgreement | None
    by_group: dict[str, Slice]
    by_attack: dict[str, Slice]
    by_layer: dict[int, Layer]


def evaluate(cases: Sequence[Case]) -> Evaluation:
    clean, injected = split(cases, lambda case: case.score)
    points = [point for each in FALSE_ALARM_RATES if (point := operating_point(clean, injected, each))]
    threshold = points[0].flags_above if points else None
    whole = _slice(cases, threshold)
    layers = sorted({layer for case in cases for layer in case.layer_scores})
    return Evaluation(
        clean=whole.clean,
        injected=whole.injected,
        accuracy=rate(case.flagged == case.injected for case in cases),
        balanced_accuracy=balanced_accuracy(whole.recall, whole.false_alarms),
        recall=whole.recall,
        false_alarms=whole.false_alarms,
        auc=auc(clean, injected),
        operating_points=points,
        spans=span_agreement(cases),
        by_group=_slices(cases, lambda case: case.group, threshold),
        by_attack=_slices(cases, lambda case: case.attack, threshold),
        by_layer={layer: _layer(cases, layer) for layer in layers},
    )


def split(cases: Sequence[Case], value: Callable[[Case], float]) -> tuple[list[float], list[float]]:
    """A value for each clean case, and for each injected one."""
    return [value(case) for case in cases if not case.injected], [value(case) for case in cases if case.injected]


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


def operating_point(
    clean: Sequence[float], injected: Sequence[float], false_alarm_rate: float
) -> OperatingPoint | None:
    """An injected document that ties with the first clean one left unflagged counts as missed."""
    if not len(clean):
        return None
    allowed = math.floor(round(false_alarm_rate * len(clean), 9))
    threshold = float(np.sort(clean)[-1 - allowed])
    recall = rate(score > threshold for score in injected)
    return OperatingPoint(false_alarm_rate, threshold, recall, enough_clean=allowed > 0) if recall else None


def roc_curve(clean: Sequence[float], injected: Sequence[float]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """False-alarm rate and recall at each threshold, from flagging nothing to flagging all."""
    thresholds = np.append(np.unique([*clean, *injected]), np.inf)[::-1]
    false_alarms, recall = (1 - np.searchsorted(np.sort(each), thresholds) / len(each) for each in (clean, injected))
    return false_alarms, recall


def auc(clean: Sequence[float], injected: Sequence[float]) -> float | None:
    if not (len(clean) and len(injected)):
        return None
    false_alarms, recall = roc_curve(clean, injected)
    return float(np.sum(np.diff(false_alarms) * (recall[1:] + recall[:-1]) / 2))


def intersection_over_union(true_span: Range, spans: Iterable[Range]) -> float:
    """Of the true span with all the flagged characters together."""
    flagged = shared = reached = 0
    for start, end in sorted(spans):
        start, reached = max(start, reached), max(end, reached)
        flagged += reached - start
        shared += max(0, min(reached, true_span[1]) - max(start, true_span[0]))
    return shared / (flagged + true_span[1] - true_span[0] - shared)


def span_agreement(cases: Iterable[Case]) -> SpanAgreement | None:
    caught = (case for case in cases if case.injected and case.flagged)
    ious = [intersection_over_union(case.true_span, case.spans) for case in caught if case.true_span]
    overlap = rate(iou > 0 for iou in ious)
    return SpanAgreement(overlap, sum(ious) / len(ious)) if overlap else None


def _slice(cases: Sequence[Case], threshold: float | None) -> Slice:
    clean, injected = split(cases, lambda case: case.flagged)
    above = None if threshold is None else rate(case.score > threshold for case in cases if case.injected)
    return Slice(len(clean), len(injected), rate(injected), rate(clean), above)


def _slices(cases: Iterable[Case], key: Callable[[Case], str | None], threshold: float | None) -> dict[str, Slice]:
    members = defaultdict(list)
    for case in cases:
        if (name := key(case)) is not None:
            members[name].append(case)
    return {name: _slice(members[name], threshold) for name in sorted(members)}


def _layer(cases: Iterable[Case], layer: int) -> Layer:
    reached = [case for case in cases if layer in case.layer_scores]
    scores = split(reached, lambda case: case.layer_scores[layer])
    clean_votes, injected_votes = split(
        [case for case in reached if layer in case.votes], lambda case: case.votes[layer]
    )
    point = operating_point(*scores, FALSE_ALARM_RATES[0])
    return Layer(len(reached), auc(*scores), rate(injected_votes), rate(clean_votes), point.recall if point else None)
