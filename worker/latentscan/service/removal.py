"""Forgetting documents, both those that are stored and those that are still queued."""

from sqlalchemy import Engine

from latentscan.document import Envelope
from latentscan.queue import Queue
from latentscan.store import retention


def forget(engine: Engine, queue: Queue, id: str, namespace: str, *, actor: str) -> int:
    """Remove a document, or a file with its rows, and their redacted copies. Returns how many were stored."""
    name = Envelope(id=id, namespace=namespace)
    return retention.forget(engine, name.id, name.namespace, queue.next_sequence(), by=actor)
