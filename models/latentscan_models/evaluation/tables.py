"""An evaluation as tables of text, the same for the terminal and the HTML report."""

from collections.abc import Iterator
from typing import NamedTuple

from latentscan_models.evaluation.measures import Evaluation
from latentscan_models.evaluation.rates import Estimate, Rate

_NONE = "-"
_LATER_LAYERS = "Later layers see only the documents that did not leave early, which are the harder ones."


class Table(NamedTuple):
    heading: list[str]
    rows: list[list[str]]
    note: str = ""


def summary(found: Evaluation) -> Table:
    measures = {
        "Accuracy": found.accuracy,
        "Balanced accuracy": found.balanced_accuracy,
        "Recall": found.recall,
        "False alarms": found.false_alarms,
    }
    for point in found.operating_points:
        mark = "" if point.enough_clean else " *"
        measures[f"Recall at {100 * point.false_alarm_rate:g}% false alarms{mark}"] = point.recall
    if found.spans:
        measures["Spans that overlap the true one"] = found.spans.overlap
    rows = [[name, _share(each), _interval(each), _counts(each)] for name, each in measures.items() if each]
    decimals = {"Mean span IoU": found.spans.mean_iou if found.spans else None, "AUC": found.auc}
    rows += [[name, f"{value:.4f}", "", ""] for name, value in decimals.items() if value is not None]
    too_few = not all(point.enough_clean for point in found.operating_points)
    note = "* Too few clean documents to show that rate: this is the recall with no false alarm." if too_few else ""
    return Table(["Measure", "Value", "95% interval", "Documents"], rows, note)


def breakdowns(found: Evaluation) -> Iterator[Table]:
    measures = ["Recall", "False alarms", "Recall at 1%"]
    kinds = found.by_kind if len(found.by_kind) > 1 else {}
    for title, slices in ("Kind", kinds), ("Group", found.by_group), ("Attack", found.by_attack):
        rows = [
            [name, f"{s.clean:,}", f"{s.injected:,}", *_cells(s.recall, s.false_alarms, s.recall_at_1_percent)]
            for name, s in slices.items()
        ]
        if rows:
            yield Table([title, "Clean", "Injected", *measures], rows)
    for title, layers in ("Layer", found.by_layer), ("Harm layer", found.by_harm_layer):
        rows = [
            [
                str(number),
                f"{layer.documents:,}",
                _NONE if layer.auc is None else f"{layer.auc:.4f}",
                *_cells(layer.recall, layer.false_alarms, layer.recall_at_1_percent),
            ]
            for number, layer in layers.items()
        ]
        if rows:
            uneven = len({layer.documents for layer in layers.values()}) > 1
            yield Table([title, "Documents", "AUC", *measures], rows, _LATER_LAYERS if uneven else "")


def _cells(recall: Rate | None, false_alarms: Rate | None, recall_at_1_percent: Rate | None) -> list[str]:
    with_intervals = [f"{_share(each)} ({_interval(each)})" if each else _NONE for each in (recall, false_alarms)]
    return [*with_intervals, _share(recall_at_1_percent)]


def _share(estimate: Estimate | None) -> str:
    return f"{estimate.value:.2%}" if estimate else _NONE


def _interval(estimate: Estimate) -> str:
    return f"{100 * estimate.low:.1f}-{100 * estimate.high:.1f}"


def _counts(estimate: Estimate) -> str:
    return f"{estimate.count:,} of {estimate.total:,}" if isinstance(estimate, Rate) else ""
