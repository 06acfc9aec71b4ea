"""The one scoring job, for live documents, rescans and the shadow."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field

import structlog

from latentscan.isolation import Fault, Findings, scan_isolating
from latentscan.worker.context import TICK_SECONDS, Context
from latentscan.worker.loading import Loaded
from latentscan.worker.watchdog import Watchdog
from latentscan_models.assessment import Assessment

log = structlog.get_logger()


class ModelBroken(Exception):
    """The model fails on a harmless text too, as after a CUDA fault. Only a new process can mend that."""


@dataclass
class Scores:
    """By content hash. Each text is in `assessments` or in `errors`."""

    assessments: dict[str, Assessment] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    beside: dict[str, Assessment] = field(default_factory=dict)


@dataclass
class Scoring:
    context: Context
    bundle: Loaded
    watchdog: Watchdog | None = None
    suspect: str | None = None  # the subject against which a death during a step counts
    beside: Loaded | None = None
    scores: Scores = field(default_factory=Scores)

    def steps(self, texts: Mapping[str, str]) -> Generator[float, None, None]:
        """Fill `scores` for those texts that it lacks. Yields the seconds to wait before the next step."""
        scores = self.scores
        left = {key: text for key, text in texts.items() if key not in scores.assessments and key not in scores.errors}
        if left and self.suspect:
            evidence = self.context.deaths.evidence(self.suspect)
            if conviction := evidence.conviction("scoring this document alone"):
                for key in left:
                    self._fail(key, conviction)
                return
            while not self.context.may_try(evidence):
                yield TICK_SECONDS
        characters, unanswered = sum(map(len, left.values())), len(left)
        scan = scan_isolating(self.bundle.scorer, left, self.beside.scorer if self.beside else None)
        while unanswered:
            findings = self._step(scan, characters)
            scores.assessments |= findings.assessments
            scores.beside |= findings.beside
            for key, fault in findings.faults.items():
                self._fail(key, fault.cause(may_quote_text=self._keeps_text_for_good()), fault)
            unanswered -= len(findings.assessments) + len(findings.faults)
            if unanswered:
                yield 0

    def _step(self, scan: Iterator[Findings], characters: int) -> Findings:
        deaths, suspect = self.context.deaths, self.suspect
        if suspect:
            deaths.sign(suspect)
        with self.watchdog.watching(characters) if self.watchdog else nullcontext():
            findings = next(scan)
            if findings.faults:
                self._check_model()
        if suspect:  # not in a `finally`: a text that broke the model must get the death that follows
            self.context.patience().retrying(lambda: deaths.cross_out(suspect))
        return findings

    def _check_model(self) -> None:
        """A broken model must not turn the whole queue into errors."""
        try:
            self.bundle.probe()
        except Exception as error:
            raise ModelBroken from error

    def _fail(self, content_hash: str, cause: str, fault: Fault | None = None) -> None:
        self.scores.errors[content_hash] = cause
        details = {"cause": fault.cause(), "stack": fault.stack} if fault else {"cause": cause}
        log.error("document failed", content_hash=content_hash, bundle=self.bundle.version, **details)

    def _keeps_text_for_good(self) -> bool:
        return self.context.settings.keep_text and not self.context.settings.retention_days
