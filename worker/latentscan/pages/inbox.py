"""The inbox, and what its buttons do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime
from starlette.datastructures import FormData
from starlette.responses import Response

from latentscan.client import Client
from latentscan.pages.asked import Asked, PageNumber
from latentscan.pages.deciding import decide, set_approval
from latentscan.pages.visit import SentForm, SignedIn, Visit, written
from latentscan.service import inbox, review
from latentscan.service.errors import Conflict, InvalidRequest
from latentscan.service.retry import retry
from latentscan.service.search import Filter, record
from latentscan.service.wording import counted
from latentscan.store.keys import Key

router = APIRouter()

GROUPS_ON_A_PAGE = 25


class AskedGroups(Asked):
    group: str | None = None  # list this group's documents
    page: PageNumber = 1

    def filter_for(self, key: Key) -> Filter:
        return replace(super().filter_for(key), verdicts=["error" if self.verdict == "error" else "injected"])


@router.get("/")
def show_inbox(visit: SignedIn, asked: Annotated[AskedGroups, Query()]) -> Response:
    wanted, skipped = asked.filter_for(visit.key), (asked.page - 1) * GROUPS_ON_A_PAGE
    found = inbox.groups(visit.engine, wanted, GROUPS_ON_A_PAGE, skipped, asked.group)
    return visit.show(
        "inbox.html",
        "/",
        asked=asked,
        inbox=found,
        more=skipped + GROUPS_ON_A_PAGE < found.total,
        waiting=inbox.waiting(visit.engine, wanted),
        namespaces=visit.namespaces(),
    )


@router.post("/inbox")
def act(visit: SignedIn, form: SentForm, asked: Annotated[AskedGroups, Query()]) -> Response:
    """A group's button sends its action and its ticket. One that sends no ticket means the selection."""
    visit.key.require("review")
    action, _, ticket = written(form, "do").partition(" ")
    tickets = [ticket] if ticket else [str(each) for each in form.getlist("group")]
    targets = inbox.members(visit.engine, asked.filter_for(visit.key), tickets, asked.group)
    if action == "injected":
        return decide(visit, form, targets, "injected")
    if action == "clean" and asked.verdict != "error":  # what nobody has read is passed only from its own page
        return decide(visit, form, targets, "clean")
    if action == "approve" and ticket:
        return _approve(visit, form, targets[0])
    if action == "retry":
        return _retry(visit, form, targets)
    raise InvalidRequest("The inbox has no such action.")


@router.post("/undo")
def undo(visit: SignedIn, form: SentForm, after: AwareDatetime, up_to: AwareDatetime) -> Response:
    visit.key.require("review")
    if not review.take_back(visit.engine, after, up_to, visit.key.namespaces, actor=visit.key.name):
        raise Conflict("That decision has been overruled since, so there is nothing to undo.")
    return visit.finish(form, "Undone.")


def _approve(visit: Visit, form: FormData, member: review.Target) -> Response:
    """Every document of a group has the same passages, so any one names them."""
    found = record(visit.engine, member.id, member.namespace, member.hash_prefix)
    hashes = list(dict.fromkeys(each.hash for each in found.passages if each.flags and each.hash and not each.approved))
    if not 0 < len(hashes) <= inbox.PASSAGES_SHOWN:
        raise Conflict("Open the document to approve its passages one by one.")
    return set_approval(visit, form, member.namespace, found.result.kind, hashes, approved=True)


def _retry(visit: Visit, form: FormData, targets: Sequence[review.Target]) -> Response:
    visit.key.require("scan")
    settings = visit.request.app.state.settings
    queued = without_text = 0
    with Client(settings.redis_url, settings.database_url) as client:
        for namespace in {target.namespace for target in targets}:
            ids = [target.id for target in targets if target.namespace == namespace]
            retried = retry(visit.engine, client, ids, namespace)
            queued, without_text = queued + retried.queued, without_text + len(retried.without_text)
    message = f"Queued {counted(queued, 'document')} again."
    if without_text:
        message += f" {without_text:,} must be sent again from the source, as no text is kept."
    return visit.finish(form, message)
