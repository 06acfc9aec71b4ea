"""What every page knows of a request: who is signed in, and that a form came from one of our own pages."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from sqlalchemy import Engine
from starlette.datastructures import FormData
from starlette.responses import HTMLResponse, RedirectResponse
from wtforms import Form
from wtforms.csrf.session import SessionCSRF

from latentscan.document import MAX_TEXT_BYTES
from latentscan.errors import LatentscanError
from latentscan.pages.rendering import own_address, page
from latentscan.store import keys, overview
from latentscan.store.keys import Key

NAMESPACES_OFFERED = 200


class SignedOut(LatentscanError):
    """The request has no cookie, or its key has been revoked."""


class ForeignForm(LatentscanError):
    """A form does not carry this session's token."""


@dataclass(frozen=True, slots=True)
class Visit:
    request: Request
    engine: Engine
    key: Key

    def show(self, template: str, section: str, /, **values: Any) -> HTMLResponse:
        done = self.request.session.pop("done", None)
        shared = {"key": self.key, "csrf_token": csrf_token(self.request), "here": address_of(self.request)}
        return page(template, section=section, done=done, **shared, **values)

    def finish(self, form: FormData, message: str, undo: str | None = None) -> RedirectResponse:
        """Go back to the form's page, which says what was done. A post to `undo` takes it back."""
        return self.go_to(own_address(form.get("back")), message, undo)

    def go_to(self, address: str, message: str, undo: str | None = None) -> RedirectResponse:
        self.request.session["done"] = {"message": message, "undo": undo}
        return RedirectResponse(address, 303)

    def namespaces(self) -> Sequence[str]:
        """To offer in a form."""
        return self.key.namespaces or overview.namespaces(self.engine, NAMESPACES_OFFERED)


def address_of(request: Request) -> str:
    query = request.scope["query_string"].decode("latin-1")
    return own_address(request.scope["path"] + (f"?{query}" if query else ""))


def csrf_token(request: Request) -> str:
    return str(_token_form(request)["csrf_token"].current_token)  # type: ignore[attr-defined]


def written(form: FormData, name: str) -> str:
    value = form.get(name)
    return value if isinstance(value, str) else ""


def _token_form(request: Request, sent: FormData | None = None) -> Form:
    secret = request.app.state.secret.encode()
    meta = {"csrf": True, "csrf_class": SessionCSRF, "csrf_secret": secret, "csrf_context": request.session}
    return Form(sent, meta=meta | {"csrf_time_limit": None})  # it lasts as long as the session


def _visit(request: Request) -> Visit:
    engine, key_id = request.app.state.engine, request.session.get("key")
    key = None if key_id is None else keys.by_id(engine, key_id)
    if key is None:
        raise SignedOut
    return Visit(request, engine, key)


async def _sent_form(request: Request) -> AsyncIterator[FormData]:
    async with request.form(max_files=1, max_part_size=2 * MAX_TEXT_BYTES) as form:  # browsers double each line end
        if not _token_form(request, FormData(csrf_token=written(form, "csrf_token"))).validate():
            raise ForeignForm("This form is out of date, or came from another site. Load the page again and repeat.")
        yield form


# In this order in a route, so that nobody's form is read before they have signed in.
SignedIn = Annotated[Visit, Depends(_visit)]
SentForm = Annotated[FormData, Depends(_sent_form)]
