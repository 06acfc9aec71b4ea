"""One document's page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from latentscan.pages.asked import PageNumber
from latentscan.pages.deciding import decide
from latentscan.pages.visit import SentForm, SignedIn, written
from latentscan.result import Span
from latentscan.service import search
from latentscan.service.errors import InvalidRequest
from latentscan.service.excerpts import passages_of
from latentscan.service.review import Decision, Target, target_of
from latentscan_models.assessment import Kind

router = APIRouter()

# A page holds a part of a long text, so that it opens as quickly as a short one.
WINDOW_CHARACTERS = 20_000
PASSAGES_ON_A_PAGE = 10
DECISIONS: dict[str, Decision | None] = {"clean": "clean", "injected": "injected", "withdraw": None}


@dataclass(frozen=True, slots=True)
class Window:
    start: int
    end: int
    length: int  # of the whole text
    pieces: list[tuple[str, bool]]  # and whether each is flagged

    @property
    def is_part(self) -> bool:
        return self.end - self.start < self.length

    @property
    def earlier(self) -> int:
        return max(self.start - WINDOW_CHARACTERS, 0)


@router.get("/document")
def show_document(
    visit: SignedIn,
    *,
    namespace: str,
    id: str,
    hash: str | None = None,
    page: PageNumber = 1,
    at: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    visit.key.require("read", namespace)
    record = search.record(visit.engine, id, namespace, hash or None, visible=visit.key.namespaces)
    total = sum(passage.flags for passage in record.passages)
    on_this_page = slice((page - 1) * PASSAGES_ON_A_PAGE, page * PASSAGES_ON_A_PAGE)
    return visit.show(
        "document.html",
        "/documents",
        record=record,
        target=target_of(record.result),
        passages=passages_of(record, on_this_page, longest=WINDOW_CHARACTERS),
        total_passages=total,
        page=page,
        pages=math.ceil(total / PASSAGES_ON_A_PAGE),
        at=at,
        window=None if record.text is None else window_of(record.text, record.result.spans, at or 0),
    )


@router.post("/document")
def decide_about_document(
    visit: SignedIn, form: SentForm, *, namespace: str, id: str, hash: str, kind: Kind
) -> Response:
    if (action := written(form, "do")) not in DECISIONS:
        raise InvalidRequest("Choose clean, injected or withdraw.")
    return decide(visit, form, [Target(namespace, id, hash, kind)], DECISIONS[action])


def window_of(text: str, spans: Sequence[Span], at: int) -> Window:
    start = min(at, max(len(text) - WINDOW_CHARACTERS, 0))
    end = min(start + WINDOW_CHARACTERS, len(text))
    pieces, position = [], start
    for span in sorted(spans, key=lambda span: span.start):
        first, last = max(span.start, position), min(span.end, end)
        if first < last:
            pieces += [(text[position:first], False), (text[first:last], True)]
            position = last
    return Window(start, end, len(text), [*pieces, (text[position:end], False)])
