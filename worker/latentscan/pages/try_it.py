"""Scanning a pasted text or an uploaded file, as any producer would."""

import hashlib
from collections import Counter
from typing import Any

from fastapi import APIRouter
from starlette.datastructures import FormData, UploadFile
from starlette.responses import RedirectResponse, Response

from latentscan.client import AsyncClient
from latentscan.document import MAX_FILE_BYTES, Document, File, content_hash
from latentscan.pages.rendering import document_link, link
from latentscan.pages.visit import SentForm, SignedIn, written
from latentscan.service.errors import InvalidRequest
from latentscan.service.wording import SHORT_HASH, counted

router = APIRouter(prefix="/try")

SOURCE = "try-it"
QUEUE_SECONDS = 5
WAIT_SECONDS = 60


@router.get("")
def ask_for_text(visit: SignedIn) -> Response:
    return visit.show("try.html", "/try", source=SOURCE, namespaces=visit.namespaces())


@router.post("")
async def scan(visit: SignedIn, form: SentForm) -> Response:
    namespace = written(form, "namespace") or visit.key.default_namespace
    visit.key.require("scan", namespace)
    client: AsyncClient = visit.request.app.state.client
    sent = await _document_in(form, namespace=namespace, kind=written(form, "kind") or None, source=SOURCE)
    [receipt] = await client.enqueue_many([sent], priority="urgent", timeout=QUEUE_SECONDS)
    results = [await client.wait(receipt, WAIT_SECONDS)]
    if isinstance(sent, File):
        results = await client.file_results(receipt) or results
    if len(results) == 1:
        return RedirectResponse(document_link(results[0]), 303)
    counts = Counter(result.verdict for result in results)
    summary = f"{counts['clean']:,} clean, {counts['injected']:,} injected, {counted(counts['error'], 'error')}"
    rows = link("/documents", namespace=namespace, file=sent.id)
    return visit.go_to(rows, f"The file holds {len(results):,} documents: {summary}.")


async def _document_in(form: FormData, **fields: Any) -> Document | File:
    """Its id holds its hash, so that it takes the place of nothing else."""
    text, upload = written(form, "text").replace("\r\n", "\n"), form.get("file")
    if isinstance(upload, UploadFile) and upload.filename:
        if text.strip():
            raise InvalidRequest("Give a text or a file, not both.")
        data = await upload.read(MAX_FILE_BYTES + 1)
        return File(data, f"{SOURCE}/{hashlib.sha256(data).hexdigest()[:SHORT_HASH]}/{upload.filename}", **fields)
    if not text:
        raise InvalidRequest("Paste a text or choose a file first.")
    return Document(text, f"{SOURCE}/{content_hash(text)[:SHORT_HASH]}", **fields)
