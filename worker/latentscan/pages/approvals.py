"""Listing, giving and revoking approvals."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from latentscan.pages.asked import PageNumber
from latentscan.pages.deciding import set_approval
from latentscan.pages.visit import SentForm, SignedIn
from latentscan.service.approvals import listed
from latentscan.service.inbox import PASSAGES_SHOWN
from latentscan_models.assessment import Kind

router = APIRouter(prefix="/approvals")

APPROVALS_ON_A_PAGE = 50

Hashes = Annotated[list[str], Query(min_length=1, max_length=PASSAGES_SHOWN)]


@router.get("")
def list_approvals(visit: SignedIn, page: PageNumber = 1) -> Response:
    found, end = listed(visit.engine, visit.key.namespaces), page * APPROVALS_ON_A_PAGE
    shown = found[end - APPROVALS_ON_A_PAGE : end]
    return visit.show("approvals.html", "/approvals", approvals=shown, page=page, more=len(found) > end)


@router.post("")
def approve(visit: SignedIn, form: SentForm, namespace: str, kind: Kind, passage: Hashes) -> Response:
    return set_approval(visit, form, namespace, kind, passage, approved=True)


@router.post("/revoke")
def revoke(visit: SignedIn, form: SentForm, namespace: str, kind: Kind, passage: Hashes) -> Response:
    return set_approval(visit, form, namespace, kind, passage, approved=False)
