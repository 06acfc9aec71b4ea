"""Turns queued files into queued documents. A file's entry is acknowledged only once all of those are in Redis."""

import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack

from latentscan.client.handover import hand_over
from latentscan.document import Document, File, Unreadable
from latentscan.queue import FILE_STREAMS
from latentscan.queue.claims import Claim
from latentscan.queue.entry import FileEntry
from latentscan.readers import Extractor, Interrupted
from latentscan.worker.context import TICK_SECONDS, Context
from latentscan.worker.deaths import Evidence
from latentscan.worker.files import documents_of

EXTRACT = "latentscan.extract"
LINGER_SECONDS = 1  # so that a file in another worker's hands does not cause a flood of tasks


class Extracting:
    area = "extraction"

    def __init__(self, context: Context) -> None:
        self.tasks = {EXTRACT: self.extract}
        self._context = context
        self._extractor = Extractor()

    def due(self) -> str | None:
        claims = self._context.claims
        return EXTRACT if claims.any_queued(files=True) or claims.wait(TICK_SECONDS, files=True) else None

    def extract(self, linger_seconds: float = LINGER_SECONDS) -> None:
        """Keep each of the extractor's processes busy until no file is left."""
        context, processes = self._context, self._extractor.settings.processes
        linger_until = time.monotonic() + linger_seconds
        running: set[Future[None]] = set()
        with ThreadPoolExecutor(processes, thread_name_prefix="file") as threads:
            while running or not (context.stopping.is_set() or time.monotonic() > linger_until):
                if context.is_out_of_time():
                    self._extractor.close()
                has_room = len(running) < processes and not context.stopping.is_set()
                if has_room and (started := self._start_one(threads)):
                    running.add(started)
                    linger_until = time.monotonic() + linger_seconds
                elif running:
                    running = wait(running, TICK_SECONDS, FIRST_COMPLETED).not_done
                else:
                    context.claims.wait(TICK_SECONDS, files=True)

    def _start_one(self, threads: ThreadPoolExecutor) -> Future[None] | None:
        with ExitStack() as held:
            claim = held.enter_context(self._context.claims.take_file(list(FILE_STREAMS)))
            return threads.submit(self._settle, claim, held.pop_all()) if claim else None

    def _settle(self, claim: Claim[FileEntry], held: ExitStack) -> None:
        """After a failure the claim lapses, and some worker reads the file again."""
        context, (entry,) = self._context, claim.entries
        suspect = f"file:{entry.id.decode()}" if claim.abandoned else None
        try:
            with held:
                self._read_and_hand_over(claim, suspect)
                context.patience().retrying(lambda: context.claims.acknowledge(claim, [entry]))
            if suspect:
                context.deaths.close_case(suspect)
        except Interrupted:
            return
        except Exception as error:
            context.activity.report_error(self.area, error)
        else:
            context.activity.add(files=1)
            context.activity.solved(self.area)

    def _read_and_hand_over(self, claim: Claim[FileEntry], suspect: str | None) -> None:
        context, (entry,) = self._context, claim.entries
        conviction = self._await_turn(suspect) if suspect else None
        try:
            if suspect:
                context.deaths.sign(suspect)
            for step in hand_over(context.queue, entry, claim.priority, self._documents(entry.file, conviction)):
                if context.is_out_of_time():
                    raise Interrupted("The worker is stopping.")
                time.sleep(step.pause_seconds)
        finally:
            if suspect:
                context.patience().retrying(lambda: context.deaths.cross_out(suspect))

    def _await_turn(self, suspect: str) -> str | None:
        """Gives the conviction, if there is one. A file is read in a child, beside other work, so a crash of this
        process says no more about it than the loss of a machine does."""
        found = self._context.deaths.evidence(suspect)
        evidence = Evidence(losses=found.losses + len(found.crashes))
        if conviction := evidence.conviction("reading this file"):
            return conviction
        while not self._context.may_try(evidence):
            if self._context.stopping.wait(TICK_SECONDS):
                raise Interrupted("The worker is stopping.")
        return None

    def _documents(self, file: File | Unreadable, conviction: str | None) -> Iterator[Document | Unreadable]:
        if isinstance(file, Unreadable):
            yield file
        elif conviction:
            yield Unreadable(id=file.id, error=conviction)
        else:
            yield from documents_of(file, self._extractor, self._context.settings.allowed_s3_prefixes)
