"""Child processes that never outlive their owner."""

import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

LATENTSCAN = [sys.executable, "-P", "-m", "latentscan"]
# Reads a pipe that only the owner holds, so it wakes when the owner dies, even by kill -9.
GUARD_SCRIPT = 'read -r _; kill -CONT "$1"; kill "-$2" "$1"'


class Process:
    """A running program. It has its own session, so Ctrl-C reaches only the owner, who stops things in order."""

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        log: Path | None = None,
        stop_signal: signal.Signals = signal.SIGTERM,
        **popen_options: Any,
    ) -> None:
        self.log = log
        self._stop_signal = stop_signal
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "start_new_session": True} | popen_options
        if log is None:
            self._child = subprocess.Popen(command, **options)
        else:
            log.touch(mode=0o600)
            with log.open("wb") as output:
                self._child = subprocess.Popen(command, stdout=output, stderr=output, **options)
        self.pid = self._child.pid
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", GUARD_SCRIPT, "guard", str(self.pid), str(stop_signal.value)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def wait(self, timeout_seconds: float | None = None) -> int | None:
        """The exit status, or None if the program still runs after the time-out."""
        try:
            status = self._child.wait(timeout_seconds)
        except subprocess.TimeoutExpired:
            return None
        with self._guard:  # the pid is now free for reuse, so the guard must not signal it
            self._guard.kill()
        return status

    @property
    def running(self) -> bool:
        return self.wait(0) is None

    def output(self) -> str:
        return self.log.read_text(errors="replace") if self.log else ""

    def stop(self, patience_seconds: float = 30) -> int | None:
        """Ask the program to end, kill it if it does not, and return its exit status."""
        try:
            self.resume()
            self._child.send_signal(self._stop_signal)
            self.wait(patience_seconds)
        finally:  # also on a second Ctrl-C
            self.kill()
        return self.wait()

    def kill(self) -> None:
        """kill -9 the program and all its descendants."""
        self._signal_family(signal.SIGKILL)
        self.wait()

    def pause(self) -> None:
        """Freeze the program and its descendants: their connections stay open and go silent."""
        self._signal_family(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal_family(signal.SIGCONT)

    def _signal_family(self, number: signal.Signals) -> None:
        if not self.running:
            return
        # Not by process group: each Postgres backend leads its own. Frozen, the parent starts no child unseen.
        self._child.send_signal(signal.SIGSTOP)
        with suppress(psutil.NoSuchProcess):
            for descendant in psutil.Process(self.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    descendant.send_signal(number)
        self._child.send_signal(number)
