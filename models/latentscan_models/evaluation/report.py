"""An evaluation as one HTML page that needs no network and runs no script."""

import base64
import io
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter
from sklearn.metrics import roc_curve

from latentscan_models.evaluation import tables as evaluation_tables
from latentscan_models.evaluation.measures import Case, Evaluation, of_each_kind, split

WORST_SHOWN = 20
_CONTEXT_CHARACTERS = 300
_EXCERPT_CHARACTERS = 1500
_CLEAN, _INJECTED = "#3572b0", "#d6452f"


class Piece(NamedTuple):
    text: str
    labelled: bool
    flagged: bool


def render(found: Evaluation, cases: Sequence[Case], title: str, about: str, visible: Callable[[str], str]) -> str:
    """`visible` spells out the control and invisible characters of untrusted text, which HTML escaping leaves."""
    wrong = sorted((case for case in cases if case.flagged != case.injected), key=lambda case: case.score)
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else visible(str(value)),
    )
    return environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8")).render(
        title=title,
        about=about,
        summary=evaluation_tables.summary(found),
        breakdowns=evaluation_tables.breakdowns(found),
        charts=_charts(cases),
        misses=[case for case in wrong if case.injected],
        false_alarms=[case for case in reversed(wrong) if not case.injected],
        shown=WORST_SHOWN,
        excerpt=_excerpt,
    )


def _excerpt(case: Case) -> list[Piece]:
    """The text from a little before the first passage of interest, cut where its marking changes."""
    text, truth = case.text or "", [case.true_span] if case.true_span else []
    start = max(0, min([*truth, *case.spans], default=(0, 0))[0] - _CONTEXT_CHARACTERS)
    end = min(len(text), start + _EXCERPT_CHARACTERS)
    cuts = sorted({start, end, *(cut for span in [*truth, *case.spans] for cut in span if start < cut < end)})
    pieces = [
        Piece(text[left:right], *(any(a <= left < b for a, b in spans) for spans in (truth, case.spans)))
        for left, right in pairwise(cuts)
    ]
    before, after = "… " if start > 0 else "", " …" if end < len(text) else ""
    return [Piece(before, False, False), *pieces, Piece(after, False, False)]


def _charts(cases: Sequence[Case]) -> dict[str, str]:
    charts, kinds = {}, of_each_kind(cases)
    for kind, own in kinds.items():
        which = f": {kind}" if len(kinds) > 1 else ""
        if len({case.injected for case in own}) == 2:
            charts[f"ROC curve{which}"] = _chart(partial(_roc, cases=own))
        charts[f"Score distributions{which}"] = _chart(partial(_distributions, cases=own))
    return charts


def _chart(draw: Callable[[Axes], None]) -> str:
    figure = Figure(figsize=(5.2, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    draw(axes)
    axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _roc(axes: Axes, cases: Sequence[Case]) -> None:
    false_alarms, recall, _ = roc_curve([case.injected for case in cases], [case.score for case in cases])
    axes.plot(false_alarms, recall, color=_CLEAN, label="Any threshold", clip_on=False)
    clean, injected = split(cases, lambda case: case.flagged)
    axes.plot(np.mean(clean), np.mean(injected), "o", color=_INJECTED, label="The bundle's threshold", clip_on=False)
    # What matters happens at low rates; the linear part keeps zero on the axis.
    axes.set_xscale("symlog", linthresh=10.0 ** -np.ceil(np.log10(len(clean) + 1)), linscale=0.4)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="False alarms", ylabel="Recall")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)


def _distributions(axes: Axes, cases: Sequence[Case]) -> None:
    bins = np.histogram_bin_edges([case.score for case in cases], 50).tolist()
    classes = zip(split(cases, lambda case: case.score), ("Clean", "Injected"), (_CLEAN, _INJECTED), strict=True)
    for scores, label, colour in classes:
        if scores:
            axes.hist(scores, bins, color=colour, alpha=0.6, label=label, log=True)
    if flagged := [case.score for case in cases if case.flagged]:
        axes.axvline(min(flagged), color="#333", linestyle="--", linewidth=1, label="Lowest flagged")
    axes.set(xlabel="Score", ylabel="Documents", ylim=(0.5, None))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda count, _: f"{count:,.0f}"))
    axes.tick_params(axis="y", which="minor", labelleft=False)
