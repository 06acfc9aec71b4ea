"""Keeps the scoring process running. It imports no model, so that nothing a document does can end it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import structlog

from latentscan.errors import QueueUnavailable
from latentscan.monitoring import heartbeat
from latentscan.queue import Queue
from latentscan.queue.claims import Claims
from latentscan.settings import Settings
from latentscan.worker import EXIT_BROKEN, EXIT_REFUSED
from latentscan.worker.deaths import Deaths, new_process_name

log = structlog.get_logger()

RESTART_SECONDS = 1  # between starts, so that a process that dies at once does not spin
KILL_AFTER_SECONDS = 10  # beyond `shutdown_seconds`, for the forward pass or the write that is under way
CHECK_SECONDS = 0.1


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        if settings.worker_only != "extract":
            settings.required("database_url")
        self._settings = settings
        self._node = f"latentscan-{os.getpid()}@{socket.gethostname()}"
        self._queue = Queue(settings)
        self._stop_requested = False

    def run(self) -> int:
        """Returns the exit status once the process has been asked to stop, or refuses to run."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._request_stop)
        while not self._stop_requested:
            started, name = time.monotonic(), new_process_name()
            status, hang_report = self._run_process(name)
            orderly = status in (0, EXIT_REFUSED) or self._stop_requested
            cause = None if orderly else _cause_of_death(status, hang_report)
            with suppress(QueueUnavailable):  # then the claims lapse by themselves
                Deaths(self._queue, name).note_end(cause)
                Claims(self._queue, name).release()
            if status == EXIT_REFUSED:
                return EXIT_REFUSED
            if orderly:
                break
            log.error("scoring process died; starting another", cause=cause, **_stacks(hang_report))
            time.sleep(max(started + RESTART_SECONDS - time.monotonic(), 0))
        log.info("worker stopped")
        return 0

    def _request_stop(self, *_: object) -> None:
        self._stop_requested = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends us, and so the process, at once

    def _run_process(self, name: str) -> tuple[int, str]:
        with tempfile.TemporaryFile("w+") as hang_report:
            # -P: a module in the working directory must not stand in for a library.
            command = [sys.executable, "-P", "-m", "latentscan.worker", self._node, name, str(hang_report.fileno())]
            environment = os.environ | {"LATENTSCAN_WORKER_ONLY": self._settings.worker_only or ""}
            # The process ends when its standard input closes, so it never outlives us.
            with subprocess.Popen(
                command, stdin=subprocess.PIPE, pass_fds=[hang_report.fileno()], env=environment
            ) as process:
                while process.poll() is None and not self._stop_requested:
                    time.sleep(CHECK_SECONDS)
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(self._settings.shutdown_seconds + KILL_AFTER_SECONDS)
                process.kill()
            with suppress(QueueUnavailable):  # or it would pass for healthy a while longer
                heartbeat.withdraw(self._queue, process.pid)
            hang_report.seek(0)
            return process.returncode, hang_report.read()


def _cause_of_death(status: int, hang_report: str) -> str:
    if hang_report:
        return "hung past its deadline (LATENTSCAN_HANG_SECONDS)"
    if status == -signal.SIGKILL:
        return "killed by SIGKILL, as happens when memory runs out"
    if status < 0:
        return f"ended by signal {-status} ({signal.strsignal(-status)})"
    if status == EXIT_BROKEN:
        return "the model or Celery stopped working"
    return f"exited with status {status}"


def _stacks(hang_report: str) -> dict[str, str]:
    return {"stack": hang_report} if hang_report else {}
