"""Uploading a file for the workers to read."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, UploadFile
from pydantic import BaseModel, ConfigDict, Field
from pydantic import Json as Encoded

from latentscan.api import answers
from latentscan.api.access import Caller, TheClient, one_namespace
from latentscan.api.answers import Answer, Json, result_json
from latentscan.api.errors import documented
from latentscan.api.requests import Body, Hash, Held, Id, Namespace, Passages, Timeout, receipt_of
from latentscan.api.scanning import scan_documents
from latentscan.document import File, Kind, Priority
from latentscan.service.errors import InvalidRequest
from latentscan.store.keys import Forbidden, Key

router = APIRouter(prefix="/v1", tags=["Files"])

FILE_WAIT_SECONDS = 120  # reading pictures takes a while


class Upload(BaseModel):
    model_config = ConfigDict(extra="forbid")

    # A list, so that a second file is refused and not dropped.
    file: list[UploadFile] = Field([], max_length=1, description="One file of at most 64 MiB.")
    url: str | None = Field(None, description="In place of `file`: an s3:// object. Needs a key for all namespaces.")
    sha256: Hash | None = Field(None, description="With `url`: the hash that the object's bytes must have.")
    id: Id | None = Field(None, description="Default: the file's name.")
    name: str | None = Field(None, description="Default: the name that the file was uploaded with.")
    namespace: Namespace | None = None
    kind: Kind | None = None
    source: str | None = None
    metadata: Encoded[dict[str, Any]] | None = Field(None, description="A JSON object.")
    format: str | None = None
    encoding: str | None = None
    text_column: str | None = None
    id_column: str | None = None
    allow_unread: bool = False
    skip_ocr: bool = False


class EnqueueFile(Upload):
    priority: Priority = "normal"


class ScanFile(Upload):
    priority: Priority = "urgent"
    timeout: Timeout = FILE_WAIT_SECONDS
    passages: Passages = False


class FileReceipt(Body):
    receipt: Held
    passages: Passages = False


class FileResults(Answer):
    results: list[answers.Result] | None = Field(description="Null until every document of the file is stored.")


class FileScan(Answer):
    results: list[answers.Result] = Field(description="One result, which covers every document in the file.")


async def _file(upload: Upload, key: Key) -> File:
    fields = {name: value for name, value in upload if name in Upload.model_fields and value is not None}
    fields["namespace"] = one_namespace(key, "scan", upload.namespace)
    if upload.url is not None and key.namespaces is not None:
        raise Forbidden(
            "Objects in S3 belong to no namespace, so only a key for all namespaces may name one. Upload it."
        )
    for part in fields.pop("file"):
        fields["data"] = await part.read()
        if part.filename:
            fields = {"id": part.filename, "name": part.filename} | fields
    return File(**fields)


@router.post("/scan/file", response_model=FileScan, responses=documented(400, 504))
async def scan_file(
    upload: Annotated[ScanFile, Form(media_type="multipart/form-data")], key: Caller, client: TheClient
) -> Json:
    """Have a file read and scanned, and wait for its result. Needs the right to scan."""
    results = await scan_documents(client, [await _file(upload, key)], upload.priority, upload.timeout)
    return Json({"results": [result_json(result, upload.passages) for result in results]})


@router.post("/enqueue/file", status_code=202, response_model=answers.Receipts, responses=documented(400))
async def enqueue_file(
    upload: Annotated[EnqueueFile, Form(media_type="multipart/form-data")], key: Caller, client: TheClient
) -> Json:
    """Queue a file and get its receipt. Needs the right to scan."""
    receipts = await client.enqueue_many([await _file(upload, key)], priority=upload.priority, timeout=0)
    return Json({"receipts": [receipt.to_dict() for receipt in receipts]}, 202)


@router.post("/results/file", response_model=FileResults, responses=documented(400))
async def file_results(body: FileReceipt, key: Caller, client: TheClient) -> Json:
    """The result of each row or member of a file. Needs the right to read."""
    receipt = receipt_of(body.receipt, key)
    if not receipt.is_file:
        raise InvalidRequest("This is the receipt of a text. Pass it to POST /v1/results.")
    results = await client.file_results(receipt)
    return Json({"results": results and [result_json(result, body.passages) for result in results]})
