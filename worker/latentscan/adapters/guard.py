"""What the adapters share: from a framework's documents to what may be indexed."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

from latentscan.adapters.documents import (
    NOTE_PREFIX,
    Given,
    metadata_document,
    redacted_document,
    text_document,
    without_notes,
)
from latentscan.client import Client
from latentscan.document import Document, Kind, Unreadable, checked_kind
from latentscan.errors import LatentscanError
from latentscan.result import Result
from latentscan.scanner import Scanner

Action = Literal["drop", "redact", "annotate"]

log = logging.getLogger("latentscan.adapters")


@dataclass(frozen=True)
class Passed:
    """A document that goes on: its text now, and metadata to add. The values are flat, as vector stores need."""

    text: str
    notes: dict[str, str | float]

    @property
    def clean(self) -> bool:
        return self.notes[f"{NOTE_PREFIX}verdict"] == "clean"

    def noted(self, metadata: Mapping[Any, Any]) -> dict[Any, Any]:
        """Notes that came with the document are stale or forged, and were not scanned."""
        return without_notes(metadata) | self.notes


class Guard:
    def __init__(
        self, scanner: Scanner | Client | None, action: Action, timeout: float | None, kind: Kind | None
    ) -> None:
        if action not in get_args(Action):
            raise LatentscanError(f"The action must be one of {', '.join(get_args(Action))}.")
        if not isinstance(scanner, Scanner | Client | None):
            raise LatentscanError("An adapter takes a Scanner or a Client, also for asynchronous use.")
        self._kind = checked_kind(kind)
        self._scanner = scanner or Scanner()
        self._action = action
        self._timeout = timeout

    def decide(self, given: Sequence[Given]) -> list[Passed | None]:
        """For each document, None if it is dropped."""
        documents = [text_document(each, self._kind) for each in given]
        asides = {index: metadata_document(each, documents[index]) for index, each in enumerate(given)}
        of_texts, of_metadata = self._results(dict(enumerate(documents)), asides)
        # Spans can miss part of an attack, so what is left is scanned again and goes on only if it is clean.
        copies: dict[int, Document] = {}
        for index, result in of_texts.items():
            metadata_clean = index not in of_metadata or of_metadata[index].clean
            if self._action == "redact" and result.verdict == "injected" and metadata_clean:
                copies[index] = redacted_document(result.redact(given[index].text), documents[index])
        [of_copies] = self._results(copies)

        decisions: list[Passed | None] = []
        for index, result in of_texts.items():
            aside, copy = of_metadata.get(index), of_copies.get(index)
            worst = aside if aside and not aside.clean and result.verdict != "injected" else result
            if copy and copy.clean:
                decisions.append(Passed(copies[index].text, _notes("redacted", result, copy, aside)))
            elif worst.clean or self._action == "annotate":
                decisions.append(Passed(given[index].text, _notes(worst.verdict, worst, result, aside)))
            else:
                log.warning("Dropped document %a: %s", worst.id, worst.error or worst.verdict)
                decisions.append(None)
        return decisions

    def _results(self, *groups: Mapping[int, Document | Unreadable | None]) -> list[dict[int, Result]]:
        """The results of all the groups, from one call."""
        documents = [document for group in groups for document in group.values() if document]
        if isinstance(self._scanner, Scanner):
            results = iter(self._scanner.scan_many(documents))
        else:
            results = iter(self._scanner.wait(self._scanner.enqueue_many(documents), self._timeout))
        return [{index: next(results) for index, document in group.items() if document} for group in groups]

    def __reduce__(self) -> tuple[Any, ...]:
        """For pipelines with several processes: each gets its own model or connections."""
        scanner = self._scanner
        fields = scanner.settings.model_dump()
        fields.update(namespace=scanner.namespace, kind=scanner.kind)
        make: Callable[[], Scanner | Client]
        if isinstance(scanner, Scanner):
            make = partial(Scanner, scanner.folder, **fields)
        else:
            make = partial(Client, **fields | ({} if scanner.url else {"url": None, "key": None}))
        return _rebuild, (make, self._action, self._timeout, self._kind)


def _rebuild(make_scanner: Callable[[], Scanner | Client], *options: Any) -> Guard:
    return Guard(make_scanner(), *options)


def _notes(verdict: str, deciding: Result, of_text: Result, of_metadata: Result | None) -> dict[str, str | float]:
    """The ids and hashes are those under which the change feed reports on what goes on."""
    notes = {"verdict": verdict, "score": deciding.score, "bundle": deciding.bundle, "error": deciding.error}
    notes |= {"id": of_text.id, "hash": of_text.content_hash}
    if of_metadata:
        notes |= {"metadata_id": of_metadata.id, "metadata_hash": of_metadata.content_hash}
    return {NOTE_PREFIX + name: value for name, value in notes.items() if value is not None}
