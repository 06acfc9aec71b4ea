"""The page that says what went wrong."""

from urllib.parse import urlsplit

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from latentscan.errors import InvalidDocument, LatentscanError
from latentscan.pages.rendering import link, own_address, page
from latentscan.pages.visit import ForeignForm, SignedOut, address_of
from latentscan.result import WaitTimeout
from latentscan.service.errors import Conflict, InvalidRequest
from latentscan.store import errors as store
from latentscan.store.keys import Forbidden

# Any other failure is the service's, and not the request's.
ANSWERS: tuple[tuple[tuple[type[Exception], ...], int, str], ...] = (
    ((Forbidden, ForeignForm), 403, "That is not allowed"),
    ((store.NotStored, store.NoSuchText, store.UnknownPassage), 404, "Not found"),
    ((Conflict, store.HashNeeded, store.NotReviewable), 409, "Nothing was changed"),
    ((InvalidRequest, InvalidDocument, store.BadCursor, store.RowsRefused), 422, "That did not work"),
    ((WaitTimeout,), 504, "There is no verdict yet"),
)


def handle_in(pages: FastAPI) -> None:
    for kind in (LatentscanError, RequestValidationError, HTTPException):
        pages.add_exception_handler(kind, explain)


def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, SignedOut):
        back = address_of(request) if request.method == "GET" else _page_before(request)
        return RedirectResponse(link("/sign-in", back=None if back == "/" else back), 303)
    status, heading, message = _words_for(error)
    if status == 503 and "key" not in request.scope.get("session", ()):  # it may name hosts and users
        message = "Its database does not answer. An operator can see why with `latentscan status`."
    return page("problem.html", status, heading=heading, message=message, back=_page_before(request))


def _words_for(error: Exception) -> tuple[int, str, str]:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        return 422, "That did not work", f"{problem['loc'][-1]}: {problem['msg']}."
    if isinstance(error, HTTPException):
        if error.status_code == 404:
            return 404, "Not found", "There is no page at this address."
        return error.status_code, "That did not work", error.detail
    for kinds, status, heading in ANSWERS:
        if isinstance(error, kinds):
            return status, heading, str(error)
    return 503, "The service is unavailable", str(error)


def _page_before(request: Request) -> str:
    try:
        before = urlsplit(request.headers.get("referer", ""))
    except ValueError:
        return "/"
    return own_address(before._replace(scheme="", netloc="").geturl())
