import json
import random
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families
from structlog.testing import capture_logs

from latentscan import Client, Document, content_hash
from latentscan.local.redis import Redis
from latentscan.monitoring import heartbeat
from latentscan.monitoring.activity import MAX_NAMESPACES, OTHER_NAMESPACES
from latentscan.monitoring.drift import Drift
from latentscan.monitoring.heartbeat import Calibrated, WorkerReport
from latentscan.monitoring.metrics import MetricsServer
from latentscan.monitoring.status import gather
from latentscan.queue import Queue
from latentscan.registry.operations import Operator
from latentscan.settings import Settings
from services import eventually, execute

UNIFORM = Calibrated(false_alarm_rate=0.005, score_quantiles={0.5: 0.5, 0.9: 0.9, 0.99: 0.99})


def scrape(worker):
    with urlopen(worker.report().metrics_url) as response:
        families = text_string_to_metric_families(response.read().decode())
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def health_code(worker):
    try:
        with urlopen(worker.report().metrics_url.replace("/metrics", "/health")) as response:
            return response.status
    except HTTPError as error:
        return error.code


def drift_of(count, shift):
    generator = random.Random(count)
    scores = [generator.random() + shift for _ in range(count)]
    return Drift.of([(score, score >= 0.995) for score in scores], UNIFORM)


def test_status_and_metrics_give_the_same_account(operator, follow, queue, command):
    operator.promote("strict")
    worker = follow()
    worker.send(*(f"text {number}" for number in range(20)))
    with Client() as client:
        client.enqueue_many([{"id": "a", "text": "waiting"}, {"id": "b", "text": "waiting too"}])
    eventually(lambda: any(each.totals.get("documents") for each in heartbeat.live_workers(queue)), 30)

    status, metrics = json.loads(command("status", "--json")), scrape(worker)
    assert (status["active"], status["workers"][0]["bundle"]) == ("strict", "strict")
    assert metrics["latentscan_worker_info", "strict", status["workers"][0]["device"], ""] == 1
    assert status["backlog"]["documents"] == metrics["latentscan_backlog_documents",] == 2
    assert 0 < status["backlog"]["oldest_seconds"] <= metrics["latentscan_backlog_age_seconds",]
    assert status["recent"]["documents"] == metrics["latentscan_worker_flagged_total",] == 20
    assert status["recent"]["flag_rate"] == metrics["latentscan_recent_flag_rate",] == 1
    assert status["recent"]["scores"][0]["recent"] == metrics["latentscan_recent_score", "0.5"]
    assert status["recent"]["drifting"] == metrics["latentscan_drifting",] == 1
    assert status["documents_per_second"] > 0


def test_a_worker_is_healthy_once_it_has_a_bundle(registry, follow, queue, command):
    worker = follow(wait=False)
    worker.problem("registry")
    assert health_code(worker) == 503
    assert command("health", expect=1).startswith("unhealthy: ")
    Operator(registry, None).promote("strict")
    eventually(lambda: any(each.bundle for each in heartbeat.live_workers(queue)), 30)
    assert health_code(worker) == 200
    assert command("health") == "ok\n"


def test_an_outage_hides_only_its_own_part(operator, registry, follow, queue, engine, postgres_server):
    worker = follow()
    postgres_server.kill()
    worker.problem("database")
    status = gather(queue, engine, registry)
    assert (status.unreachable, status.active, len(status.workers)) == (["postgres"], "lenient", 1)
    assert health_code(worker) == 503
    metrics = scrape(worker)
    assert (metrics["latentscan_worker_problem", "database"], metrics["latentscan_backlog_documents",]) == (1, 0)
    assert ("latentscan_failed_documents",) not in metrics


