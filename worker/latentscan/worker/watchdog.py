"""Ends the process when scoring stops making progress. Its timer is in C, so a hang that holds the GIL ends too."""

import faulthandler
from collections.abc import Iterator
from contextlib import contextmanager

CHARACTERS_PER_EXTRA_PERIOD = 1_000_000
STANDARD_ERROR = 2


class Watchdog:
    def __init__(self, hang_seconds: float, report_descriptor: int | None) -> None:
        """On a hang, every thread's stack goes to the descriptor, which is how the supervisor knows of it."""
        self._hang_seconds = hang_seconds
        self._report_descriptor = report_descriptor or STANDARD_ERROR

    @contextmanager
    def watching(self, characters: int) -> Iterator[None]:
        """Allow the time for one step, and more for preparing that much text."""
        seconds = self._hang_seconds * (1 + characters / CHARACTERS_PER_EXTRA_PERIOD)
        faulthandler.dump_traceback_later(seconds, exit=True, file=self._report_descriptor)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
