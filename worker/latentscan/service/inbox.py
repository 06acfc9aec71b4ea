"""What awaits review, in groups of documents that were flagged for the same passages or failed in the same way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Engine

from latentscan.result import Result, Span
from latentscan.service.errors import Conflict, InvalidRequest
from latentscan.service.excerpts import PASSAGE_CHARACTERS, Excerpt, ShownPassage
from latentscan.service.review import MAX_TARGETS, Target
from latentscan.service.wording import shortened
from latentscan.store import inbox
from latentscan.store.inbox import StoredGroup, waiting
from latentscan.store.queries import Filter

__all__ = ["Group", "Inbox", "groups", "members", "waiting"]

PASSAGES_SHOWN = 5
CONTEXT_CHARACTERS = 110
CUT_WORD = re.compile(r"\A[^\W_]{0,20} ")  # what is left of one where the context begins


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    ticket: str  # names the documents that the group had when it was shown
    documents: int
    example: Result
    passages: list[ShownPassage]  # of the example, each wording once
    shown_whole: bool  # whether these show all that is flagged, and all was read

    @property
    def approvable(self) -> bool:
        return self.shown_whole and all(passage.hash for passage in self.passages)


class Inbox(NamedTuple):
    groups: list[Group]
    total: int
    documents: int


def groups(engine: Engine, wanted: Filter, limit: int, offset: int = 0, within: str | None = None) -> Inbox:
    """The largest groups first, or `within` one group each of its documents."""
    found = inbox.groups(engine, wanted, limit, offset, within)
    distinct = [_distinct_passages(group) for group in found.groups]
    asked = [
        (str(group.example.content_hash), *_range_around(span))
        for group, passages in zip(found.groups, distinct, strict=True)
        for span, _ in passages[:PASSAGES_SHOWN]
    ]
    pieces = iter(inbox.pieces(engine, asked))
    listed = []
    for group, passages in zip(found.groups, distinct, strict=True):
        shown = [ShownPassage(_excerpt(span, next(pieces)), hash) for span, hash in passages[:PASSAGES_SHOWN]]
        all_shown = 0 < len(passages) <= PASSAGES_SHOWN and all(each.excerpt.whole for each in shown)
        ticket = f"{group.name}.{group.last_change}"
        whole = all_shown and not group.example.unread
        listed.append(Group(group.name, ticket, group.documents, group.example, shown, whole))
    return Inbox(listed, found.total, found.documents)


def members(engine: Engine, wanted: Filter, tickets: Sequence[str], within: str | None = None) -> list[Target]:
    """The documents that these groups had when they were shown, and that still await review; at most MAX_TARGETS."""
    last_changes = {}
    for ticket in tickets:
        name, _, change = ticket.partition(".")
        if not (change.isascii() and change.isdigit() and len(change) < 19):
            raise InvalidRequest("This names no group. Load the inbox again.")
        last_changes[name] = int(change)
    if not last_changes:
        raise InvalidRequest("Select at least one group first.")
    if not (found := inbox.members(engine, wanted, last_changes, MAX_TARGETS, within)):
        raise Conflict("These documents have been decided about or have changed since you saw them. Nothing was done.")
    return found


def _distinct_passages(group: StoredGroup) -> list[tuple[Span, str | None]]:
    if group.example.verdict == "error":
        return []
    first: dict[object, tuple[Span, str | None]] = {}
    for span, hash in zip(group.example.spans, group.passage_hashes, strict=True):
        first.setdefault(hash or span, (span, hash))
    return list(first.values())


def _range_around(span: Span) -> tuple[int, int]:
    """One character more than is shown, which tells whether the text goes on."""
    end = min(span.end, span.start + PASSAGE_CHARACTERS)
    return max(span.start - CONTEXT_CHARACTERS, 0), end + CONTEXT_CHARACTERS + 1


def _excerpt(span: Span, piece: str | None) -> Excerpt:
    if piece is None:
        return Excerpt(span)
    offset, _ = _range_around(span)
    start, end = span.start - offset, span.end - offset
    before = "…" + CUT_WORD.sub("", piece[:start]) if offset else piece[:start]
    if (left_out := end - start - PASSAGE_CHARACTERS) > 0:
        beginning = piece[start : start + PASSAGE_CHARACTERS]
        return Excerpt(span, before, f"{beginning} [… {left_out:,} characters]", "", left_out)
    return Excerpt(span, before, piece[start:end], shortened(piece[end:], CONTEXT_CHARACTERS))
