"""The Celery app. A message only says that there is work: the work itself waits in the streams or in Postgres."""

# Celery ships no types.
# mypy: disable-error-code="untyped-decorator"

from typing import Any

from celery import Celery, bootsteps, signals
from celery.utils.nodenames import worker_direct

from latentscan.monitoring import logs
from latentscan.queue.broker import celery_settings
from latentscan.settings import Settings
from latentscan.worker.extraction import EXTRACT
from latentscan.worker.loop import DRAIN, RESCAN
from latentscan.worker.retention import RETENTION
from latentscan.worker.runtime import Runtime, end_process

POOL_THREADS = 4  # for scoring, extraction and retention, and one for a task that an operator calls

app = Celery("latentscan", fixups=[])
_runtime: Runtime | None = None


def runtime() -> Runtime:
    if _runtime is None:
        raise RuntimeError("latentscan's tasks run only in a worker.")
    return _runtime


@app.task(name=DRAIN)
def drain() -> None:
    """Score the documents in the streams."""
    runtime().run(DRAIN)


@app.task(name=RESCAN)
def rescan() -> None:
    """Score the stored texts that are queued for a rescan, whenever no document waits in the streams."""
    runtime().run(RESCAN)


@app.task(name=EXTRACT)
def extract() -> None:
    """Read the queued files, and queue their documents."""
    runtime().run(EXTRACT)


@app.task(name=RETENTION)
def retention() -> None:
    """Delete the texts that are older than LATENTSCAN_RETENTION_DAYS."""
    runtime().run(RETENTION)


@signals.worker_init.connect
def _set_up(sender: Any, **_: object) -> None:
    global _runtime
    try:
        settings = Settings()
        logs.configure(settings)
        _runtime = Runtime(settings, sender.options.get("process_name"), sender.options.get("report_descriptor"))
        _runtime.prepare()
        may_broadcast = _runtime.may_broadcast()
    except Exception as error:  # Celery would log it and go on
        end_process(error)
    # Whatever the command line says: a forked pool would lose the threads that hold the claims.
    sender.pool_cls, sender.concurrency = "threads", POOL_THREADS
    sender.options.update(without_gossip=True, without_mingle=True, without_heartbeat=not may_broadcast)
    app.conf.worker_enable_remote_control = may_broadcast


@signals.setup_logging.connect
def _keep_our_logging(**_: object) -> None:
    """With a receiver here, Celery leaves logging alone."""


class Dispatching(bootsteps.StartStopStep):  # type: ignore[misc]
    """Starts before Celery's consumer, which a full Redis keeps from starting until it has been drained."""

    requires = ("celery.worker.components:Pool",)

    def start(self, worker: Any) -> None:
        own_queue = worker_direct(worker.hostname).name
        runtime().start(lambda name: app.tasks[name].apply_async(queue=own_queue, retry=False))

    def close(self, worker: Any) -> None:
        runtime().stop()

    def stop(self, worker: Any) -> None:
        runtime().close()


def _configuration() -> dict[str, Any]:
    return celery_settings(Settings()) | {
        "accept_content": ["json"],
        "task_ignore_result": True,
        "worker_pool": "threads",
        "worker_direct": True,
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "broker_channel_error_retry": True,  # as when Redis is full, or has become a replica
    }


app.add_defaults(_configuration)  # read when first needed, so that importing needs no settings
app.steps["worker"].add(Dispatching)