@pytest.mark.parametrize(
    ("fault", "cure"),
    [
        ("ALTER ROLE {role} SET default_transaction_read_only = on", "ALTER ROLE {role} RESET ALL"),
        ("REVOKE INSERT ON latentscan.documents FROM {role}", "GRANT INSERT ON latentscan.documents TO {role}"),
    ],
)
def test_a_postgres_that_refuses_writes_shows_everywhere_and_loses_nothing(
    operator, follow, queue, command, answer, database_url, fault, cure
):
    role = f"worker_{uuid.uuid4().hex}"
    grants = f"GRANT ALL ON SCHEMA latentscan TO {role}; " + "".join(
        f"GRANT ALL ON ALL {things} IN SCHEMA latentscan TO {role}; " for things in ("TABLES", "SEQUENCES", "FUNCTIONS")
    )
    execute(database_url, f"CREATE ROLE {role} LOGIN PASSWORD 'word'; {grants}")
    worker = follow(database_url=f"postgresql://{role}:word@{database_url.partition('@')[2]}")
    execute(database_url, fault.format(role=role))
    execute(database_url, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", [role])
    assert "cannot store verdicts" in worker.problem("writes")  # even while it is idle

    with ThreadPoolExecutor(1) as threads:
        threads.submit(worker.send, "held")
        try:
            assert "holding the batch" in worker.problem("batch")
            metrics = scrape(worker)
            assert metrics["latentscan_worker_store_failures_total",] > 0
            assert (metrics["latentscan_worker_healthy",], health_code(worker)) == (0, 503)
            eventually(lambda: "cannot store verdicts" in command("status"), 30)
            assert "cannot store verdicts" in command("health", expect=1)
        finally:
            execute(database_url, cure.format(role=role))
    assert answer("held") == ("clean", "lenient")
    eventually(lambda: health_code(worker) == 200, 30)


def test_each_flag_is_logged_and_counted_under_a_bounded_number_of_namespaces(stand_in, follow):
    worker = follow()
    with Client() as client:
        client.enqueue("secret INJECT", "a\x1b[2J", namespace="hr")
        client.enqueue("INJECT is harmless in a prompt", "b", namespace="hr", kind="instructions")
        client.enqueue("RAISE", "c", namespace="hr")
        client.enqueue_many(Document("fine", namespace=f"team {number}") for number in range(MAX_NAMESPACES + 9))
    with capture_logs() as lines:
        worker.loop.drain(0)
    (flag,) = (line for line in lines if line["event"] == "document flagged")
    assert (flag["namespace"], flag["id"], flag["content_hash"]) == ("hr", r"'a\x1b[2J'", content_hash("secret INJECT"))
    assert flag["log_level"] == "info"  # `up` shows warnings as problems
    assert "secret" not in str(lines)
    counts = {key[1:]: value for key, value in scrape(worker).items() if key[0] == "latentscan_worker_verdicts_total"}
    assert [counts["hr", verdict] for verdict in ("clean", "injected", "error")] == [1, 1, 1]
    assert (counts[OTHER_NAMESPACES, "clean"], len(counts)) == (10, 3 * (MAX_NAMESPACES + 1))


def test_status_names_unsafe_redis_settings_and_a_lack_of_workers(engine, tmp_path):
    with Redis(tmp_path, {"appendonly": "no", "maxmemory-policy": "allkeys-lru"}) as server:
        first, second, third = gather(Queue(Settings(redis_url=server.url)), engine, None).problems
    assert ("appendonly yes" in first, "noeviction" in second, third) == (True, True, "No worker is running.")


def test_a_silent_worker_is_not_listed_and_the_next_to_start_clears_it_away(queue):
    queue.redis.hset(heartbeat.KEY, "gone:1", WorkerReport(name="gone:1", sent_at=1).model_dump_json())
    assert heartbeat.live_workers(queue) == []
    heartbeat.send(queue, WorkerReport(name="new:2"))
    assert queue.redis.hkeys(heartbeat.KEY) == [b"new:2"]


def test_metrics_are_on_loopback_and_step_past_a_port_that_is_taken(engine, redis_url):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        server = MetricsServer(Settings(metrics_port=port), engine, WorkerReport)
        host, chosen = server._server.socket.getsockname()
        server.close()
    assert host == "127.0.0.1"
    assert chosen > port


@pytest.mark.parametrize("count", [1, 10, 300, 10_000])
def test_scores_like_the_calibration_are_no_drift(count):
    assert not drift_of(count, shift=0).drifting


def test_scores_above_the_calibration_are_drift():
    drift = drift_of(2000, shift=0.1)
    assert drift.drifting
    assert drift.flag_rate == pytest.approx(0.105, abs=0.02)
    assert [each.recent for each in drift.scores] == pytest.approx([0.6, 1.0, 1.09], abs=0.03)
    assert [each.share_above_calibrated for each in drift.scores] == pytest.approx([0.6, 0.2, 0.11], abs=0.03)
