"""One result for all the documents that a file holds."""

import math
from collections.abc import Sequence
from dataclasses import replace

from latentscan.document import Receipt
from latentscan.result import Result, Span

_GRAVITY = {"clean": 0, "error": 1, "injected": 2}


def whole_file_result(receipt: Receipt, results: Sequence[Result]) -> Result:
    """The worst document's, with the findings of all, under the file's id and the hash of its bytes."""
    worst = max(results, key=lambda each: (_GRAVITY[each.verdict], -math.inf if each.score is None else each.score))
    spans: list[Span] = []
    unread: list[str] = []
    own_hash, shared_metadata, faults_inside = None, dict(worst.metadata), False
    for result in results:
        unread += result.unread
        shared_metadata = {key: value for key, value in shared_metadata.items() if result.metadata.get(key) == value}
        if result.id == receipt.id:
            own_hash = result.content_hash
            spans += result.spans
        elif not result.clean:
            faults_inside = True
            spans += [replace(span, location=_place(result, span)) for span in result.spans]
            if result.verdict == "error" and not result.unread:
                unread.append(f"{result.id}: {result.error}")
    file_hash = worst.file_hash or receipt.content_hash or None
    return replace(
        worst,
        id=receipt.id,
        content_hash=file_hash,
        file=receipt.id,
        file_hash=file_hash,
        text_hash=own_hash if own_hash and not faults_inside else "",
        spans=tuple(spans),
        unread=tuple(unread),
        metadata=shared_metadata,
    )


def _place(result: Result, span: Span) -> str:
    return f"{result.id}, {span.location}" if span.location else result.id
