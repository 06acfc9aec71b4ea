"""People's decisions about documents."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Engine

from latentscan.result import Result
from latentscan.service.errors import InvalidRequest
from latentscan.store.reviews import Decision, review_many, reviewed_texts
from latentscan.store.reviews import Seen as Target
from latentscan.store.undoing import replaced_by

__all__ = ["MAX_TARGETS", "Decision", "Target", "checked_note", "decide", "reviewed_texts", "take_back", "target_of"]

MAX_TARGETS = 1000  # workers wait for their turn to write while a decision is stored
MAX_NOTE_CHARACTERS = 2000


def decide(
    engine: Engine, targets: Sequence[Target], verdict: Decision | None, *, actor: str, note: str | None = None
) -> list[str]:
    """Decide about all of these or none, and return their hashes. None gives the say back to the model."""
    if len(targets) > MAX_TARGETS:
        raise InvalidRequest(f"One decision covers at most {MAX_TARGETS:,} documents. Make it in parts.")
    if any(target.hash_prefix == "" for target in targets):
        raise InvalidRequest("An empty hash names no text. Give the hash of the text that you saw.")
    return review_many(engine, targets, verdict, reviewer=actor, note=checked_note(note))


def take_back(engine: Engine, after: datetime, up_to: datetime, namespaces: Sequence[str] | None, *, actor: str) -> int:
    """Restore what stood before the actor's reviews between two times. Returns the number of texts."""
    replaced = replaced_by(engine, actor, after, up_to, namespaces)
    for verdict, targets in replaced.items():
        decide(engine, targets, verdict, actor=actor)
    return sum(map(len, replaced.values()))


def target_of(seen: Result) -> Target:
    """Names exactly what a result was about. The text of a partly unread file does not say what else the file holds."""
    hash = seen.file_hash if seen.unread and seen.file_hash else seen.content_hash
    return Target(seen.namespace, seen.id, hash, seen.kind)


def checked_note(note: str | None) -> str | None:
    if note and len(note) > MAX_NOTE_CHARACTERS:
        raise InvalidRequest(f"A note holds at most {MAX_NOTE_CHARACTERS:,} characters.")
    return note or None
