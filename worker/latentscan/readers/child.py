"""One child process, and the watch on its memory and time."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from typing import IO, TYPE_CHECKING

import psutil

from latentscan.readers.limits import Interrupted, ReadError
from latentscan.readers.messages import Found, Hashed, Job

if TYPE_CHECKING:
    from latentscan.readers.settings import ExtractSettings

_WATCH_SECONDS = 0.05
_WAITING_FACTOR = 10  # time is counted on the processor, so that a busy machine fails no file; this catches a hang
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1")


class ChildDied(ReadError):
    """It crashed, or was killed from outside."""


class Child:
    """A plain subprocess: forking would copy the model and its threads, and `multiprocessing` reruns `__main__`.

    Memory is watched and not capped by `setrlimit`, as some parsers skip in silence what they cannot allocate.
    """

    def __init__(self, settings: ExtractSettings) -> None:
        self._settings = settings
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                # -P: the working folder may be the very one that is scanned, and must not supply modules.
                [sys.executable, "-P", "-m", "latentscan.readers.serving", str(theirs.fileno()), str(os.getpid())],
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # parsers' warnings quote documents
            )
        self._usage = psutil.Process(self._process.pid)

    @property
    def is_fit(self) -> bool:
        """One that has grown would leave the next file too little of the limit."""
        return self._process.poll() is None and self._memory_mib() < self._settings.memory_mib / 3

    def run(self, job: Job, file: IO[bytes] | None, stop: threading.Event) -> Iterator[Hashed | Found]:
        try:
            self._connection.send(job)
            if file is not None:
                send_handle(self._connection, file.fileno(), self._process.pid)
            document_started = self._processor_seconds()
            while (message := self._receive(document_started, stop, may_wait=job.name is None)) is not None:
                if isinstance(message, Hashed | Found):
                    yield message
                    document_started = self._processor_seconds()
        except (EOFError, OSError, psutil.Error):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)  # for its own status
            self.kill()
            raise ChildDied(f"The process that read the file ended with status {self._process.returncode}.") from None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        self._connection.close()

    def _receive(self, document_started: float, stop: threading.Event, may_wait: bool) -> object:
        settings, waiting_since, step_started = self._settings, time.monotonic(), self._processor_seconds()
        while True:
            has_answered = self._connection.poll(_WATCH_SECONDS)
            if stop.is_set():
                raise Interrupted("Extraction was stopped.")
            if self._memory_mib() > settings.memory_mib:
                raise _past(f"{settings.memory_mib:,} MiB of memory", "MEMORY_MIB")
            now = self._processor_seconds()
            if now - document_started > settings.document_seconds:
                raise _past(f"{settings.document_seconds:g} seconds", "DOCUMENT_SECONDS")
            if has_answered:
                return self._connection.recv()
            hangs = not may_wait and time.monotonic() - waiting_since > settings.step_seconds * _WAITING_FACTOR
            if hangs or now - step_started > settings.step_seconds:
                raise _past(f"{settings.step_seconds:g} seconds for one page or part", "STEP_SECONDS")

    def _memory_mib(self) -> float:
        try:
            return self._usage.memory_info().rss / 2**20
        except psutil.Error:  # it has ended, which the connection will tell
            return 0

    def _processor_seconds(self) -> float:
        times = self._usage.cpu_times()
        return times.user + times.system


def _past(limit: str, setting: str) -> ReadError:
    return ReadError(f"Reading the file takes more than the limit of {limit} (LATENTSCAN_EXTRACT_{setting}).")
