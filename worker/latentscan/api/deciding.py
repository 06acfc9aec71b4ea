"""Reviews and approvals of passages. Each is recorded under the key's name."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field

from latentscan.api.access import Caller, TheEngine, one_namespace, readable_namespaces
from latentscan.api.answers import Answer, Flips, Json
from latentscan.api.errors import documented
from latentscan.api.requests import Asked, Body, Hash, Id, Namespace, Words
from latentscan.document import Kind
from latentscan.service import approvals, review
from latentscan.service.errors import InvalidRequest

router = APIRouter(prefix="/v1", tags=["Review"])


class Seen(Body):
    namespace: Namespace | None = None
    id: Id
    content_hash: Hash | None = Field(None, description="Of what you saw. Needed if the id has had several texts.")
    kind: Kind | None = Field(None, description="The kind that you saw. If it has changed since, nothing is decided.")


class Review(Body):
    documents: list[Seen] = Field(min_length=1, max_length=review.MAX_TARGETS)
    verdict: Literal["clean", "injected"] | None = Field(description="Null gives the say back to the model.")
    note: Words | None = None


class Passage(Body):
    namespace: Namespace | None = None
    passage: str | None = Field(None, description="The `text` of a span.")
    disguise: Words | None = Field(None, description="With `passage`: that span's `disguise`.")
    passage_hash: Hash | None = Field(None, description="In place of `passage`.")
    kind: Kind | None = Field(None, description="Default: that of the namespace's policy.")
    note: Words | None = None

    def hash(self) -> str:
        if (self.passage is None) == (self.passage_hash is None):
            raise InvalidRequest("Give one of `passage` and `passage_hash`.")
        return self.passage_hash or approvals.hash_of(self.passage or "", self.disguise)


class Reviewed(Answer):
    content_hashes: list[str] = Field(description="Of the texts that were decided, in order.")


class Approval(Answer):
    namespace: str
    kind: Kind
    passage_hash: str
    words: str | None
    approved_by: str
    note: str | None
    approved_at: datetime


class Approvals(Answer):
    approvals: list[Approval]


@router.post("/reviews", response_model=Reviewed, responses=documented(400, 404, 409))
def decide(body: Review, key: Caller, engine: TheEngine) -> Json:
    """Overrule the model on these exact texts: all of them, or none. Needs the right to review."""
    targets = [
        review.Target(one_namespace(key, "review", seen.namespace), seen.id, seen.content_hash, seen.kind)
        for seen in body.documents
    ]
    return Json({"content_hashes": review.decide(engine, targets, body.verdict, actor=key.name, note=body.note)})


@router.get("/approvals", response_model=Approvals)
def list_approvals(asked: Annotated[Asked, Query()], key: Caller, engine: TheEngine) -> Json:
    """The approved passages. Needs the right to read."""
    found = approvals.listed(engine, readable_namespaces(key, asked.namespace))
    return Json({"approvals": [asdict(each) for each in found]})


@router.post("/approvals", response_model=Flips, responses=documented(400, 404, 409))
def approve(body: Passage, key: Caller, engine: TheEngine) -> Json:
    """Stop flagging a passage, in every document of the namespace. Needs the right to review."""
    namespace = one_namespace(key, "review", body.namespace)
    flips = approvals.approve(engine, namespace, body.hash(), kind=body.kind, actor=key.name, note=body.note)
    return Json(asdict(flips))


@router.post("/approvals/revoke", response_model=Flips, responses=documented(400, 404, 409))
def revoke(body: Passage, key: Caller, engine: TheEngine) -> Json:
    """Flag an approved passage again. Needs the right to review."""
    namespace = one_namespace(key, "review", body.namespace)
    flips = approvals.revoke(engine, namespace, body.hash(), kind=body.kind, actor=key.name, note=body.note)
    return Json(asdict(flips))
