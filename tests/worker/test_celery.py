"""Workers through Celery's own command line."""

import json
import os
import subprocess

from latentscan.local.redis import Redis
from services import LATENTSCAN, eventually

CELERY = (LATENTSCAN.with_name("celery"), "-A", "latentscan.worker")


def celery(*arguments):
    return subprocess.run([*CELERY, *arguments], capture_output=True, text=True, env=os.environ)


def inspect(what):
    """The one worker's answer, or None."""
    answer = celery("inspect", what, "--json", "--timeout", "2")
    return None if answer.returncode else next(iter(json.loads(answer.stdout).values()))


def test_inspect_sees_the_worker_and_its_tasks_and_control_stops_it(client, workers, redis_server):
    worker = workers.start()
    assert eventually(lambda: inspect("ping")) == {"ok": "pong"}
    assert inspect("registered") == [f"latentscan.{name}" for name in ("drain", "extract", "rescan", "retention")]
    assert client.wait(client.enqueue_file(b"INJECT", "a.txt")).verdict == "injected"
    assert eventually(lambda: inspect("stats"))["total"].keys() == {"latentscan.drain", "latentscan.extract"}
    celery("control", "shutdown")
    assert worker.wait(60) == 0
    assert redis_server.password not in worker.output()


def test_celerys_own_worker_command_scores_and_stops_in_good_order(client, workers, start_worker):
    worker = start_worker(command=(*CELERY, "worker"), env=workers.environment())
    receipt = client.enqueue("SLOW INJECT")
    workers.await_scoring("SLOW INJECT")
    os.kill(worker.pid, 15)
    eventually(lambda: "finishing the batch in hand" in worker.output())
    workers.let_slow_texts_finish()
    assert worker.wait(60) == 0
    assert client.get(receipt).verdict == "injected"


def test_a_worker_refuses_a_redis_that_can_lose_documents(workers, tmp_path):
    with Redis(tmp_path / "redis", {"appendonly": "no"}) as server:
        worker = workers.start(redis_url=server.url)
        assert worker.wait(60) == 2
        assert "redis-cli CONFIG SET appendonly yes" in worker.output()
