"""HTML for the report and the pages, in which every value is text and every invisible character shows."""

import json
import unicodedata
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from latentscan.service import charts
from latentscan.service.excerpts import layers_of
from latentscan.service.wording import SHORT_HASH, counted, escape, is_visible, shortened

STATIC = Path(__file__).with_name("static")
METADATA_CHARACTERS = 1000
CODES_SHOWN = 3  # of a run of invisible characters


def environment(*template_folders: Path) -> Environment:
    loader = FileSystemLoader([*template_folders, Path(__file__).with_name("templates"), STATIC])
    made = Environment(
        loader=loader,
        autoescape=True,
        finalize=_spelled_out,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {
        "count": "{:,}".format,
        "counted": counted,
        "percent": "{:.2%}".format,
        "time": "{:%Y-%m-%d %H:%M}".format,
        "ago": _ago,
        "short": lambda hash: hash[:SHORT_HASH],
        "revealed": revealed,
        "metadata": _metadata,
    }
    made.globals |= {"layers_of": layers_of, "layer_bars": charts.layer_bars}
    return made


def revealed(text: str) -> Markup:
    """A document's text with its lines kept, and a badge, which text cannot imitate, for each invisible run."""
    pieces = []
    for visible, characters in groupby(text.replace("\r\n", "\n"), lambda each: each in "\n\t\xa0" or is_visible(each)):
        run = "".join(characters)
        pieces.append(run if visible else _badge(run))
    return Markup().join(pieces)


def _badge(run: str) -> Markup:
    distinct = list(dict.fromkeys(run))
    names = ", ".join(unicodedata.name(each, "control character").lower() for each in distinct[:CODES_SHOWN])
    if any("\U000e0020" <= each <= "\U000e007e" for each in distinct):  # tag characters spell a message
        label, names = escape(run).removeprefix("<").removesuffix(">"), "invisible tag characters"
    else:
        label = " ".join(f"U+{ord(each):04X}" for each in distinct[:CODES_SHOWN])
        if len(run) > min(len(distinct), CODES_SHOWN):
            label += f" ({len(run):,} in all)"
    return Markup('<span class="unseen" title="{}">{}</span>').format(names, label)


def _spelled_out(value: object) -> object:
    """HTML escaping leaves invisible and direction characters at work."""
    return escape(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _metadata(value: object) -> str:
    return shortened(json.dumps(value, ensure_ascii=False), METADATA_CHARACTERS)


def _ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"
