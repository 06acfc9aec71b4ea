"""One call's wait for its results."""

import math
import time
from collections.abc import Iterable

from latentscan.client.backend import Backend
from latentscan.document import Receipt
from latentscan.errors import LatentscanError, Throttled, Unavailable
from latentscan.result import Result, WaitTimeout

WINDOW = 1000  # receipts in one query
FILE_WINDOW = 20  # of those, how many may be files, each of which costs a query
LISTEN_SECONDS = 10  # at most, between two looks
SHORTEST_LISTEN_SECONDS = 0.25
OUTAGE_PAUSE_SECONDS = 0.5


class Waiting:
    """One call's receipts, answered in their order."""

    def __init__(self, backend: Backend, receipts: Iterable[Receipt], timeout: float | None) -> None:
        self._backend = backend
        self._receipts = list(receipts)
        if not all(isinstance(receipt, Receipt) for receipt in self._receipts):
            raise LatentscanError("wait takes the receipts that enqueue returned, not ids or texts.")
        self._timeout = math.inf if timeout is None else timeout
        self._started = time.monotonic()
        self._looked: float | None = None
        self._in_outage = False
        self._answered = 0

    @property
    def done(self) -> bool:
        return self._answered == len(self._receipts)

    def look(self, hold_seconds: float = LISTEN_SECONDS) -> tuple[list[Result], bool]:
        """The results that are next in order, and whether more may be stored already.

        A server may hold any look but the first for `hold_seconds`, until it has something to say.
        """
        expired, outage = self._seconds_left() == 0, None
        window = self._window()
        results: list[Result] = []
        try:
            for result in self._backend.by_receipts(
                window, min(hold_seconds, self._seconds_left()) if self._looked else 0
            ):
                if result is None:
                    break
                results.append(result)
        except Unavailable as error:
            if self._looked is None and not isinstance(error, Throttled):  # more likely a wrong URL than a restart
                raise
            outage = error
        self._looked, self._in_outage = time.monotonic(), outage is not None
        if expired and not results:
            results = self._rest_or_time_out(outage)
        self._answered += len(results)
        return results, self.done or expired or len(results) == len(window)

    def seconds_to_listen(self) -> float:
        """A transaction pooler passes on no notice. There, looks at doubling intervals at most double the wait."""
        waited = time.monotonic() - self._started
        return min(self._seconds_left(), max(waited, SHORTEST_LISTEN_SECONDS), LISTEN_SECONDS)

    def seconds_to_rest(self) -> float:
        """Busy workers commit all the time, so look-ups are spaced by a tenth of the wait so far, up to a second."""
        looked = self._looked or self._started
        due = looked + (OUTAGE_PAUSE_SECONDS if self._in_outage else min((looked - self._started) / 10, 1))
        return min(max(due - time.monotonic(), 0), self._seconds_left())

    def _window(self) -> list[Receipt]:
        window = self._receipts[self._answered : self._answered + WINDOW]
        files = [index for index, receipt in enumerate(window) if receipt.is_file]
        return window[: files[FILE_WINDOW]] if len(files) > FILE_WINDOW else window

    def _seconds_left(self) -> float:
        return max(self._started + self._timeout - time.monotonic(), 0)

    def _rest_or_time_out(self, outage: Unavailable | None) -> list[Result]:
        rest = self._receipts[self._answered :]
        found: list[Result | None] = []
        for start in range(0, len(rest), WINDOW):
            window = rest[start : start + WINDOW]
            found += [None] * len(window) if outage else self._backend.by_receipts(window)
        pending = [receipt for receipt, result in zip(rest, found, strict=True) if result is None]
        results = [result for result in found if result]
        if not pending:
            return results
        error = WaitTimeout(
            f"{len(pending):,} of {len(self._receipts):,} documents have no verdict after {self._timeout:g} s. "
            f"They stay queued. {outage or 'Check the workers with `latentscan status`.'}"
        )
        error.pending, error.results = pending, results
        raise error
