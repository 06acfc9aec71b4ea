"""Rates over time, and for an operator the state of the service."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from starlette.responses import Response

from latentscan.monitoring.status import Status, gather
from latentscan.pages.asked import Asked
from latentscan.pages.visit import SignedIn, Visit
from latentscan.service.overview import WINDOWS, traffic
from latentscan.service.search import Filter
from latentscan.store.comparison import compare
from latentscan.store.keys import Forbidden, Key

router = APIRouter(prefix="/overview")

SHADOW_VERDICTS_COMPARED = 500
FLIPS_SHOWN = 20


class AskedPeriod(Asked):
    last: Literal["24h", "7d", "30d"] = "24h"


@router.get("")
def show_overview(visit: SignedIn, asked: Annotated[AskedPeriod, Query()]) -> Response:
    visit.key.require("read", asked.namespace)
    wanted = Filter(namespaces=visit.key.namespaces, namespace=asked.namespace, source=asked.source)
    return visit.show(
        "overview.html",
        "/overview",
        asked=asked,
        windows=WINDOWS,
        traffic=traffic(visit.engine, wanted, WINDOWS[asked.last]),
        status=_status(visit),
        namespaces=visit.namespaces(),
    )


@router.get("/shadow")
def show_disagreements(visit: SignedIn, namespace: str | None = None) -> Response:
    if not _is_operator(visit.key):
        raise Forbidden("Only an admin key for all namespaces may see the bundles.")
    registry, comparison = visit.request.app.state.registry, None
    if registry and (shadow := registry.pointer().shadow):
        comparison = compare(
            visit.engine, shadow.version, FLIPS_SHOWN, namespace=namespace or None, newest=SHADOW_VERDICTS_COMPARED
        )
    return visit.show("shadow.html", "/overview", comparison=comparison)


def _is_operator(key: Key) -> bool:
    return key.namespaces is None and key.may("admin")


def _status(visit: Visit) -> Status | None:
    """None unless the key is an operator's: the status counts, and quotes errors of, every namespace."""
    if not _is_operator(visit.key):
        return None
    state = visit.request.app.state
    return gather(state.queue, visit.engine, state.registry)
