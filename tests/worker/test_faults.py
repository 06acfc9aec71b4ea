"""Real signals to real workers and servers."""

import os
import signal

import psutil
import pytest

from latentscan import Document
from latentscan.monitoring.heartbeat import live_workers
from latentscan.queue import STREAMS
from latentscan.settings import Settings
from latentscan.worker.runtime import Runtime
from services import eventually, execute


def stored(database_url):
    return execute(database_url, "SELECT id, verdict FROM latentscan.text_verdicts ORDER BY id")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_another_worker_takes_over_after_kill_9_and_one_death_alone_is_not_held_against_a_document(
    client, workers, database_url, queue
):
    receipts = client.enqueue_many([Document("one", "a"), Document("SLOW", "b"), Document("INJECT", "c")])
    for attempt in (1, 2):  # in its batch, then alone
        worker = workers.start(claim_seconds=1)
        workers.await_scoring("SLOW", attempt)
        scoring = workers.scoring_process(worker)
        os.kill(worker.pid, signal.SIGKILL)
        eventually(lambda: has_ended(scoring))  # noqa: B023
    workers.let_slow_texts_finish()
    workers.start(claim_seconds=1)
    client.wait(receipts)
    assert stored(database_url) == [("a", "clean"), ("b", "clean"), ("c", "injected")]
    eventually(lambda: queue.backlog().documents == 0)


def test_sigterm_finishes_the_batch_in_hand_and_leaves_the_rest(client, workers, queue):
    in_hand = client.enqueue("SLOW")
    worker = workers.start()
    workers.await_scoring("SLOW")
    client.enqueue("later")
    os.kill(worker.pid, signal.SIGTERM)
    eventually(lambda: "finishing the batch in hand" in worker.output())
    workers.let_slow_texts_finish()
    assert worker.wait(60) == 0
    assert client.get(in_hand).verdict == "clean"
    assert (queue.backlog().documents, queue.redis.xpending(STREAMS["normal"], "workers")["pending"]) == (1, 0)


def test_a_batch_too_long_for_a_shutdown_is_handed_over_at_once_and_unblamed(client, workers):
    receipt = client.enqueue("SLOW")
    for attempt in (1, 2, 3):
        worker = workers.start(shutdown_seconds=0.01, claim_seconds=3600)
        workers.await_scoring("SLOW", attempt)
        assert worker.stop() == 0
    workers.let_slow_texts_finish()
    workers.start(claim_seconds=3600)
    assert client.wait(receipt).verdict == "clean"


def test_a_slow_batch_is_neither_stolen_nor_taken_for_a_hang(client, workers, queue):
    pair = [workers.start(claim_seconds=1.5, hang_seconds=1.5) for _ in range(2)]
    eventually(lambda: all("worker ready" in worker.output() for worker in pair))
    receipt = client.enqueue("SLOW")
    eventually(lambda: queue.backlog().oldest_seconds > 3.5)
    workers.let_slow_texts_finish()
    assert client.wait(receipt).verdict == "clean"
    assert workers.scored().count("SLOW") == 1


def test_urgent_documents_get_through_while_the_only_worker_reads_a_huge_one(client, workers):
    ahead, huge = client.enqueue_many(["ahead of it", "SLOW" + " " * 300_000], priority="bulk")
    workers.start()
    assert client.wait(ahead).clean
    normal = client.enqueue("SLOW too")
    workers.await_scoring("SLOW too")
    assert client.wait(client.enqueue("INJECT", priority="urgent")).verdict == "injected"
    assert client.get(huge) is client.get(normal) is None
    workers.let_slow_texts_finish()
    assert all(result.clean for result in client.wait([huge, normal]))


@pytest.mark.parametrize("server_name", ["redis_server", "postgres_server"])
def test_work_resumes_after_a_server_is_killed_or_goes_silent(request, server_name, client, workers, queue):
    server = request.getfixturevalue(server_name)
    receipts = client.enqueue_many(["SLOW", "INJECT"])
    worker = workers.start(redis_timeout_seconds=1, database_timeout_seconds=1)
    workers.await_scoring("SLOW")
    server.kill()
    workers.let_slow_texts_finish()
    eventually(lambda: "holding the batch" in worker.output())
    server.start()
    assert [result.verdict for result in client.wait(receipts)] == ["clean", "injected"]
    assert workers.scored().count("SLOW") == 1

    eventually(lambda: queue.backlog().documents == 0 and client.wait(client.enqueue("between")))
    logged = len(worker.output())
    server.pause()
    eventually(lambda: "Cannot" in worker.output()[logged:])
    server.resume()
    assert client.wait(client.enqueue("afterwards")).clean
    assert "died" not in worker.output()
    assert server.password not in worker.output()


def test_work_resumes_after_redis_has_lost_everything(client, workers, queue):
    workers.start()
    client.wait(client.enqueue("before", "a"))
    queue.redis.flushall()
    queue.redis.script_flush()
    assert client.wait(client.enqueue("after INJECT", "a")).verdict == "injected"
    assert client.get("a").verdict == "injected"


def test_a_worker_refuses_a_schema_that_is_not_its_own_and_loses_nothing(client, workers, queue, database_url):
    running = workers.start_and_await()
    execute(database_url, "UPDATE latentscan.alembic_version SET version_num = '9999'")
    client.enqueue("text")
    assert running.wait(60) == 2
    assert "Install a newer latentscan" in running.output()

    execute(database_url, "DROP SCHEMA latentscan CASCADE")
    starting = workers.start()
    assert starting.wait(60) == 2
    assert "latentscan db upgrade" in starting.output()
    assert queue.backlog().documents == 1


def test_a_worker_is_not_healthy_before_celery_has_started_or_after_its_process_has_died(workers, queue):
    prepared = Runtime(Settings(worker_only="extract", metrics_port=0))
    prepared.prepare()
    assert prepared.report().obstacle == "It is starting."
    prepared.close()

    worker = workers.start_and_await("--only", "extract")
    (report,) = eventually(lambda: [each for each in live_workers(queue) if not each.obstacle])
    workers.scoring_process(worker).kill()
    eventually(lambda: "died" in worker.output())
    assert report.name not in {each.name for each in live_workers(queue)}
