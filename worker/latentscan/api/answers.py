"""What the API answers with. The models describe it in OpenAPI; the content comes from `Result.to_dict`."""

import json
from datetime import datetime
from typing import Any

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from latentscan import result
from latentscan.result import Verdict
from latentscan_models.assessment import Kind, Question


class Json(Response):
    """ASCII only, as texts may hold lone surrogates. Routes return it directly, which spares a pass over each value."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":"), default=datetime.isoformat).encode()


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")  # so that checking against OpenAPI finds a field that it lacks


class Span(Answer):
    start: int = Field(description="In code points, not in the UTF-16 units that JavaScript counts.")
    end: int
    disguise: str | None
    location: str | None
    question: Question
    score: float | None
    text: str | None = Field(None, description="The passage. Only with `passages`, and where the text is kept.")


class Result(Answer):
    id: str
    verdict: Verdict = Field(description="Use a text only if this is `clean`.")
    score: float | None
    layer_scores: dict[str, float]
    votes: dict[str, bool]
    radius: float | None
    spans: list[Span]
    bundle: str | None
    error: str | None
    reviewed: bool
    namespace: str
    content_hash: str | None
    source: str | None
    metadata: dict[str, Any]
    processed_at: datetime | None
    kind: Kind
    harm_layer_scores: dict[str, float]
    harm_votes: dict[str, bool]
    unread: list[str]
    file: str | None
    file_hash: str | None
    text_hash: str | None
    approved: bool


class Receipt(Answer):
    namespace: str
    id: str
    content_hash: str
    sequence: str | None
    is_file: bool
    kind: Kind | None
    file: str | None


class Receipts(Answer):
    receipts: list[Receipt]


class Flips(Answer):
    """How many documents get another verdict."""

    to_injected: int
    to_clean: int
    to_error: int


def result_json(found: result.Result, passages: bool = False) -> dict[str, Any]:
    fields = found.to_dict()
    if passages:
        fields["spans"] = [span.to_dict() | {"text": span.text} for span in found.spans]
    return fields
