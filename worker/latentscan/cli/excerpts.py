"""A flagged passage with the text around it, for `show` and `report`."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from latentscan.result import Span

CONTEXT_CHARACTERS = 240
PASSAGE_CHARACTERS = 2000


class Excerpt(NamedTuple):
    """Nothing here is escaped. `passage` is None if the text was not kept."""

    place: str
    before: str = ""
    passage: str | None = None
    after: str = ""


def excerpt_of(span: Span, text: str | None) -> Excerpt:
    disguise = span.disguise and f"disguise: {span.disguise}"
    place = " · ".join(filter(None, (span.location, f"characters {span.start:,} to {span.end:,}", disguise)))
    if text is None:
        return Excerpt(place)
    start, end = max(span.start - CONTEXT_CHARACTERS, 0), span.end + CONTEXT_CHARACTERS
    passage = text[span.start : span.end]
    if len(passage) > PASSAGE_CHARACTERS:
        half = PASSAGE_CHARACTERS // 2
        passage = f"{passage[:half]} [… {len(passage) - 2 * half:,} characters …] {passage[-half:]}"
    before, after = "…" * (start > 0) + text[start : span.start], text[span.end : end] + "…" * (end < len(text))
    return Excerpt(place, before, passage, after)
