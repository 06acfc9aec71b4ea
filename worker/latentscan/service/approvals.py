"""Passages that a namespace has found harmless, so that they stop flagging its documents."""

from sqlalchemy import Engine

from latentscan.service.errors import InvalidRequest
from latentscan.service.review import checked_note
from latentscan.store import approvals
from latentscan.store.approvals import Approval
from latentscan.store.approvals import approvals as listed
from latentscan.store.feed import Flips
from latentscan.store.passages import passage_hash as hash_of
from latentscan.store.policies import policy_of
from latentscan_models.assessment import Kind

__all__ = ["Approval", "approve", "hash_of", "listed", "revoke"]

SHORTEST_HASH = 8  # a shorter one could be a slip of the hand that happens to match


def approve(
    engine: Engine, namespace: str, passage_hash: str, *, kind: Kind | None = None, actor: str, note: str | None = None
) -> Flips:
    """For the namespace's documents of one kind, by default its own."""
    kind = kind or policy_of(engine, namespace).kind
    return approvals.approve(engine, namespace, _checked(passage_hash), kind=kind, by=actor, note=checked_note(note))


def revoke(
    engine: Engine, namespace: str, passage_hash: str, *, kind: Kind | None = None, actor: str, note: str | None = None
) -> Flips:
    kind = kind or policy_of(engine, namespace).kind
    return approvals.revoke(engine, namespace, _checked(passage_hash), kind=kind, by=actor, note=checked_note(note))


def _checked(passage_hash: str) -> str:
    if len(passage_hash) < SHORTEST_HASH:
        raise InvalidRequest(f"Give at least {SHORTEST_HASH} characters of the passage's hash.")
    return passage_hash
