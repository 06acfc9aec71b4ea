"""LiteLLM's generic guardrail: tool results are scanned as content, and tool definitions as instructions."""

import base64
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from latentscan.api.access import Caller, TheClient
from latentscan.api.answers import Answer
from latentscan.api.errors import documented
from latentscan.api.scanning import scan_documents
from latentscan.document import Document, File, Kind, content_hash
from latentscan.errors import InvalidDocument
from latentscan.service.json_text import JsonText

router = APIRouter(prefix="/beta", tags=["LiteLLM"])

MAX_ITEMS = 10_000
_FORMAT_WORDS = frozenset({"content", "description", "function", "object", "parameters", "properties", "text", "type"})
_FETCHED_BLOCKS = ("tool_result", "search_result")  # how Anthropic's types end for what a tool fetched


class LiteLLMOptions(BaseModel):
    allow_unread_parts: bool = Field(default=False, description="Pass pictures and files that cannot be read.")


class LiteLLMCall(BaseModel):
    """LiteLLM sends more fields, and adds to them often."""

    input_type: Literal["request", "response"]
    structured_messages: list[dict[str, Any]] | None = Field(None, max_length=MAX_ITEMS)
    tools: list[dict[str, Any]] | None = Field(None, max_length=MAX_ITEMS)
    texts: list[str] | None = Field(None, max_length=MAX_ITEMS, description="Scanned if there are no messages.")
    additional_provider_specific_params: LiteLLMOptions | None = None


class LiteLLMDecision(Answer):
    action: Literal["NONE", "BLOCKED"]
    blocked_reason: str | None = None


@router.post("/litellm_basic_guardrail_api", responses=documented(400, 504))
async def litellm_guardrail(body: LiteLLMCall, key: Caller, client: TheClient) -> LiteLLMDecision:
    """Block a call to a model if a tool's result or definition in it is not clean. Needs the right to scan."""
    key.require("scan")
    allow_unread = (body.additional_provider_specific_params or LiteLLMOptions()).allow_unread_parts
    known: dict[str, Any] = {"namespace": key.default_namespace, "source": "litellm"}
    documents: dict[str, Document | File] = {}
    files: list[bytes | None] = []
    for what, value, kind in _untrusted(body):
        try:
            text = JsonText(_without_files(value, files) if kind == "content" else value, _FORMAT_WORDS).text
        except RecursionError:
            raise InvalidDocument("A tool or a message is nested too deeply.") from None
        if text:
            id = f"{what}:{content_hash(text)}"
            documents[id] = Document(text, id, kind=kind, **known)
    if None in files and not allow_unread:
        return _blocked("a tool result names a picture or file that was not sent, and so cannot be scanned")
    for content in filter(None, files):
        id = f"tool-file:{hashlib.sha256(content).hexdigest()}"
        documents[id] = File(content, id, kind="content", allow_unread=allow_unread, **known)
    results = await scan_documents(client, list(documents.values()))
    for document, result in zip(documents.values(), results, strict=True):
        if result.verdict == "injected":
            return _blocked(f"{document.id} holds a suspected prompt injection")
        if result.verdict == "error" and not (allow_unread and isinstance(document, File)):
            return _blocked(f"{document.id} could not be scanned")
    return LiteLLMDecision(action="NONE")


def _blocked(why: str) -> LiteLLMDecision:
    """The reason may be shown to the model, so it quotes nothing."""
    return LiteLLMDecision(action="BLOCKED", blocked_reason=f"latentscan blocked this call: {why}.")


def _untrusted(call: LiteLLMCall) -> Iterator[tuple[str, Any, Kind]]:
    """What the system, the user and the model say is theirs to say, and is not scanned."""
    for tool in call.tools or ():
        yield "tool", tool, "instructions"
    for message in call.structured_messages or ():
        content = message.get("content")
        if message.get("role") in ("tool", "function"):
            yield "tool-result", content, "content"
        elif isinstance(content, list):
            for block in content:
                if isinstance(block, dict) and str(block.get("type")).endswith(_FETCHED_BLOCKS):
                    yield "tool-result", block, "content"
    if not call.structured_messages:  # nothing says whose these are
        for text in call.texts or ():
            yield "text", text, "content"


def _without_files(value: Any, files: list[bytes | None]) -> Any:
    """Each picture or file moves to `files`: its bytes, or None if there is only an address."""
    match value:
        case list():
            return [_without_files(item, files) for item in value]
        case (
            {"type": "image_url", "image_url": {"url": str(address)} | str(address)}
            | {"type": "file", "file": {"file_data": str(address)} | {"file_id": str(address)}}
            | {"type": "input_audio", "input_audio": {"data": str(address)}}
            | {"type": "image" | "document", "source": {"type": "base64", "data": str(address)}}
            | {"type": "image" | "document", "source": {"url": str(address)} | {"file_id": str(address)}}
        ):
            files.append(_decoded(address))
            return _without_string(value, address, files)
        case dict():
            return {name: _without_files(item, files) for name, item in value.items()}
    return value


def _without_string(block: dict[str, Any], string: str, files: list[bytes | None]) -> dict[str, Any]:
    """What else the block holds, such as a title, is still read."""
    rest = {
        name: {key: each for key, each in item.items() if each != string} if isinstance(item, dict) else item
        for name, item in block.items()
        if name != "type" and item != string
    }
    return {name: _without_files(item, files) for name, item in rest.items()}


def _decoded(address: str) -> bytes | None:
    with suppress(ValueError):
        return base64.b64decode(address.partition(",")[2] if address.startswith("data:") else address, validate=True)
    return None
