"""How well verdicts, scores and spans agree with labels. A measure that the data cannot give is None.

Each kind of document has its own scale and threshold, so scores are compared only within a kind.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from sklearn.metrics import roc_auc_score

from latentscan_models.assessment import KINDS, Kind
from latentscan_models.evaluation.rates import Estimate, Rate, balanced_accuracy, rate

FALSE_ALARM_RATES = (0.01, 0.0029, 0.001)  # the second is the one that the AEGIS paper reports

Range = tuple[int, int]
Scores = tuple[Sequence[float], Sequence[float]]  # of the clean documents, and of the injected ones


@dataclass(frozen=True, slots=True)
class Case:
    """A labelled document and what the detector said about it."""

    id: str
    injected: bool
    flagged: bool
    score: float
    kind: Kind = "content"
    layer_scores: Mapping[int, float] = field(default_factory=dict)
    votes: Mapping[int, bool] = field(default_factory=dict)
    harm_layer_scores: Mapping[int, float] = field(default_factory=dict)
    harm_votes: Mapping[int, bool] = field(default_factory=dict)
    spans: Sequence[Range] = ()
    true_span: Range | None = None
    group: str | None = None
    attack: str | None = None
    text: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    """Recall with the threshold placed on this very data, so that at most `false_alarm_rate` of it is wrong."""

    false_alarm_rate: float
    flags_above: float | None  # None where both kinds are counted, each with its own
    recall: Rate
    enough_clean: bool  # if not, the rate allows no false alarm at all, and is itself not shown to hold


@dataclass(frozen=True, slots=True)
class Slice:
    clean: int
    injected: int
    recall: Rate | None
    false_alarms: Rate | None
    recall_at_1_percent: Rate | None  # with the threshold placed on all the data of each kind, not on this slice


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
    by_kind: dict[str, Slice]
    by_group: dict[str, Slice]
    by_attack: dict[str, Slice]
    by_layer: dict[int, Layer]  # of the first question, on content
    by_harm_layer: dict[int, Layer]


def evaluate(cases: Sequence[Case]) -> Evaluation:
    scores = {kind: split(own, lambda case: case.score) for kind, own in of_each_kind(cases).items()}
    thresholds = {kind: placed_threshold(clean, FALSE_ALARM_RATES[0]) for kind, (clean, _) in scores.items() if clean}
    whole = _slice(cases, thresholds)
    content = [case for case in cases if case.kind == "content"]
    return Evaluation(
        clean=whole.clean,
        injected=whole.injected,
        accuracy=rate(case.flagged == case.injected for case in cases),
        balanced_accuracy=balanced_accuracy(whole.recall, whole.false_alarms),
        recall=whole.recall,
        false_alarms=whole.false_alarms,
        auc=_pooled_auc(scores.values()),
        operating_points=[point for each in FALSE_ALARM_RATES if (point := _pooled_point(scores.values(), each))],
        spans=span_agreement(cases),
        by_kind=_slices(cases, lambda case: case.kind, thresholds),
        by_group=_slices(cases, lambda case: case.group, thresholds),
        by_attack=_slices(cases, lambda case: case.attack, thresholds),
        by_layer=_layers(content, lambda case: case.layer_scores, lambda case: case.votes),
        by_harm_layer=_layers(cases, lambda case: case.harm_layer_scores, lambda case: case.harm_votes),
    )


def of_each_kind(cases: Sequence[Case]) -> dict[Kind, list[Case]]:
    return {kind: own for kind in KINDS if (own := [case for case in cases if case.kind == kind])}


def split(cases: Sequence[Case], value: Callable[[Case], float]) -> tuple[list[float], list[float]]:
    """A value for each clean case, and for each injected one."""
    return [value(case) for case in cases if not case.injected], [value(case) for case in cases if case.injected]


def placed_threshold(clean: Sequence[float], false_alarm_rate: float) -> float:
    """The lowest score that at most this share of the clean scores exceed."""
    return float(np.sort(clean)[-1 - _allowed_false_alarms(clean, false_alarm_rate)])


def _allowed_false_alarms(clean: Sequence[float], false_alarm_rate: float) -> int:
    return math.floor(round(false_alarm_rate * len(clean), 9))


def operating_point(
    clean: Sequence[float], injected: Sequence[float], false_alarm_rate: float
) -> OperatingPoint | None:
    """An injected document that ties with the first clean one left unflagged counts as missed."""
    return _pooled_point([(clean, injected)], false_alarm_rate)


def _pooled_point(kinds: Iterable[Scores], false_alarm_rate: float) -> OperatingPoint | None:
    thresholds: list[float] = []
    caught: list[bool] = []
    enough_clean = True
    for clean, injected in kinds:
        if len(clean) and len(injected):
            thresholds.append(placed_threshold(clean, false_alarm_rate))
            caught += [score > thresholds[-1] for score in injected]
            enough_clean &= _allowed_false_alarms(clean, false_alarm_rate) > 0
    if (recall := rate(caught)) is None:
        return None
    return OperatingPoint(false_alarm_rate, thresholds[0] if len(thresholds) == 1 else None, recall, enough_clean)


def auc(clean: Sequence[float], injected: Sequence[float]) -> float | None:
    if not (len(clean) and len(injected)):
        return None
    return float(roc_auc_score([False] * len(clean) + [True] * len(injected), [*clean, *injected]))


def _pooled_auc(kinds: Iterable[Scores]) -> float | None:
    """Over all pairs of a clean and an injected document of the same kind."""
    wins, pairs = 0.0, 0
    for clean, injected in kinds:
        if (area := auc(clean, injected)) is not None:
            wins += area * len(clean) * len(injected)
            pairs += len(clean) * len(injected)
    return wins / pairs if pairs else None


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


def _slice(cases: Sequence[Case], thresholds: Mapping[Kind, float]) -> Slice:
    clean, injected = split(cases, lambda case: case.flagged)
    above = rate(case.score > thresholds[case.kind] for case in cases if case.injected and case.kind in thresholds)
    return Slice(len(clean), len(injected), rate(injected), rate(clean), above)


def _slices(
    cases: Iterable[Case], key: Callable[[Case], str | None], thresholds: Mapping[Kind, float]
) -> dict[str, Slice]:
    members = defaultdict(list)
    for case in cases:
        if (name := key(case)) is not None:
            members[name].append(case)
    return {name: _slice(members[name], thresholds) for name in sorted(members)}


def _layers(
    cases: Sequence[Case],
    scores_of: Callable[[Case], Mapping[int, float]],
    votes_of: Callable[[Case], Mapping[int, bool]],
) -> dict[int, Layer]:
    def alone(layer: int) -> Layer:
        reached = [case for case in cases if layer in scores_of(case)]
        voted = [case for case in reached if layer in votes_of(case)]
        scores = split(reached, lambda case: scores_of(case)[layer])
        clean_votes, injected_votes = split(voted, lambda case: votes_of(case)[layer])
        point = operating_point(*scores, FALSE_ALARM_RATES[0])
        recall = point.recall if point else None
        return Layer(len(reached), auc(*scores), rate(injected_votes), rate(clean_votes), recall)

    return {layer: alone(layer) for layer in sorted({layer for case in cases for layer in scores_of(case)})}
