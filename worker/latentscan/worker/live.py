"""Takes claimed entries to a stored verdict or a stored error: score, write, and only then acknowledge."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Engine

from latentscan.document import Document
from latentscan.queue.claims import Claim
from latentscan.queue.entry import Entry
from latentscan.store.writes import scored_hashes
from latentscan.worker.context import Context, Job
from latentscan.worker.follower import Follower
from latentscan.worker.outages import OUTAGES
from latentscan.worker.outcomes import Outcomes
from latentscan.worker.scoring import Scoring
from latentscan.worker.shadow import Shadow
from latentscan.worker.watchdog import Watchdog


@dataclass
class Live:
    context: Context
    engine: Engine
    follower: Follower
    watchdog: Watchdog

    def settle(self, claim: Claim[Entry]) -> Job:
        *others, last = claim.entries
        # Only the last entry can be huge, as it ends the batch. The others need not wait for it.
        is_split = others and last.characters > self.context.settings.batch_bytes
        suspect = last.content_hash if claim.abandoned else None
        with self.context.activity.busy():
            for entries in (others, [last]) if is_split else (claim.entries,):
                yield from self._score_and_write(entries, suspect)
                self.context.patience().retrying(partial(self.context.claims.acknowledge, claim, entries))
        if suspect:
            self.context.deaths.close_case(suspect)

    def _score_and_write(self, entries: Sequence[Entry], suspect: str | None) -> Job:
        """One version scores the batch. If the worker has moved on after a failed write, the new one starts again."""
        texts = {entry.content_hash: entry.document.text for entry in entries if isinstance(entry.document, Document)}
        patience, scoring, shadow = self.context.patience(), None, None
        while True:
            if scoring is None or scoring.bundle is not self.follower.active:
                active, shadow = self.follower.bundles()
                scoring = Scoring(self.context, active, self.watchdog, suspect, shadow.beside if shadow else None)
            try:
                known = scored_hashes(self.engine, scoring.bundle.version, list(texts), rules=self.context.rules)
                yield from scoring.steps({key: text for key, text in texts.items() if key not in known})
                Outcomes(self.context, self.engine, scoring.bundle.version, scoring.scores).store(entries)
                break
            except OUTAGES as outage:
                patience.wait_after(outage)
        patience.reset()
        if shadow:  # only now: Postgres drops verdicts on texts that no document holds
            _hand_to_shadow(shadow, scoring, texts)


def _hand_to_shadow(shadow: Shadow, scoring: Scoring, texts: dict[str, str]) -> None:
    scores = scoring.scores
    unseen = {key: texts[key] for key in scores.assessments if key not in scores.beside}
    if scoring.beside and unseen and not scores.errors:  # without the shadow, the same texts went through
        shadow.failed_beside_active()
    shadow.offer(unseen, scores.beside)
