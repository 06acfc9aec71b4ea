"""Who is calling. The gate runs before any route, so no body is read for a caller who has no key."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import Engine
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from latentscan.api.errors import CODES, MAX_BODY_BYTES, MEANINGS, failure, failure_of
from latentscan.client import AsyncClient
from latentscan.client.direct import DirectBackend
from latentscan.errors import LatentscanError
from latentscan.store import keys
from latentscan.store.keys import InvalidKey, Key, Right

HEALTH = "/health"
KEY_THREADS = 2


class Gate:
    """Lets a request through only with a valid key and a body within the limit."""

    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self._app = app
        self._engine = engine
        self._threads = ThreadPoolExecutor(KEY_THREADS)  # its own, so that slow queries keep nobody at the door

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] != HEALTH:
            headers = Headers(scope=scope)
            try:
                scope["key"] = await asyncio.wrap_future(
                    self._threads.submit(keys.authenticate, self._engine, _secret(headers))
                )
                if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
                    app = failure(413, CODES[413], MEANINGS[413])
            except LatentscanError as error:
                app = failure_of(error)
        await app(scope, receive, send)


def _secret(headers: Headers) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return secret.strip()
    if "x-api-key" in headers:  # what LiteLLM sends
        return headers["x-api-key"]
    raise InvalidKey("Send a key as `Authorization: Bearer KEY`. An operator makes one with `latentscan keys create`.")


def one_namespace(key: Key, right: Right, named: str | None) -> str:
    """The namespace that a request is about, if the key has `right` there."""
    namespace = key.default_namespace if named is None else named
    key.require(right, namespace)
    return namespace


def readable_namespaces(key: Key, named: str | None) -> tuple[str, ...] | None:
    """Those that a list may cover. None is all."""
    key.require("read", named)
    return key.namespaces if named is None else (named,)


# These are coroutines only so that FastAPI borrows no thread for them.
async def _key(request: Request) -> Key:
    key: Key = request.scope["key"]
    return key


async def _client(request: Request) -> AsyncClient:
    client: AsyncClient = request.app.state.client
    return client


async def _backend(request: Request) -> DirectBackend:
    backend: DirectBackend = request.app.state.backend
    return backend


async def _engine(request: Request) -> Engine:
    return (await _backend(request)).database.engine


Caller = Annotated[Key, Depends(_key)]
TheClient = Annotated[AsyncClient, Depends(_client)]
TheEngine = Annotated[Engine, Depends(_engine)]
TheBackend = Annotated[DirectBackend, Depends(_backend)]
