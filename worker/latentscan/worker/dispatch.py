"""Sends a Celery task to this worker whenever there is work for it, one at a time."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NoReturn, Protocol

from latentscan.monitoring.activity import Activity
from latentscan.store.errors import SchemaMismatch
from latentscan.worker.scoring import ModelBroken

DELIVERY_SECONDS = 1
BYPASS_SECONDS = 30  # after a message that did not arrive
PAUSE_AFTER_FAILURE_SECONDS = 1


class Duty(Protocol):
    """Scoring, extraction or retention."""

    area: str  # under which its problems are reported

    @property
    def tasks(self) -> Mapping[str, Callable[[], None]]: ...

    def due(self) -> str | None:
        """The task that has work. It may wait a moment for some."""


class Dispatcher:
    def __init__(
        self,
        duty: Duty,
        activity: Activity,
        stopping: threading.Event,
        end_process: Callable[[BaseException], NoReturn],
    ) -> None:
        self.duty = duty
        self._activity, self._stopping, self._end_process = activity, stopping, end_process
        # Whichever of Celery's threads gets the task, the model runs on one, where its kernels are warm.
        self._executor = ThreadPoolExecutor(1, thread_name_prefix=duty.area)
        self._delivered = threading.Event()
        self._bypass_until = 0.0

    def dispatch_until_stopped(self, send: Callable[[str], object]) -> None:
        """Where Celery cannot deliver, as when Redis is full, the task runs without a message."""
        while not self._stopping.is_set():
            try:
                task = self.duty.due()
            except Exception as error:
                self._failed(error)
                continue
            if task is None:
                self._activity.solved(self.duty.area)
            elif self._sent(task, send):
                self.finish()
            else:
                self.run(task)

    def run(self, task: str) -> None:
        turn = self._executor.submit(self._run, task)
        self._delivered.set()
        turn.result()

    def finish(self) -> None:
        """Wait for the task that is running."""
        self._executor.submit(lambda: None).result()

    def _sent(self, task: str, send: Callable[[str], object]) -> bool:
        if time.monotonic() < self._bypass_until:
            return False
        self._delivered.clear()
        with suppress(Exception):  # kombu passes on the errors of Redis beside its own
            send(task)
            if self._delivered.wait(DELIVERY_SECONDS):
                return True
        self._bypass_until = time.monotonic() + BYPASS_SECONDS
        return False

    def _run(self, task: str) -> None:
        try:
            self.duty.tasks[task]()
        except Exception as error:
            self._failed(error)

    def _failed(self, error: Exception) -> None:
        if isinstance(error, SchemaMismatch | ModelBroken):
            self._end_process(error)
        self._activity.report_error(self.duty.area, error)
        self._stopping.wait(PAUSE_AFTER_FAILURE_SECONDS)
