"""All that a worker's tasks work with: connections, the bundles, and the threads that keep them fresh."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import NoReturn

import redis
import structlog
from sqlalchemy import Engine

from latentscan.errors import LatentscanError, QueueUnavailable
from latentscan.monitoring import heartbeat, stale
from latentscan.monitoring.metrics import MetricsServer
from latentscan.queue import KEY_PREFIX, Queue, UnsafeQueue
from latentscan.queue.claims import Claims
from latentscan.settings import Settings
from latentscan.store.database import check, check_writable, connect
from latentscan.store.rescans import Target
from latentscan.worker import EXIT_BROKEN, EXIT_REFUSED
from latentscan.worker.context import Context
from latentscan.worker.deaths import Deaths, new_process_name
from latentscan.worker.dispatch import Dispatcher, Duty
from latentscan.worker.extraction import Extracting
from latentscan.worker.follower import Follower
from latentscan.worker.loop import ScoringLoop
from latentscan.worker.outages import OUTAGES, RETRY_SECONDS
from latentscan.worker.retention import Retention
from latentscan.worker.watchdog import Watchdog

log = structlog.get_logger()


class Runtime:
    def __init__(self, settings: Settings, process_name: str | None = None, report_descriptor: int | None = None):
        self._name = process_name or new_process_name()
        queue = Queue(settings)
        self.context = context = Context(settings, queue, Claims(queue, self._name), Deaths(queue, self._name))
        self._engine: Engine | None = None
        self.follower: Follower | None = None
        duties: list[Duty] = []
        if settings.worker_only != "extract":
            self._engine = engine = connect(settings.database_url, timeout_seconds=settings.database_timeout_seconds)
            self.follower = Follower(context, engine)
            watchdog = Watchdog(settings.hang_seconds, report_descriptor)
            duties.append(ScoringLoop(context, engine, self.follower, watchdog))
            if settings.retention_days is not None:
                duties.append(Retention(context, engine, timedelta(days=settings.retention_days)))
        if settings.worker_only != "score":
            duties.append(Extracting(context))
        self._dispatchers = [Dispatcher(duty, context.activity, context.stopping, end_process) for duty in duties]
        self._metrics: MetricsServer | None = None
        self._starting = True
        self._closed = threading.Event()
        self._chores: list[threading.Thread] = []

    def prepare(self) -> None:
        """Wait for the services and the bundle, however long."""
        context, settings = self.context, self.context.settings
        self._await_services()
        self._metrics = MetricsServer(settings, self._engine, self.report, context.activity.verdicts)
        self._repeat("redis", self._send_heartbeat, heartbeat.INTERVAL_SECONDS)
        self._repeat("claims", self._renew_claims, settings.claim_seconds / 5)
        if (follower := self.follower) and (engine := self._engine):
            log.info("loading the bundle")
            self._repeat("database", follower.poll, settings.bundle_poll_seconds)
            self._repeat("writes", lambda: check_writable(engine), settings.bundle_poll_seconds)
            while not follower.has_bundle.wait(0.05):
                if context.stopping.is_set():
                    return
            self._repeat("rescan", follower.look_for_rescans, settings.bundle_poll_seconds)
            self._repeat("counting", lambda: self._count_stale(engine, follower), settings.bundle_poll_seconds)
        context.started_at = time.monotonic()

    def may_broadcast(self) -> bool:
        """Celery's remote control and events use channels, which a Redis user may be denied."""
        try:
            with self.context.queue.redis.pubsub() as channels:
                channels.psubscribe(f"{KEY_PREFIX}permission-check")
                channels.get_message(timeout=self.context.settings.redis_timeout_seconds)
        except redis.ResponseError:
            log.warning("`celery inspect` and Flower cannot see this worker: its Redis user lacks `allchannels`")
            return False
        except redis.RedisError:
            pass  # an outage, which says nothing about rights
        return True

    def start(self, send: Callable[[str], object]) -> None:
        for dispatcher in self._dispatchers:
            threading.Thread(target=dispatcher.dispatch_until_stopped, args=[send], daemon=True).start()
        self._starting = False
        log.info("worker ready", process=self._name)

    def run(self, task: str) -> None:
        """A task that this worker has no duty for does nothing."""
        for dispatcher in self._dispatchers:
            if task in dispatcher.duty.tasks:
                dispatcher.run(task)

    def stop(self) -> None:
        if not self.context.stopping.is_set():
            self.context.stop()
            log.info("finishing the batch in hand")

    def close(self) -> None:
        for dispatcher in self._dispatchers:
            dispatcher.finish()
        if self._closed.is_set():
            return
        self._closed.set()
        if self.follower:
            self.follower.close()
        for chore in self._chores:
            chore.join(0.5)  # one may be waiting for a silent server
        if self._metrics:
            self._metrics.close()
        with suppress(QueueUnavailable):
            heartbeat.withdraw(self.context.queue)
            self.context.deaths.note_end(None)

    def report(self) -> heartbeat.WorkerReport:
        activity = self.context.activity
        return heartbeat.WorkerReport(
            starting=self._starting,
            only=self.context.settings.worker_only,
            documents_per_second=activity.documents_per_second(),
            totals=activity.totals(),
            problems=activity.problems(),
            metrics_url=self._metrics.url if self._metrics else None,
            **(self.follower.describe() if self.follower else {}),
        )

    def _await_services(self) -> None:
        """Check the schema and Redis's settings before the slow loading of the model."""
        while True:
            try:
                if self._engine:
                    check(self._engine)
                self.context.queue.require_durable()
                for risk in self.context.queue.unsafe_settings():
                    log.warning(risk)
                return self.context.activity.solved("start")
            except UnsafeQueue:
                raise
            except OUTAGES as outage:
                self.context.activity.report("start", f"It is waiting for a service. {outage}")
                time.sleep(RETRY_SECONDS)

    def _send_heartbeat(self) -> None:
        heartbeat.send(self.context.queue, self.report())

    def _count_stale(self, engine: Engine, follower: Follower) -> None:
        stale.recount_if_due(self.context.queue, engine, Target(follower.active.version, rules=self.context.rules))

    def _renew_claims(self) -> None:
        with suppress(QueueUnavailable):  # the heartbeat reports it
            self.context.deaths.note_alive()
            self.context.claims.renew()

    def _repeat(self, area: str, chore: Callable[[], None], seconds: float) -> None:
        def run() -> None:
            while not self._closed.is_set():
                try:
                    chore()
                except Exception as error:
                    self.context.activity.report_error(area, error)
                else:
                    self.context.activity.solved(area)
                self._closed.wait(seconds)

        self._chores.append(threading.Thread(target=run, name=area, daemon=True))
        self._chores[-1].start()


def end_process(error: BaseException) -> NoReturn:
    log.error("cannot go on", exc_info=error)
    os._exit(EXIT_REFUSED if isinstance(error, LatentscanError) else EXIT_BROKEN)
