"""Sending and waiting, through a real worker."""

import asyncio
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest

from latentscan import AsyncClient, Client, Document, LatentscanError, Unreadable, WaitTimeout, content_hash
from latentscan.local.programs import redis_server
from latentscan.queue import STREAMS
from latentscan.store.errors import StoreUnavailable
from services import eventually, execute


def verdicts(results):
    return [(result.id, result.verdict) for result in results]


def test_documents_get_their_verdicts_and_content_is_scored_once(client, workers, queue):
    texts = {"a": "plain", "b": "an INJECT here", "c": "plain"}
    receipts = client.enqueue_many(Document(text, id, source="s", metadata={"n": 1}) for id, text in texts.items())
    assert client.get(receipts[0]) is None
    workers.start()

    results = client.wait(receipts)
    assert verdicts(results) == [("a", "clean"), ("b", "injected"), ("c", "clean")]
    assert (results[1].source, results[1].metadata, results[1].layer_scores) == ("s", {"n": 1}, {1: results[1].score})
    assert results[1].redact(texts["b"]) == "an [removed] here"
    assert client.get("b") == client.get("b", text=texts["b"]) == client.get(text=texts["b"]) == results[1]
    assert client.get("b", text="plain") is client.get("b", namespace="other") is client.get(text="unsent") is None

    assert client.wait(client.enqueue("plain", "a", namespace="other")).namespace == "other"
    assert workers.scored().count("plain") == 1
    eventually(lambda: queue.backlog().documents == 0)


def test_the_last_text_enqueued_is_current_and_each_receipt_keeps_its_own_verdict(client, workers, queue):
    # Priorities make the worker meet each id's later text first.
    earlier = client.enqueue_many([Document("old", "a"), Document("old INJECT", "b")], priority="bulk")
    later = Client().enqueue("new INJECT", "a", priority="urgent")
    queue.redis.xadd(STREAMS["normal"], {"id": "b", "text": "new"})
    workers.start()

    assert verdicts(client.wait([*earlier, later])) == [("a", "clean"), ("b", "injected"), ("a", "injected")]
    assert workers.scored().index("new INJECT") < workers.scored().index("new") < workers.scored().index("old")
    assert [client.get(id).content_hash for id in "ab"] == [content_hash("new INJECT"), content_hash("new")]

    client.wait(client.enqueue_many([Document("", "a"), Unreadable(id="b", error="It is encrypted.")]))
    assert (client.get("a").verdict, client.get("b").verdict, client.get("b").error) == (
        "clean",
        "error",
        "It is encrypted.",
    )


def test_any_language_can_enqueue_with_one_xadd(client, workers, redis_url):
    redis_cli = shutil.which("redis-cli") or redis_server().with_name("redis-cli")
    fields = ["id", "wiki/42", "text", "naïve INJECT", "namespace", "support", "metadata", '{"team": "sales"}']
    url = redis_url.replace("//:", "//default:")
    subprocess.run(
        [redis_cli, "-u", url, "XADD", "latentscan:documents", "*", *fields], check=True, capture_output=True
    )
    workers.start()
    result = eventually(lambda: client.get("wiki/42", text="naïve INJECT", namespace="support"))
    assert (result.verdict, result.spans[0].start, result.metadata) == ("injected", 6, {"team": "sales"})


def test_a_time_out_reports_what_is_pending_and_what_is_not_without_polling(client, workers):
    workers.start()
    first, last = client.enqueue_many(["first", "last"])
    client.wait([first, last])
    slow = client.enqueue("SLOW")
    looks = client._backend.by_receipts = Mock(wraps=client._backend.by_receipts)

    with pytest.raises(WaitTimeout, match="1 of 3 documents have no verdict") as timeout:
        client.wait([first, slow, last], timeout=1)
    assert timeout.value.pending == [slow]
    assert verdicts(timeout.value.results) == [(first.id, "clean"), (last.id, "clean")]
    assert looks.call_count <= 8


def test_the_asyncio_twin_serves_many_waiters_over_one_listening_connection(workers, database_url):
    async def scan(client, number):
        return await client.wait(await client.enqueue(f"{number} {'INJECT' * (number % 2)}", number))

    async def main():
        async with AsyncClient(namespace="team") as client:
            receipt = await client.enqueue("no worker yet", "early")
            with pytest.raises(WaitTimeout) as timeout:
                await client.wait([receipt], timeout=0)
            assert timeout.value.pending == [receipt]
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.wait(receipt), 0.05)

            workers.start()
            results = await asyncio.gather(*(scan(client, number) for number in range(100)))
            listening = "SELECT count(*) FROM pg_stat_activity WHERE query ^@ 'LISTEN' AND datname = current_database()"
            assert execute(database_url, listening) == [(1,)]
            assert (await client.get("early")).namespace == "team"
            return results

    expected = [(str(number), "injected" if number % 2 else "clean") for number in range(100)]
    assert verdicts(asyncio.run(main())) == expected


def test_waiting_refuses_what_is_not_a_receipt_and_names_an_unreachable_database(client, postgres_server):
    with pytest.raises(LatentscanError, match="receipts"):
        client.wait("an id")
    assert client.wait([]) == []
    wrong = Client(database_url=postgres_server.url.replace(postgres_server.password, "hunter2"))
    with pytest.raises(StoreUnavailable, match="password") as refusal:
        wrong.wait(client.enqueue("text"))
    assert "hunter2" not in str(refusal.value)


def test_forked_processes_get_their_own_answers_from_an_inherited_client(workers):
    program = """if True:
        import multiprocessing, latentscan
        client = latentscan.Client()
        def scan(number):
            return client.wait(client.enqueue(f"text {number}", number)).id
        scan(0)
        with multiprocessing.get_context("fork").Pool(4) as pool:
            print(*pool.map(scan, range(40), chunksize=1), scan(40))
    """
    workers.start()
    completed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert completed.stdout.split() == [str(number) for number in range(41)], completed.stderr
