"""Finding documents, by a filter or by id."""

from collections.abc import Sequence

from sqlalchemy import Engine

from latentscan.result import Result
from latentscan.service.errors import Conflict
from latentscan.store.errors import NotStored
from latentscan.store.history import Record, record_of
from latentscan.store.lookups import namespaces_of
from latentscan.store.names import has_rows, is_document
from latentscan.store.queries import Filter, Page, find, page

__all__ = ["Filter", "Page", "Record", "find", "page", "record", "redacted_text"]


def record(
    engine: Engine, id: str, namespace: str, hash_prefix: str | None = None, visible: Sequence[str] | None = ()
) -> Record:
    """All that is stored about a document. If it is elsewhere, the error names those of `visible` (None: all)."""
    try:
        return record_of(engine, id, namespace, hash_prefix)
    except NotStored as error:
        if has_rows(engine, id, namespace):
            error.args = (f"{id!r} is a file of several documents. List them by filtering verdicts on that file.",)
            raise
        if visible is None:
            holding = namespaces_of(engine, id)
        else:
            holding = [each for each in visible if is_document(engine, id, each)]
        if holding and namespace not in holding:
            names = ", ".join(map(repr, holding))
            error.args = (f"No document {id!r} is stored in namespace {namespace!r}. That id is in: {names}.",)
        raise


def redacted_text(
    engine: Engine, id: str, namespace: str, hash_prefix: str | None = None, replacement: str = "[removed]"
) -> tuple[Result, str]:
    """A document's result, and its stored text with each flagged passage replaced."""
    found = record_of(engine, id, namespace, hash_prefix)
    if found.result.verdict == "error":
        raise Conflict(f"Document {id!r} was not scanned, so it cannot be redacted: {found.result.error}")
    if found.text is None:
        raise Conflict(f"The text of {id!r} is not kept. Redact your own copy by the result's spans.")
    return found.result, found.result.redact(found.text, replacement)
