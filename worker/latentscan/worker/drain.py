"""Takes claimed entries to a stored verdict or a stored error: score, write, and only then acknowledge."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import structlog
from sqlalchemy import Engine

from latentscan.document import Document, Priority
from latentscan.errors import LatentscanError, QueueUnavailable
from latentscan.queue import STREAMS
from latentscan.queue.claims import Claim, Claims
from latentscan.queue.entry import Entry
from latentscan.settings import Settings
from latentscan.store.errors import SchemaMismatch, StoreUnavailable
from latentscan.store.writes import scored_hashes
from latentscan.worker.batch import Batch
from latentscan.worker.follower import Follower
from latentscan.worker.outcomes import Outcomes
from latentscan.worker.watchdog import Watchdog
from latentscan_models.errors import DetectorError

log = structlog.get_logger()
Progress = Callable[[int], None]

PRIORITIES = list(STREAMS)
MAX_DEATHS = 2  # one could be an operator's kill -9 or a neighbour's memory
TURN_SECONDS = 5  # after this long, draining lets the other tasks have a turn
CHECK_SECONDS = 0.1  # looking for urgent work after every quick forward pass would slow the model
RETRY_SECONDS = 0.5


class Interrupted(BaseException):
    """The worker is stopping and cannot finish its batch in time. Not an `Exception`, so no document is blamed."""


class Broken(BaseException):
    """The model fails on a harmless text too, as after a CUDA fault. Only a new process can mend that."""


class Drain:
    def __init__(
        self, settings: Settings, claims: Claims, engine: Engine, follower: Follower, watchdog: Watchdog
    ) -> None:
        self.stopping = threading.Event()
        self._give_up_at = float("inf")
        self._settings = settings
        self._claims = claims
        self._engine = engine
        self._follower = follower
        self._watchdog = watchdog

    def stop(self) -> None:
        """Take no more work, and finish the batch in hand if that can be done within `shutdown_seconds`."""
        self._give_up_at = time.monotonic() + self._settings.shutdown_seconds
        self.stopping.set()

    def drain(self, priorities: Sequence[Priority] = PRIORITIES) -> bool:
        """Settle batches for one turn. True if more may be waiting."""
        turn_ends = time.monotonic() + TURN_SECONDS
        while time.monotonic() < turn_ends:
            if self.stopping.is_set():
                return False
            with self._claims.take(priorities) as claim:
                if claim is None:
                    return False
                *others, last = claim.entries
                # Only the last entry can be huge, as it ends the batch. The others need not wait for it.
                huge = others and last.characters > self._settings.batch_bytes
                for entries in (others, [last]) if huge else (claim.entries,):
                    self._settle(claim, entries)
        return True

    def rescan(self) -> bool:
        """One batch of rescan work, if no live document is waiting. True if more may be waiting."""
        if self.drain() or self.stopping.is_set():
            return not self.stopping.is_set()
        try:
            return self._follower.rescan(lambda characters: self._watched(characters, PRIORITIES))
        except LatentscanError:
            raise
        except Exception as error:  # a text's own failure is recorded, not raised
            raise Broken from error

    def _settle(self, claim: Claim, entries: list[Entry]) -> None:
        texts = {entry.content_hash: entry.document.text for entry in entries if isinstance(entry.document, Document)}
        with self._follower.batch() as batch:
            outcomes = Outcomes(self._engine, batch.version, self._settings.keep_text)

            def score_and_write() -> None:
                known = scored_hashes(self._engine, batch.version, list(texts)) | outcomes.hashes()
                if fresh := {key: text for key, text in texts.items() if key not in known}:
                    self._score(claim, batch, fresh, outcomes)
                outcomes.write(entries)

            self._through_outages(score_and_write)
            self._through_outages(partial(self._claims.acknowledge, claim, entries))
            batch.count(documents=len(entries), errors=outcomes.count_errors(entries))

    def _score(self, claim: Claim, batch: Batch, texts: dict[str, str], outcomes: Outcomes) -> None:
        if claim.deaths >= MAX_DEATHS:
            cause = claim.cause_of_death or "killed, or its machine was lost"
            outcomes.fail(texts, f"The worker died {claim.deaths} times while scoring this document alone: {cause}.")
            return
        more_urgent = PRIORITIES[: PRIORITIES.index(claim.priority)]
        try:
            with self._watched(sum(map(len, texts.values())), more_urgent, claim) as progress:
                outcomes.assessments |= batch.score(texts, progress)
            return
        except Exception as error:
            cause = self._cause(error)
            log.warning("scoring failed", documents=len(texts), exc_info=error)
        # Outside the handler, so that the failed call's memory is free again.
        if len(texts) > 1:
            hashes = list(texts)
            for half in (hashes[: len(hashes) // 2], hashes[len(hashes) // 2 :]):
                self._score(claim, batch, {key: texts[key] for key in half}, outcomes)
        else:
            self._check_model(claim, batch)
            outcomes.fail(texts, f"Scoring failed: {cause}")

    def _cause(self, error: Exception) -> str:
        """A library's message may quote the text, so it is stored only where the text is, for good."""
        may_quote = isinstance(error, DetectorError) or (self._settings.keep_text and not self._settings.retention_days)
        return f"{type(error).__name__}: {str(error)[:300]}" if may_quote and str(error) else type(error).__name__

    def _check_model(self, claim: Claim, batch: Batch) -> None:
        """A broken model must not turn the whole queue into errors. The text that broke it still gets a death."""
        with suppress(Exception), self._watched(0, [], claim) as progress:
            batch.probe(progress)
            return
        if claim.abandoned:
            self._through_outages(partial(self._claims.set_deaths, claim, claim.deaths + 1))
        raise Broken

    @contextmanager
    def _watched(self, characters: int, yield_to: Sequence[Priority], claim: Claim | None = None) -> Iterator[Progress]:
        """Scoring under the watchdog. Between forward passes it gives way to more urgent work, and to shutdown.

        A death counts against an abandoned entry in advance, and only for as long as the model is working on it.
        """
        suspect = claim if claim and claim.abandoned else None
        next_check = 0.0

        def begin() -> None:
            nonlocal next_check
            next_check = time.monotonic() + CHECK_SECONDS
            if suspect:
                self._through_outages(partial(self._claims.set_deaths, suspect, suspect.deaths + 1))
            self._watchdog.start(characters)

        def pause() -> None:
            self._watchdog.stop()
            if suspect:
                self._through_outages(partial(self._claims.set_deaths, suspect, suspect.deaths))

        def progress(_: int) -> None:
            if time.monotonic() < next_check:
                return
            pause()
            if time.monotonic() > self._give_up_at:
                raise Interrupted
            if yield_to:
                self._give_way(yield_to)
            begin()

        begin()
        try:
            yield progress
        except (Exception, Interrupted, Broken):
            raise
        except BaseException as panic:  # Rust's, as in the tokenizer, is no `Exception`
            raise RuntimeError(f"{type(panic).__name__}: {panic}") from panic
        finally:
            pause()

    def _give_way(self, priorities: Sequence[Priority]) -> None:
        """Whatever goes wrong here is no fault of the document that is being interrupted."""
        try:
            self.drain(priorities)
        except (QueueUnavailable, SchemaMismatch):
            return  # the interrupted batch will meet them too
        except Exception:
            log.exception("draining failed")

    def _through_outages(self, action: Callable[[], None]) -> None:
        reported = False
        while True:
            try:
                return action()
            except (QueueUnavailable, StoreUnavailable) as outage:
                if not reported:
                    log.warning("holding the batch until the service is back", cause=str(outage))
                reported = True
                if self.stopping.wait(RETRY_SECONDS):
                    raise Interrupted from None
