"""A namespace's policy, and forgetting its documents."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from latentscan.api.access import Caller, TheBackend, TheEngine, one_namespace
from latentscan.api.answers import Answer, Flips, Json
from latentscan.api.errors import documented
from latentscan.api.requests import Asked, Body, Id, Namespace, Words
from latentscan.document import Kind
from latentscan.service import policies, removal
from latentscan.store.keys import Key

router = APIRouter(prefix="/v1", tags=["Administer"])


class NewPolicy(Body):
    namespace: Namespace | None = None
    kind: Kind = Field(description="Of the documents that name none.")
    false_alarm_rate: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        description="Null: the bundle's own threshold."
    )
    note: Words | None = None

    def for_key(self, key: Key) -> policies.Policy:
        return policies.Policy(one_namespace(key, "admin", self.namespace), self.kind, self.false_alarm_rate)


class Forget(Body):
    namespace: Namespace | None = None
    id: Id


class Policy(Answer):
    namespace: str
    kind: Kind
    false_alarm_rate: float | None


class Forgotten(Answer):
    forgotten: int = Field(description="How many stored documents were removed. Those still queued are barred too.")


@router.get("/policy", response_model=Policy)
def policy(asked: Annotated[Asked, Query()], key: Caller, engine: TheEngine) -> Json:
    """A namespace's default kind and strictness. Needs the right to read."""
    return Json(asdict(policies.of(engine, one_namespace(key, "read", asked.namespace))))


@router.post("/policy/preview", response_model=Flips, responses=documented(400))
def preview_policy(body: NewPolicy, key: Caller, engine: TheEngine) -> Json:
    """How many verdicts this policy would flip. Changes nothing. Needs the admin right."""
    return Json(asdict(policies.preview(engine, body.for_key(key))))


@router.put("/policy", response_model=Flips, responses=documented(400))
def set_policy(body: NewPolicy, key: Caller, engine: TheEngine) -> Json:
    """Set the policy, and say how many verdicts flipped. It runs no model. Needs the admin right."""
    return Json(asdict(policies.change(engine, body.for_key(key), actor=key.name, note=body.note)))


@router.post("/forget", response_model=Forgotten, responses=documented(400))
def forget(body: Forget, key: Caller, engine: TheEngine, backend: TheBackend) -> Json:
    """Remove a document, with its rows if it is a file, and its redacted copies. Needs the admin right."""
    namespace = one_namespace(key, "admin", body.namespace)
    return Json({"forgotten": removal.forget(engine, backend.queue, body.id, namespace, actor=key.name)})
