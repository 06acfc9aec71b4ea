"""The lists of documents and of decisions."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime
from starlette.responses import Response

from latentscan.pages.asked import Asked
from latentscan.pages.visit import SignedIn
from latentscan.service import search
from latentscan.store.audit import decisions

router = APIRouter()

ROWS_ON_A_PAGE = 50


class AskedDocuments(Asked):
    cursor: str | None = None


@router.get("/documents")
def list_documents(visit: SignedIn, asked: Annotated[AskedDocuments, Query()]) -> Response:
    page = search.page(visit.engine, asked.filter_for(visit.key), ROWS_ON_A_PAGE, asked.cursor)
    return visit.show("documents.html", "/documents", asked=asked, page=page, namespaces=visit.namespaces())


@router.get("/audit")
def list_decisions(visit: SignedIn, before: AwareDatetime | None = None) -> Response:
    found = decisions(visit.engine, visit.key.namespaces, before=before, limit=ROWS_ON_A_PAGE + 1)
    return visit.show("audit.html", "/audit", decisions=found[:ROWS_ON_A_PAGE], more=len(found) > ROWS_ON_A_PAGE)
