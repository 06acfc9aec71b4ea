"""The scoring process. The supervisor starts it with a consumer name and a descriptor for the watchdog's report."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import NoReturn

import structlog
from sqlalchemy import Engine

from latentscan.errors import LatentscanError, QueueUnavailable
from latentscan.queue import DRAIN_TASK, Queue
from latentscan.queue.claims import Claims
from latentscan.settings import Settings
from latentscan.store.database import check, connect
from latentscan.store.errors import StoreUnavailable
from latentscan.store.retention import expire_texts
from latentscan.worker import EXIT_BROKEN, EXIT_REFUSED, logs
from latentscan.worker.drain import Drain
from latentscan.worker.follower import Follower
from latentscan.worker.tasks import CeleryWorker, Task
from latentscan.worker.watchdog import Watchdog

log = structlog.get_logger()

TICK_SECONDS = 0.1  # the longest that an idle worker leaves an entry that came with no wake-up
RESCAN_SECONDS = 1
RETENTION_SECONDS = 60
TEXTS_PER_DELETE = 1000


def main(consumer: str, report_descriptor: int) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us as the supervisor's SIGTERM
    _start_thread(_end_with_supervisor)
    settings = Settings()
    logs.configure(settings)
    queue = Queue(settings)
    engine = connect(settings.database_url, timeout_s=settings.database_timeout_seconds)
    _await_services(queue, engine)

    log.info("loading the bundle")
    claims, follower = Claims(queue, consumer), Follower(settings, engine, queue.redis)
    drain = Drain(settings, claims, engine, follower, Watchdog(settings.hang_seconds, report_descriptor))
    follower.start(drain.stopping)
    tasks = [Task(DRAIN_TASK, drain.drain, TICK_SECONDS), Task("latentscan.rescan", drain.rescan, RESCAN_SECONDS)]
    if settings.retention_days is not None:
        age = timedelta(days=settings.retention_days)
        tasks.append(
            Task(
                "latentscan.retention",
                lambda: expire_texts(engine, age, TEXTS_PER_DELETE) == TEXTS_PER_DELETE,
                RETENTION_SECONDS,
            )
        )
    celery = CeleryWorker(settings, tasks, _end)

    # Until here nothing was in hand, so SIGTERM simply ended the process.
    terminated: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: terminated.append(number))
    _start_thread(lambda: _renew_for_ever(claims, settings.claim_seconds / 5))
    consuming = _start_thread(celery.consume)
    log.info("worker ready", consumer=consumer)
    while consuming.is_alive() and not terminated:
        celery.tick()
        time.sleep(TICK_SECONDS)

    log.info("finishing the batch in hand")
    drain.stop()
    celery.finish()
    follower.close()
    os._exit(0 if terminated else EXIT_BROKEN)  # without waiting for threads that a silent server holds up


def _await_services(queue: Queue, engine: Engine) -> None:
    """Check the schema and Redis's settings before the slow loading of the model."""
    reported = None
    while True:
        try:
            check(engine)
            queue.backlog()
            for risk in queue.unsafe_settings():
                log.warning(risk)
            return
        except (QueueUnavailable, StoreUnavailable) as outage:
            if str(outage) != reported:
                log.warning("waiting for a service", cause=(reported := str(outage)))
            time.sleep(0.5)


def _renew_for_ever(claims: Claims, period_seconds: float) -> None:
    while True:
        time.sleep(period_seconds)
        with suppress(QueueUnavailable):
            claims.renew()


def _end_with_supervisor() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(EXIT_BROKEN)


def _start_thread(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread


def _end(error: BaseException) -> NoReturn:
    log.error("cannot go on", exc_info=error)
    os._exit(EXIT_REFUSED if isinstance(error, LatentscanError) else EXIT_BROKEN)


if __name__ == "__main__":
    try:
        main(sys.argv[1], int(sys.argv[2]))
    except Exception as failure:
        _end(failure)
