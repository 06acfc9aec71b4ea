"""Scanning in which a text that makes the scorer fail takes no other text with it."""

import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

from latentscan_models.assessment import Assessment
from latentscan_models.errors import DetectorError
from latentscan_models.scorer import Scorer

MESSAGE_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class Fault:
    """What is kept of an exception. The exception itself would keep the failed batch's tensors alive."""

    name: str
    message: str = field(repr=False)
    is_ours: bool  # another library's message may quote the text
    stack: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        stack = "".join(traceback.format_tb(error.__traceback__))
        return cls(type(error).__name__, str(error)[:MESSAGE_CHARACTERS], isinstance(error, DetectorError), stack)

    def cause(self, *, may_quote_text: bool = False) -> str:
        shown = self.message and (self.is_ours or may_quote_text)
        return f"Scoring failed: {self.name}: {self.message}" if shown else f"Scoring failed: {self.name}"


@dataclass(slots=True)
class Findings:
    """What one step of a scan found out, under the keys of the texts."""

    characters: int = 0  # read in this step; a text that is tried again is counted again
    assessments: dict[str, Assessment] = field(default_factory=dict)
    beside: dict[str, Assessment] = field(default_factory=dict)
    faults: dict[str, Fault] = field(default_factory=dict)


def scan_isolating(scorer: Scorer, texts: Mapping[str, str], beside: Scorer | None = None) -> Iterator[Findings]:
    """Give each text one assessment or one fault. After a failure the unfinished texts are halved until the one at
    fault stands alone. They go on without `beside`, so that it cannot fail a text."""
    groups = [list(texts)] if texts else []
    while groups:
        keys = groups.pop()
        finished: set[str] = set()
        for step in _steps(scorer, keys, texts, beside):
            if isinstance(step, Findings):
                finished.update(step.assessments)
                yield step
                continue
            rest = [key for key in keys if key not in finished]
            if len(keys) == 1 and beside is None:
                yield Findings(faults=dict.fromkeys(rest, step))
            else:
                groups += [half for half in (rest[len(rest) // 2 :], rest[: len(rest) // 2]) if half]
                beside = None
                yield Findings()


def _steps(
    scorer: Scorer, keys: list[str], texts: Mapping[str, str], beside: Scorer | None
) -> Iterator[Findings | Fault]:
    """A fault is the last item."""
    unanswered = set(keys)
    try:
        for step in scorer.scan([texts[key] for key in keys], beside):
            ours = {keys[index]: assessment for index, assessment in step.finished.items()}
            theirs = {keys[index]: assessment for index, assessment in step.beside.items()}
            unanswered.difference_update(ours)
            yield Findings(step.characters, ours, theirs)
        if not unanswered:
            return
        raise DetectorError("The scorer gave no answer.")
    except (GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # Rust's panic, as in the tokenizer, is no `Exception`
        fault = Fault.of(error)
    yield fault
