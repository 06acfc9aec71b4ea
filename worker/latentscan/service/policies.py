"""A namespace's default kind and strictness."""

from sqlalchemy import Engine

from latentscan.document import checked_namespace
from latentscan.service.review import checked_note
from latentscan.store import policies
from latentscan.store.feed import Flips
from latentscan.store.policies import Policy

__all__ = ["Flips", "Policy", "change", "listed", "of", "preview", "rate_in_force"]

of = policies.policy_of
listed = policies.all_policies


def preview(engine: Engine, policy: Policy) -> Flips:
    """How many current verdicts `change` would flip."""
    return policies.preview(engine, _checked(policy))


def change(engine: Engine, policy: Policy, *, actor: str, note: str | None = None) -> Flips:
    return policies.set_policy(engine, _checked(policy), by=actor, note=checked_note(note))


def rate_in_force(engine: Engine, policy: Policy) -> float | None:
    """The step of the active bundle's ladder that the policy comes to. None: the bundle's own threshold."""
    ladder = policies.ladder_of(engine, policy.kind)
    if policy.false_alarm_rate is None or not ladder:
        return None
    return max((rate for rate in ladder if rate <= policy.false_alarm_rate), default=min(ladder))


def _checked(policy: Policy) -> Policy:
    checked_namespace(policy.namespace)
    return policy
