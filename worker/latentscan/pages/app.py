"""The pages as one ASGI application, behind their security headers and their sign-in cookie."""

import re
from functools import cache

from anyio import to_thread
from fastapi import FastAPI, Request
from secure import (
    CacheControl,
    ContentSecurityPolicy,
    CrossOriginOpenerPolicy,
    ReferrerPolicy,
    Secure,
    XContentTypeOptions,
)
from secure.middleware import SecureASGIMiddleware
from sqlalchemy import Engine
from starlette.middleware.sessions import SessionMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from latentscan.client import AsyncClient
from latentscan.errors import LatentscanError
from latentscan.pages import approvals, document, inbox, lists, overview, problems, sign_in, try_it
from latentscan.queue import Queue
from latentscan.registry.versions import configured_registry
from latentscan.settings import Settings
from latentscan.store.cookies import cookie_secret

SESSION_SECONDS = 12 * 3600
ROUTERS = (sign_in, inbox, document, lists, approvals, overview, try_it)
HEADERS = Secure(
    csp=ContentSecurityPolicy()
    .default_src("'none'")
    .script_src("'self'")
    .style_src("'self'")
    .img_src("'self'")
    .form_action("'self'")
    .base_uri("'none'")
    .frame_ancestors("'none'"),
    cache=CacheControl().no_store(),  # pages quote documents
    coop=CrossOriginOpenerPolicy().same_origin(),
    referrer=ReferrerPolicy().same_origin(),
    xcto=XContentTypeOptions().nosniff(),
)


def create_app(engine: Engine, client: AsyncClient) -> ASGIApp:
    pages = FastAPI(openapi_url=None, telemetry={"logs": False})  # its records would quote documents
    settings = Settings()
    pages.state.engine, pages.state.client = engine, client
    pages.state.settings, pages.state.queue = settings, Queue(settings)
    pages.state.registry = configured_registry(settings)
    for module in ROUTERS:
        pages.include_router(module.router)
    problems.handle_in(pages)
    static = StaticFiles(packages=[("latentscan.pages", "static"), ("latentscan.service", "static")])
    pages.mount("/static", static)

    @cache
    def with_sessions(over_https: bool) -> ASGIApp:
        """Made on the first request, so that the server starts while Postgres is down."""
        secret = pages.state.secret = cookie_secret(engine)
        return SessionMiddleware(pages, secret, "latentscan", SESSION_SECONDS, https_only=over_https)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        chosen: ASGIApp = pages
        if scope["type"] == "http" and not scope["path"].startswith("/static/"):
            try:
                chosen = await to_thread.run_sync(with_sessions, _came_over_https(Request(scope)))
            except LatentscanError as error:
                chosen = problems.explain(Request(scope), error)
        await chosen(scope, receive, send)

    secured: ASGIApp = SecureASGIMiddleware(app, secure=HEADERS)  # type: ignore[assignment]
    return secured


def _came_over_https(request: Request) -> bool:
    """Any sender is believed, so a proxy needs no listing: a false claim only makes the sender's own cookie Secure."""
    schemes = [scheme for header in request.headers.getlist("x-forwarded-proto") for scheme in header.split(",")]
    schemes += re.findall(r'(?i)\bproto="?(\w+)', ",".join(request.headers.getlist("forwarded")))
    return "https" in {scheme.strip().lower() for scheme in (request.scope["scheme"], *schemes)}
