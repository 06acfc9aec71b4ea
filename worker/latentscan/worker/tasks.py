"""The Celery app. Its pool has one thread, so the model always runs on the same one and tasks take turns.

A task does a bounded piece of work and says whether more is waiting. All state is in the stream or in Postgres, so
a message is only ever a wake-up, and losing one costs at most a timer period.
"""

import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import redis
import structlog
from celery import Celery

from latentscan.errors import QueueUnavailable
from latentscan.queue import KEY_PREFIX, TASK_QUEUE
from latentscan.settings import Settings
from latentscan.store.errors import SchemaMismatch, StoreUnavailable
from latentscan.worker.drain import Interrupted

log = structlog.get_logger()

PAUSE_AFTER_FAILURE_SECONDS = 1


@dataclass
class Task:
    name: str
    work: Callable[[], bool]
    period_seconds: float
    due: float = 0.0
    submitted: bool = False
    failing: bool = False


class CeleryWorker:
    def __init__(self, settings: Settings, tasks: list[Task], end_process: Callable[[BaseException], None]) -> None:
        self._tasks = tasks
        self._end_process = end_process
        self._finishing = False
        self._app = Celery("latentscan", fixups=[])
        self._app.set_default()  # where the pool's thread looks tasks up
        self._app.conf.update(_configuration(settings), **_broker(settings.required("redis_url")))
        for task in tasks:
            self._register(task)
        self._controller = self._app.WorkController(
            pool="threads", concurrency=1, without_gossip=True, without_mingle=True, without_heartbeat=True
        )

    def consume(self) -> None:
        """Run the tasks that messages call for, reconnecting for ever."""
        self._controller.start()

    def tick(self) -> None:
        """Run the tasks that are due. They go straight to this worker's pool, so they also run when Redis is full."""
        for task in self._tasks:
            if time.monotonic() >= task.due:
                self._submit(task)

    def finish(self) -> None:
        """Wait for the running task, and start no other."""
        self._finishing = True
        self._controller.pool.stop()

    def _register(self, task: Task) -> None:
        def run() -> None:
            self._run(task)

        self._app.task(run, name=task.name, shared=False)

    def _submit(self, task: Task) -> None:
        def run() -> None:
            task.submitted = False
            self._app.tasks[task.name]()

        if not (task.submitted or self._finishing):
            task.submitted = True
            self._controller.pool.apply_async(run, callback=lambda _: None)

    def _run(self, task: Task) -> None:
        task.due = float("inf")
        pause = task.period_seconds
        try:
            more = task.work()
            if task.failing:
                log.info("task works again", task=task.name)
            task.failing = False
            if more:
                self._submit(task)
        except Interrupted:
            log.info("handing the unfinished batch back")
        except SchemaMismatch as error:
            self._end_process(error)
        except Exception as error:
            if not (task.failing and isinstance(error, QueueUnavailable | StoreUnavailable)):
                log.error("task failed and will run again", task=task.name, exc_info=error)
            task.failing, pause = True, max(pause, PAUSE_AFTER_FAILURE_SECONDS)
        except BaseException as error:  # such as `Broken`
            self._end_process(error)
        task.due = time.monotonic() + pause


def _configuration(settings: Settings) -> dict[str, Any]:
    return {
        "accept_content": ["json"],
        "task_serializer": "json",
        "task_ignore_result": True,
        "task_default_queue": TASK_QUEUE,
        "worker_enable_remote_control": False,
        "worker_prefetch_multiplier": 8,
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "broker_channel_error_retry": True,  # a full Redis refuses Celery's set-up until the timer has drained it
        "broker_transport_options": {
            "global_keyprefix": KEY_PREFIX,
            "ack_emulation": False,
            "priority_steps": [0],
            "socket_timeout": settings.redis_timeout_seconds,
            "socket_connect_timeout": settings.redis_timeout_seconds,
            "health_check_interval": 10,
        },
    }


def _broker(redis_url: str) -> dict[str, Any]:
    """The URL as redis-py reads it. Kombu spells sockets another way, and would not check certificates."""
    options = redis.ConnectionPool.from_url(redis_url).connection_kwargs
    user, password = (quote(options.get(part, ""), safe="") for part in ("username", "password"))
    login, database = f"{user}:{password}@" if user or password else "", options.get("db", 0)
    if "path" in options:
        url = f"redis+socket://{login}{options['path']}?virtual_host={database}"
    else:
        host = options.get("host", "localhost")
        url = f"redis://{login}{f'[{host}]' if ':' in host else host}:{options.get('port', 6379)}/{database}"
    tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
    use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED} | tls if redis_url.startswith("rediss:") else False
    # Not `broker_url`, which a CELERY_BROKER_URL meant for another application would override.
    return {"broker_read_url": url, "broker_write_url": url, "broker_use_ssl": use_ssl}
