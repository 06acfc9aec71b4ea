"""The one shape of every failure. None holds a verdict, so none can be taken for `clean`."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import Field
from starlette.exceptions import HTTPException

from latentscan.api import answers
from latentscan.api.answers import Answer, Json
from latentscan.document import MAX_FILE_BYTES, Receipt
from latentscan.errors import InvalidDocument, LatentscanError, QueueFull
from latentscan.result import RedactionError, WaitTimeout
from latentscan.service.errors import Conflict, InvalidRequest
from latentscan.store import errors as store
from latentscan.store.keys import Forbidden, InvalidKey, RateLimited

log = structlog.get_logger()

MAX_BODY_BYTES = MAX_FILE_BYTES + 2 * 2**20  # room for the largest file with its metadata
RETRY_SECONDS = 1


class Missing(LatentscanError):
    """What a route was asked for is not stored."""


MEANINGS = {
    400: "The body cannot be parsed.",
    401: "The key is missing, unknown or revoked.",
    403: "The key lacks the right or the namespace.",
    404: "No such thing is stored in this namespace.",
    409: "What is stored does not allow this.",
    410: "The database was restored from a backup. Start over, with `after=0`.",
    413: f"The body is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB. Send less in one request.",
    422: "A field is missing, malformed or past its limit.",
    429: "The key's rate limit is reached, or the queue is full. Repeat the request after `Retry-After` seconds.",
    503: "Redis or Postgres is unavailable. Repeat the request; the server's log has the cause.",
    504: "There is no verdict yet. The documents stay queued: pass `receipts` to POST /v1/results.",
}
CODES = {400: "malformed_body", 404: "no_such_route", 405: "method_not_allowed", 413: "too_large"}
KNOWN: Sequence[tuple[type[LatentscanError], int, str]] = (
    (InvalidKey, 401, "invalid_key"),
    (Forbidden, 403, "forbidden"),
    (store.NotStored, 404, "not_found"),
    (store.NoSuchText, 404, "not_found"),
    (Missing, 404, "not_found"),
    (store.UnknownPassage, 404, "not_found"),
    (store.HashNeeded, 409, "hash_needed"),
    (store.NotReviewable, 409, "conflict"),
    (Conflict, 409, "conflict"),
    (RedactionError, 409, "conflict"),
    (store.FeedRestarted, 410, "feed_restarted"),
    (InvalidDocument, 422, "invalid_request"),
    (InvalidRequest, 422, "invalid_request"),
    (store.InvalidPolicy, 422, "invalid_request"),
    (store.BadCursor, 422, "invalid_request"),
    (store.RowsRefused, 422, "invalid_request"),
    (RateLimited, 429, "rate_limited"),
    (QueueFull, 429, "queue_full"),
    (WaitTimeout, 504, "timeout"),
)


class Problem(Answer):
    code: str = Field(description="For programs.")
    message: str = Field(description="For people: the cause, and what to do.")
    receipts: list[answers.Receipt] = Field(
        [], description="Of the documents that were queued: a prefix of those sent."
    )


class Failure(Answer):
    error: Problem


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Failure, "description": MEANINGS[status]} for status in statuses}


def failure(
    status: int, code: str, message: str, receipts: Sequence[Receipt] = (), headers: Mapping[str, str] | None = None
) -> Json:
    problem: dict[str, Any] = {"code": code, "message": message}
    if receipts:
        problem["receipts"] = [receipt.to_dict() for receipt in receipts]
    return Json({"error": problem}, status, headers)


def failure_of(error: LatentscanError) -> Json:
    status, code = next((known[1:] for known in KNOWN if isinstance(error, known[0])), (503, "unavailable"))
    message, headers = str(error), {}
    if status == 503:
        log.warning("request failed", cause=message)
    if status in (503, 504):  # their own messages name servers, and advise operators
        message = MEANINGS[status]
    if isinstance(error, QueueFull):
        message = "The queue is full. Send the documents that have no receipt again after `Retry-After` seconds."
    if status in (429, 503):
        headers["Retry-After"] = str(error.retry_after if isinstance(error, RateLimited) else RETRY_SECONDS)
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return failure(status, code, message, getattr(error, "receipts", ()), headers)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(LatentscanError)
    async def ours(_: Request, error: LatentscanError) -> Json:
        return failure_of(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Json:
        problem = error.errors()[0]
        if problem["type"] == "json_invalid":
            return failure(400, CODES[400], f"The body is not valid JSON: {problem['ctx']['error']}.")
        if isinstance(error.body, bytes):
            return failure(422, "invalid_request", "Send JSON, with the header `Content-Type: application/json`.")
        place = ".".join(str(part)[:40] for part in problem["loc"][1:]) or problem["loc"][0]
        return failure(422, "invalid_request", f"{place}: {problem['msg'].removeprefix('Value error, ')}.")

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Json:
        message = f"{HTTPStatus(error.status_code).phrase}: GET /openapi.json describes the routes."
        if error.status_code in (400, 413):
            message = MEANINGS[error.status_code]
        headers = dict(error.headers or {})
        if error.status_code == 405 and (methods := app.openapi()["paths"].get(request.url.path)):
            headers["Allow"] = ", ".join(methods).upper()  # Starlette names only the first route's
        return failure(error.status_code, CODES.get(error.status_code, "refused"), message, headers=headers)

    @app.exception_handler(Exception)
    async def unexpected(_: Request, __: Exception) -> Json:
        return failure(500, "internal", "An unexpected failure. The server's log has the place; please report it.")
