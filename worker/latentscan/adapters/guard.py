"""What the adapters share: from documents to what may be indexed."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

from latentscan.client import Client
from latentscan.document import Document, Unreadable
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


class Guard:
    def __init__(self, scanner: Scanner | Client | None, action: Action, timeout: float | None) -> None:
        if action not in get_args(Action):
            raise LatentscanError(f"The action must be one of {', '.join(get_args(Action))}.")
        if not isinstance(scanner, Scanner | Client | None):
            raise LatentscanError("An adapter takes a Scanner or a Client, also for asynchronous use.")
        self._scanner = scanner or Scanner()
        self._action = action
        self._timeout = timeout

    def results(self, documents: Sequence[Document | Unreadable]) -> list[Result]:
        if isinstance(self._scanner, Scanner):
            return self._scanner.scan_many(documents)
        return self._scanner.wait(self._scanner.enqueue_many(documents), self._timeout)

    def decide(self, texts: Sequence[str], results: Sequence[Result]) -> list[Passed | None]:
        """For each text, None if it is dropped."""
        redacted = self._redact(texts, results) if self._action == "redact" else {}
        decisions: list[Passed | None] = []
        for index, (text, result) in enumerate(zip(texts, results, strict=True)):
            if index in redacted:
                decisions.append(Passed(redacted[index], _notes(result, "redacted")))
            elif result.clean or self._action == "annotate":
                decisions.append(Passed(text, _notes(result, result.verdict)))
            else:
                log.warning("Dropped document %a: %s", result.id, result.error or result.verdict)
                decisions.append(None)
        return decisions

    def _redact(self, texts: Sequence[str], results: Sequence[Result]) -> dict[int, str]:
        """Spans can miss part of an attack, so what is left is scanned again and goes on only if it is clean."""
        remains = {
            index: result.redact(text)
            for index, (text, result) in enumerate(zip(texts, results, strict=True))
            if result.verdict == "injected" and result.content_hash is not None
        }
        again = self.results([Document(text) for text in remains.values()])
        return {index: text for (index, text), result in zip(remains.items(), again, strict=True) if result.clean}

    def __reduce__(self) -> tuple[Any, ...]:
        """For pipelines with several processes: each gets its own model or connections."""
        scanner = self._scanner
        bundle: list[Any] = [scanner.folder] if isinstance(scanner, Scanner) else []
        make = partial(type(scanner), *bundle, namespace=scanner.namespace, **scanner.settings.model_dump())
        return _rebuild, (make, self._action, self._timeout)


def _rebuild(make_scanner: Callable[[], Scanner | Client], action: Action, timeout: float | None) -> Guard:
    return Guard(make_scanner(), action, timeout)


def _notes(result: Result, verdict: str) -> dict[str, str | float]:
    notes = {"verdict": verdict, "score": result.score, "bundle": result.bundle, "error": result.error}
    return {f"latentscan_{name}": value for name, value in notes.items() if value is not None}
