"""`Client` through `latentscan serve`, for callers who have a key and no access to Redis or Postgres."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import httpx

from latentscan.document import Document, File, Kind, Priority, Receipt, Unreadable
from latentscan.errors import InvalidDocument, LatentscanError, QueueUnavailable, Throttled, Unavailable, cause_of
from latentscan.result import Result
from latentscan.settings import Settings

CONNECT_SECONDS = 10


class HttpBackend:
    def __init__(self, url: str, key: str, settings: Settings) -> None:
        if not (key.isascii() and key.isidentifier()):  # httpx would quote a header that it cannot send
            raise LatentscanError("LATENTSCAN_KEY must be the one word that `latentscan keys create` printed.")
        self._url = url
        self._key = key
        self._patience_seconds = settings.database_timeout_seconds + settings.redis_timeout_seconds
        self._pools: dict[int, httpx.Client] = {}

    def add(self, documents: Sequence[Document | Unreadable | File], priority: Priority) -> list[Receipt]:
        """Receipts for as many as the server took: none while the queue is full or the key is at its limit."""
        try:
            if isinstance(documents[0], File):
                response = self._send("POST", "/v1/enqueue/file", files=_form_of(documents[0], priority))
            else:
                response = self._post(
                    "/v1/enqueue", {"documents": list(map(_fields_of, documents)), "priority": priority}
                )
            if response.status_code == 429:
                return [Receipt.from_dict(each) for each in _problem(response).get("receipts", [])]
            return [Receipt.from_dict(each) for each in _answer(response, invalid=InvalidDocument)["receipts"]]
        except Unavailable as error:
            raise QueueUnavailable(str(error)) from None

    def by_receipts(self, receipts: Sequence[Receipt], wait_seconds: float = 0) -> list[Result | None]:
        return self._results([receipt.to_dict() for receipt in receipts], wait_seconds)

    def by_id(self, id: str, namespace: str | None, content_hash: str | None = None) -> Result | None:
        if content_hash is not None:
            return self._results([{"namespace": namespace, "id": id, "content_hash": content_hash}], 0)[0]
        found = self._find("/v1/verdict", id=id, namespace=namespace, passages="true")
        return found and Result.from_dict(found)

    def by_content(self, content_hash: str, namespace: str | None, kind: Kind | None) -> Result | None:
        found = self._find("/v1/verdict", content_hash=content_hash, namespace=namespace, kind=kind)
        return found and Result.from_dict(found)

    def file_results(self, receipt: Receipt) -> list[Result] | None:
        found = _answer(self._post("/v1/results/file", {"receipt": receipt.to_dict(), "passages": True}))["results"]
        return None if found is None else [Result.from_dict(each) for each in found]

    def text_of(self, namespace: str, id: str, content_hash: str) -> str | None:
        found = self._find("/v1/text", namespace=namespace, id=id, content_hash=content_hash)
        return None if found is None else str(found["text"])

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def _results(self, receipts: Sequence[Mapping[str, Any]], wait_seconds: float) -> list[Result | None]:
        body = {"receipts": receipts, "timeout": wait_seconds, "wait_for": "first", "passages": True}
        response = self._post("/v1/results", body, wait_seconds)
        return [each and Result.from_dict(each) for each in _answer(response)["results"]]

    def _find(self, path: str, **asked: str | None) -> Any:
        response = self._send("GET", path, params={name: value for name, value in asked.items() if value is not None})
        return None if _problem(response).get("code") == "not_found" else _answer(response)

    def _post(self, path: str, body: object, wait_seconds: float = 0) -> httpx.Response:
        # A lone surrogate has no UTF-8, and its backslash form is also its JSON escape.
        content = json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace")
        return self._send("POST", path, wait_seconds, content=content, headers={"content-type": "application/json"})

    def _send(self, method: str, path: str, wait_seconds: float = 0, **request: Any) -> httpx.Response:
        timeout = httpx.Timeout(self._patience_seconds + wait_seconds, connect=CONNECT_SECONDS)
        try:
            return self._pool.request(method, path, timeout=timeout, **request)
        except httpx.HTTPError as error:
            raise Unavailable(f"Cannot reach the server at LATENTSCAN_URL: {cause_of(error)}") from None

    @property
    def _pool(self) -> httpx.Client:
        """One for each process: a forked child on its parent's connection could read the parent's answers."""
        if os.getpid() not in self._pools:
            headers, limits = {"authorization": f"Bearer {self._key}"}, httpx.Limits(max_connections=None)
            self._pools.setdefault(os.getpid(), httpx.Client(base_url=self._url, headers=headers, limits=limits))
        return self._pools[os.getpid()]


def _fields_of(document: Document | Unreadable | File) -> dict[str, Any]:
    """Only what the caller set, so that a namespace that was not named is the key's own."""
    return {name: value for name, value in document if name in document.model_fields_set and value is not None}


def _form_of(file: File, priority: Priority) -> dict[str, Any]:
    fields = _fields_of(file) | {"priority": priority}
    data = fields.pop("data", None)
    form: dict[str, Any] = {
        name: (None, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for name, value in fields.items()
    }
    return form if data is None else form | {"file": (file.name or file.id, data)}


def _problem(response: httpx.Response) -> Mapping[str, Any]:
    """Empty for a success, and for the error page of a proxy."""
    try:
        return {} if response.is_success else dict(response.json()["error"])
    except (ValueError, LookupError, TypeError):
        return {}


def _answer(response: httpx.Response, invalid: type[LatentscanError] = LatentscanError) -> Any:
    status = response.status_code
    if response.is_success and response.headers.get("content-type") == "application/json":
        return response.json()
    message = _problem(response).get(
        "message", f"LATENTSCAN_URL answered {status}, and not as `latentscan serve` does."
    )
    if status == 429:
        raise Throttled(message)
    if status >= 500:
        raise Unavailable(message)
    raise (invalid if status in (413, 422) else LatentscanError)(message)
