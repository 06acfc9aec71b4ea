"""Recording what a form decided, with the way to take it back."""

from collections.abc import Sequence

from starlette.datastructures import FormData
from starlette.responses import Response

from latentscan.pages.rendering import link
from latentscan.pages.visit import Visit, written
from latentscan.service import approvals, review
from latentscan.service.wording import counted, flipped
from latentscan.store.feed import Flips
from latentscan.store.undoing import now
from latentscan_models.assessment import Kind


def decide(visit: Visit, form: FormData, targets: Sequence[review.Target], verdict: review.Decision | None) -> Response:
    for namespace in {target.namespace for target in targets}:
        visit.key.require("review", namespace)
    before = now(visit.engine)
    review.decide(visit.engine, targets, verdict, actor=visit.key.name, note=written(form, "note"))
    undo = link("/undo", after=before.isoformat(), up_to=now(visit.engine).isoformat())
    message = f"Marked {counted(len(targets), 'document')} as {verdict}." if verdict else "Withdrew the review."
    return visit.finish(form, message, undo)


def set_approval(
    visit: Visit, form: FormData, namespace: str, kind: Kind, hashes: Sequence[str], *, approved: bool
) -> Response:
    visit.key.require("review", namespace)
    change, note = approvals.approve if approved else approvals.revoke, written(form, "note")
    each = [change(visit.engine, namespace, hash, kind=kind, actor=visit.key.name, note=note) for hash in hashes]
    flips = Flips(
        to_injected=sum(one.to_injected for one in each),
        to_clean=sum(one.to_clean for one in each),
        to_error=sum(one.to_error for one in each),
    )
    undo = link("/approvals/revoke" if approved else "/approvals", namespace=namespace, kind=kind, passage=hashes)
    return visit.finish(form, f"{'Approved' if approved else 'Revoked'}. {flipped(flips)}", undo)
