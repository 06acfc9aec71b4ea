"""Looking at what is stored. Every route here needs the right to read."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field

from latentscan.api import answers
from latentscan.api.access import Caller, TheBackend, TheEngine, one_namespace, readable_namespaces
from latentscan.api.answers import Answer, Json, result_json
from latentscan.api.errors import Missing, documented
from latentscan.api.requests import MAX_DOCUMENTS, Asked, Hash, Id, Passages, Words
from latentscan.document import Kind, Receipt
from latentscan.result import Verdict
from latentscan.service import feed, filters, search
from latentscan.service.errors import InvalidRequest

router = APIRouter(prefix="/v1", tags=["Read"])

Limit = Annotated[int, Field(ge=1, le=MAX_DOCUMENTS)]
Moment = Annotated[str, Field(description="ISO 8601, in UTC unless it says; or 90m, 24h or 7d for that long ago.")]


class OneVerdict(Asked):
    id: Id | None = None
    content_hash: Hash | None = None
    kind: Kind | None = Field(None, description="A verdict on the other kind is no answer.")
    passages: bool = Field(False, description="Add each span's `text`, for a file or for an id with a hash.")


class Verdicts(Asked):
    verdict: list[Verdict] = Field([], description="Any of these.")
    kind: Kind | None = None
    source: Words | None = None
    file: Id | None = None
    metadata: list[Words] = Field([], description="KEY=VALUE")
    since: Moment | None = None
    until: Moment | None = None
    min_score: float | None = None
    max_score: float | None = None
    bundle: Words | None = None
    unreviewed: bool = False
    limit: Limit = 100
    cursor: str | None = Field(None, description="From the page before, which had the same filters.")
    passages: Passages = False


class Changes(Asked):
    after: int = Field(0, ge=0, lt=2**53, description="The number of the last change that you have handled.")
    since: Moment | None = None
    limit: Limit = MAX_DOCUMENTS


class OneText(Asked):
    id: Id
    content_hash: Hash | None = Field(None, description="Default: that of the last text processed.")


class OneRedaction(OneText):
    replacement: str = Field("[removed]", max_length=200)


class Page(Answer):
    results: list[answers.Result]
    cursor: str | None = Field(description="Null on the last page.")


class Change(Answer):
    change: int
    changed_at: datetime
    namespace: str
    id: str
    content_hash: str | None
    verdict: Verdict | Literal["forgotten"]
    cause: str
    kind: Kind | None
    file: str | None
    file_hash: str | None
    copy_of: str | None


class Feed(Answer):
    changes: list[Change]
    after: int = Field(description="Ask with this next, and you miss none.")


class Text(Answer):
    text: str


class Redaction(Text):
    result: answers.Result


@router.get("/verdict", response_model=answers.Result, responses=documented(404))
def verdict(asked: Annotated[OneVerdict, Query()], key: Caller, backend: TheBackend) -> Json:
    """The result on what was last processed under an id, on a text under any id, or on that content under that id."""
    namespace = one_namespace(key, "read", asked.namespace)
    if asked.id and asked.content_hash:
        # A text file's bytes hash like its text, and then both must be clean.
        receipts = [Receipt(namespace, asked.id, asked.content_hash, is_file=is_file) for is_file in (True, False)]
        result = min(filter(None, backend.by_receipts(receipts)), key=lambda found: found.clean, default=None)
    elif asked.content_hash:
        result = backend.by_content(asked.content_hash, namespace, asked.kind)
    elif asked.id:
        result = backend.by_id(asked.id, namespace)
    else:
        raise InvalidRequest("Give an `id`, a `content_hash` or both.")
    if result is None or asked.kind not in (None, result.kind):
        raise Missing("No such document is stored in this namespace. It may still be queued.")
    return Json(result_json(result, asked.passages))


@router.get("/verdicts", response_model=Page)
def verdicts(asked: Annotated[Verdicts, Query()], key: Caller, engine: TheEngine) -> Json:
    """Each document's current verdict: newest first, or highest score first with a score filter."""
    wanted = search.Filter(
        namespaces=readable_namespaces(key, asked.namespace),
        verdicts=asked.verdict,
        metadata=filters.metadata_pairs(asked.metadata),
        since=_moment(asked.since),
        until=_moment(asked.until),
        **asked.model_dump(include={"kind", "source", "file", "min_score", "max_score", "bundle", "unreviewed"}),
    )
    page = search.page(engine, wanted, asked.limit, asked.cursor, asked.passages)
    return Json({"results": [result_json(result, asked.passages) for result in page.results], "cursor": page.cursor})


@router.get("/changes", response_model=Feed, responses=documented(410))
def changes(asked: Annotated[Changes, Query()], key: Caller, engine: TheEngine) -> Json:
    """Documents whose text or verdict changed, oldest first."""
    namespaces = readable_namespaces(key, asked.namespace)
    found = list(
        feed.changes(engine, asked.after, since=_moment(asked.since), namespaces=namespaces, limit=asked.limit)
    )
    return Json({"changes": [each._asdict() for each in found], "after": found[-1].change if found else asked.after})


@router.get("/text", response_model=Text, responses=documented(404))
def text(asked: Annotated[OneText, Query()], key: Caller, engine: TheEngine) -> Json:
    """The text that was scanned, such as that of a file, whatever its verdict."""
    kept = search.record(engine, asked.id, one_namespace(key, "read", asked.namespace), asked.content_hash).text
    if kept is None:
        raise Missing("This document's text is not kept.")
    return Json({"text": kept})


@router.get("/redacted", response_model=Redaction, responses=documented(404, 409))
def redacted(asked: Annotated[OneRedaction, Query()], key: Caller, engine: TheEngine) -> Json:
    """The text with each flagged passage replaced. An error is refused, as nobody knows what to remove from it."""
    namespace = one_namespace(key, "read", asked.namespace)
    result, safe = search.redacted_text(engine, asked.id, namespace, asked.content_hash, asked.replacement)
    return Json({"text": safe, "result": result_json(result)})


def _moment(written: str | None) -> datetime | None:
    return None if written is None else filters.moment(written)
