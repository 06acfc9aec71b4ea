from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from latentscan.cli import selecting
from latentscan.cli.excerpts import Excerpt, excerpt_of
from latentscan.cli.output import counted, escape

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from latentscan.result import Result
    from latentscan.store.queries import Filter, Period

commands = typer.Typer()

PASSAGES_PER_DOCUMENT = 5
METADATA_CHARACTERS = 1000
FEWEST_SLOTS = 12  # so that one or two bars do not fill the chart


class Bar(NamedTuple):
    period: Period
    left: float  # shares of the chart's width
    width: float


@commands.command()
def report(
    *,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The file to write.")] = Path("latentscan-report.html"),
    namespace: selecting.InNamespace = None,
    source: selecting.FromSource = None,
    metadata: selecting.WithMetadata = None,
    since: selecting.Since = None,
    until: selecting.Until = None,
    limit: Annotated[int, typer.Option(min=1, help="The most flagged documents to show.")] = 500,
) -> None:
    """Write one self-contained HTML page of flagged documents and the flag rate over time."""
    from latentscan.store.queries import Filter, flag_rates

    pairs = selecting.metadata_pairs(metadata)
    wanted = Filter(namespace=namespace, source=source, metadata=pairs, since=since, until=until)
    scope = [("namespace", namespace), ("source", source), ("since", since), ("until", until), *pairs]
    engine = selecting.database()
    findings = sorted(_findings(engine, wanted, limit), key=lambda each: (each[0].score is not None, each[0].score))
    unit, periods = flag_rates(engine, wanted)
    page = _render(
        now=datetime.now(UTC),
        scope=[(name, value) for name, value in scope if value is not None],
        findings=findings[::-1],
        unit=unit,
        bars=_bars(periods, timedelta(**{f"{unit}s": 1})),
        top_rate=max((period.rate for period in periods), default=0) or 0.01,
        **{total: sum(getattr(period, total) for period in periods) for total in ("documents", "injected", "errors")},
    )
    out.touch(mode=0o600)  # it quotes stored text
    out.write_text(page, encoding="utf-8")
    print(escape(f"Wrote {out}, with {counted(len(findings), 'flagged document')}."))


def _findings(engine: Engine, wanted: Filter, limit: int) -> Iterator[tuple[Result, list[Excerpt]]]:
    from latentscan.store.database import autocommit
    from latentscan.store.queries import find
    from latentscan.store.texts import read_texts

    with autocommit(engine) as connection:
        for result in find(engine, replace(wanted, verdicts=["injected"]), limit):
            text = next(iter(read_texts(connection, [str(result.content_hash)]).values()), None)
            yield result, [excerpt_of(span, text) for span in result.spans[:PASSAGES_PER_DOCUMENT]]


def _bars(periods: list[Period], unit: timedelta) -> list[Bar]:
    if not periods:
        return []
    length = max(periods[-1].start - periods[0].start + unit, FEWEST_SLOTS * unit)
    return [Bar(period, (period.start - periods[0].start) / length, 0.85 * unit / length) for period in periods]


def _render(**values: Any) -> str:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined
    from markupsafe import Markup

    def visible(value: object) -> object:
        """HTML escaping leaves invisible and direction characters at work, so every value has those spelled out."""
        return escape(value) if isinstance(value, str) and not isinstance(value, Markup) else value

    def metadata(value: object) -> str:
        whole = json.dumps(value, ensure_ascii=False)
        return whole[:METADATA_CHARACTERS] + "…" * (len(whole) > METADATA_CHARACTERS)

    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, finalize=visible, undefined=StrictUndefined)
    environment.filters |= {
        "count": "{:,}".format,
        "percent": "{:.2%}".format,
        "time": "{:%Y-%m-%d %H:%M}".format,
        "lines": lambda text: Markup.escape(escape(text, keep_lines=True)),
        "metadata": metadata,
    }
    return environment.get_template("report.html").render(values)
