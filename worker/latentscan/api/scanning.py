"""Sending texts, and waiting for their results."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from latentscan.api import answers
from latentscan.api.access import Caller, TheClient
from latentscan.api.answers import Answer, Json, result_json
from latentscan.api.errors import documented
from latentscan.api.requests import (
    MAX_DOCUMENTS,
    WAIT_SECONDS,
    Body,
    Held,
    Passages,
    Sent,
    Timeout,
    documents_of,
    receipt_of,
)
from latentscan.client import AsyncClient
from latentscan.document import Document, File, Priority, Unreadable
from latentscan.errors import LatentscanError
from latentscan.result import Result, WaitTimeout

router = APIRouter(prefix="/v1", tags=["Scan"])


class Enqueue(Body):
    documents: list[Sent] = Field(max_length=MAX_DOCUMENTS)
    priority: Priority = "normal"


class Scan(Enqueue):
    priority: Priority = "urgent"
    timeout: Timeout = WAIT_SECONDS
    passages: Passages = False
    redact: bool = Field(False, description="Add `redacted` to each result.")


class Await(Body):
    receipts: list[Held] = Field(max_length=MAX_DOCUMENTS)
    timeout: Timeout = 0
    wait_for: Literal["all", "first"] = "all"
    passages: Passages = False


class Scanned(answers.Result):
    redacted: str | None = Field(None, description="The text with each flagged passage removed; null for an error.")


class Scans(Answer):
    results: list[Scanned]


class Results(Answer):
    results: list[answers.Result | None] = Field(description="In order. Null: no verdict yet, and not clean.")


async def scan_documents(
    client: AsyncClient,
    documents: Sequence[Document | Unreadable | File],
    priority: Priority = "urgent",
    timeout: float = WAIT_SECONDS,
) -> list[Result]:
    """Each document's result, in order. An error carries the receipts of what was queued."""
    receipts = await client.enqueue_many(documents, priority=priority, timeout=0)
    try:
        return await client.wait(receipts, timeout)
    except LatentscanError as error:
        vars(error)["receipts"] = receipts
        raise


@router.post("/scan", response_model=Scans, responses=documented(400, 504))
async def scan(body: Scan, key: Caller, client: TheClient) -> Json:
    """Scan texts and wait for their results, which come in order. Needs the right to scan."""
    key.require("scan")
    documents = documents_of(body.documents, key)
    results = await scan_documents(client, documents, body.priority, body.timeout)
    shown = [result_json(result, body.passages) for result in results]
    if body.redact:
        for fields, result, sent in zip(shown, results, body.documents, strict=True):
            fields["redacted"] = None if sent.text is None or result.verdict == "error" else result.redact(sent.text)
    return Json({"results": shown})


@router.post("/enqueue", status_code=202, response_model=answers.Receipts, responses=documented(400))
async def enqueue(body: Enqueue, key: Caller, client: TheClient) -> Json:
    """Queue texts and get a receipt for each, in order. Needs the right to scan."""
    key.require("scan")
    receipts = await client.enqueue_many(documents_of(body.documents, key), priority=body.priority, timeout=0)
    return Json({"receipts": [receipt.to_dict() for receipt in receipts]}, 202)


@router.post("/results", response_model=Results, responses=documented(400))
async def results(body: Await, key: Caller, client: TheClient) -> Json:
    """The result on each receipt's exact content, waiting for up to `timeout`. Needs the right to read."""
    key.require("read")
    receipts = [receipt_of(held, key) for held in body.receipts]
    awaited = receipts if body.wait_for == "all" else receipts[:1]
    found: list[Result | None] = []
    if body.timeout:
        with suppress(WaitTimeout):
            found += await client.wait(awaited, body.timeout)
    if len(found) < len(receipts):
        found += await client.get_many(receipts[len(found) :])
    return Json({"results": [result and result_json(result, body.passages) for result in found]})
