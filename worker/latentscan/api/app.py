"""The API, the review pages and the sending of alerts, as one ASGI application."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any, Literal

import anyio.to_thread
from fastapi import APIRouter, FastAPI
from sqlalchemy import Engine
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from latentscan.alerts import sender
from latentscan.api import administering, deciding, files, litellm, reading, scanning
from latentscan.api.access import HEALTH, Gate, TheBackend
from latentscan.api.answers import Answer
from latentscan.api.errors import MAX_BODY_BYTES, documented, handle_errors
from latentscan.client import AsyncClient
from latentscan.client.direct import DirectBackend
from latentscan.settings import Settings
from latentscan.store.database import check

ROUTERS: tuple[APIRouter, ...] = (
    scanning.router,
    files.router,
    reading.router,
    deciding.router,
    administering.router,
    litellm.router,
)
API_PATHS = ("/v1/", "/beta/", "/openapi.json", HEALTH)
# In each of two pools: the client's, and that of queries and pages. A thread holds at most one connection to Postgres.
THREADS = 8


class Health(Answer):
    status: Literal["ok"]


def health(backend: TheBackend) -> Health:
    """Whether Postgres and Redis answer. Needs no key."""
    check(backend.database.engine)
    backend.queue.backlog()
    return Health(status="ok")


def create_app(
    settings: Settings, pages: Callable[[Engine, AsyncClient], ASGIApp], *, send_alerts: bool = True
) -> ASGIApp:
    """`pages` makes the application for all other paths, which signs people in by its own means."""
    client = AsyncClient(settings.required("redis_url"), settings.required("database_url"))
    backend = DirectBackend(settings)
    api = _create_api(client, backend, send_alerts)
    others = RequestBodyLimitMiddleware(pages(backend.database.engine, client), MAX_BODY_BYTES)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        is_for_api = scope["type"] == "lifespan" or scope["path"].startswith(API_PATHS)
        await (api if is_for_api else others)(scope, receive, send)

    return app


def _create_api(client: AsyncClient, backend: DirectBackend, send_alerts: bool) -> FastAPI:
    engine = backend.database.engine

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        anyio.to_thread.current_default_thread_limiter().total_tokens = THREADS
        async with client:
            sending = asyncio.create_task(sender.send_alerts(engine)) if send_alerts else None
            yield
            if sending:
                sending.cancel()

    api = FastAPI(
        title="latentscan",
        summary="Finds indirect prompt injection in documents.",
        version=version("latentscan"),
        lifespan=lifespan,
        docs_url=None,  # these two would load scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"logs": False},  # its records would quote documents
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.client, api.state.backend = client, backend
    api.add_middleware(RequestBodyLimitMiddleware, MAX_BODY_BYTES)  # for a body that states no length
    api.add_middleware(Gate, engine)
    handle_errors(api)
    api.get(HEALTH, responses=documented(503), openapi_extra={"security": []})(health)
    for router in ROUTERS:
        api.include_router(router, responses=documented(401, 403, 413, 422, 429, 503))
    _describe_keys(api.openapi())
    return api


def _describe_keys(openapi: dict[str, Any]) -> None:
    """FastAPI cannot see the gate."""
    openapi["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    openapi["security"] = [{"key": []}]
