"""Signing in with a key. The cookie holds the key's number and never its secret."""

from fastapi import APIRouter, Request
from starlette.responses import RedirectResponse, Response

from latentscan.pages.rendering import own_address, page
from latentscan.pages.visit import SentForm, csrf_token, written
from latentscan.store import keys

router = APIRouter()


@router.get("/sign-in")
def ask_for_key(request: Request, back: str = "/") -> Response:
    return _form(request, back)


@router.post("/sign-in")
def sign_in(request: Request, form: SentForm) -> Response:
    back = written(form, "back")
    try:
        key = keys.authenticate(request.app.state.engine, written(form, "key").strip())
        key.require("read")
    except (keys.InvalidKey, keys.Forbidden, keys.RateLimited) as refusal:
        return _form(request, back, str(refusal))
    request.session.clear()  # and with it the token that forms had before
    request.session["key"] = key.id
    return RedirectResponse(own_address(back), 303)


@router.post("/sign-out")
def sign_out(request: Request, _: SentForm) -> Response:
    request.session.clear()
    return RedirectResponse("/sign-in", 303)


def _form(request: Request, back: str, refusal: str | None = None) -> Response:
    values = {"csrf_token": csrf_token(request), "back": own_address(back), "refusal": refusal}
    return page("sign_in.html", 403 if refusal else 200, **values)
