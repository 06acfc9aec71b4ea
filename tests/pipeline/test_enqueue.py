"""The producer's side, with Redis and no worker."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from latentscan import (
    AsyncClient,
    Client,
    Document,
    InvalidDocument,
    LatentscanError,
    QueueFull,
    QueueUnavailable,
    Receipt,
    content_hash,
)
from latentscan.local.redis import Redis
from latentscan.queue import STREAMS, Queue
from latentscan.queue.claims import Claims
from latentscan.settings import Settings
from services import eventually


def settle_one_batch(queue):
    claims = Claims(queue, "test")
    with claims.take(list(STREAMS)) as claim:
        claims.acknowledge(claim, claim.entries)
    return [entry.document.text for entry in claim.entries]


def test_enqueuing_needs_only_redis_and_imports_nothing_heavy(queue):
    program = "import sys, latentscan; latentscan.Client().enqueue('text'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "numpy", "sqlalchemy", "celery"} & set(modules)
    assert queue.backlog().documents == 1


def test_receipts_follow_the_input_whatever_form_it_takes(queue):
    documents = ["plain", {"id": 7, "text": "row"}, Document("own", "d", namespace="default"), Document("ours", "e")]
    assert Client(namespace="team").enqueue_many(iter(documents)) == [
        Receipt("team", content_hash("plain"), content_hash("plain")),
        Receipt("team", "7", content_hash("row")),
        Receipt("default", "d", content_hash("own")),
        Receipt("team", "e", content_hash("ours")),
    ]


def test_a_client_s_kind_is_for_the_documents_that_name_none(queue):
    documents = ["a", {"text": "b", "kind": None}, Document("c"), {"text": "d", "kind": "content"}]
    receipts = Client(kind="instructions").enqueue_many([*documents, Document("e", kind="content")])
    assert [receipt.kind for receipt in receipts] == ["instructions"] * 3 + ["content"] * 2
    with pytest.raises(InvalidDocument, match="kind"):
        Client().enqueue("text", kind="prompt")


def test_redis_and_postgres_outrank_the_api_in_the_environment_but_not_in_the_arguments(redis_url, monkeypatch):
    monkeypatch.setenv("LATENTSCAN_URL", "http://api.example")
    monkeypatch.setenv("LATENTSCAN_KEY", "lsk_example")
    assert [Client().url, Client(key="lsk_other").url] == [None, "http://api.example"]
    monkeypatch.delenv("LATENTSCAN_REDIS_URL")
    assert [Client().url, Client(redis_url).url] == ["http://api.example", None]
    monkeypatch.delenv("LATENTSCAN_KEY")
    with pytest.raises(LatentscanError, match="needs LATENTSCAN_KEY"):
        Client()


def test_one_order_covers_priorities_raw_entries_and_forget(queue):
    from latentscan.queue.entry import sequence_of

    client, sequences = Client(), []
    for _ in range(50):
        sequences += [client.enqueue("text", priority=priority).sequence for priority in ("bulk", "urgent", "normal")]
        sequences += [sequence_of(queue.redis.xadd(STREAMS["normal"], {"text": "raw"})), queue.next_sequence()]
    assert sequences == sorted(set(sequences))
    assert queue.backlog().by_priority == {"urgent": 50, "normal": 100, "bulk": 50}


def test_many_producers_ring_once(queue):
    for number in range(5):
        Client().enqueue(f"text {number}")
    claims = Claims(queue, "test")
    assert [claims.wait(0), claims.wait(0), claims.wait(0, files=True)] == [True, False, False]
    assert (claims.any_queued(), claims.any_queued(files=True)) == (True, False)


def test_an_invalid_document_stops_the_call_after_those_before_it(queue):
    with pytest.raises(InvalidDocument) as refusal:
        Client().enqueue_many(["one", "two", {"id": "no text"}, "four"])
    assert [receipt.content_hash for receipt in refusal.value.receipts] == [content_hash("one"), content_hash("two")]
    assert queue.backlog().documents == 2


def test_a_lone_string_is_not_taken_for_many_documents(queue):
    with pytest.raises(InvalidDocument, match="call enqueue"):
        Client().enqueue_many("one text")


@pytest.mark.parametrize("limit", [{"max_queued_documents": 3}, {"max_queued_bytes": 3500}], ids=str)
def test_a_full_queue_refuses_but_has_room_for_another_priority(queue, limit):
    client = Client(**limit)
    with pytest.raises(QueueFull, match="bulk queue is full") as refusal:
        client.enqueue_many([str(number) * 1000 for number in range(5)], priority="bulk", timeout=0.01)
    assert len(refusal.value.receipts) == 3
    client.enqueue("small", priority="urgent", timeout=0)
    assert queue.backlog().by_priority == {"urgent": 1, "normal": 0, "bulk": 3}


@pytest.mark.parametrize("asynchronous", [False, True], ids=["Client", "AsyncClient"])
def test_a_full_queue_blocks_until_a_worker_makes_room(queue, asynchronous):
    texts = [f"text {number}" for number in range(5)]

    def produce():
        if asynchronous:
            return asyncio.run(AsyncClient(max_queued_documents=3).enqueue_many(texts))
        return Client(max_queued_documents=3).enqueue_many(texts)

    with ThreadPoolExecutor() as threads:
        sending = threads.submit(produce)
        eventually(lambda: queue.backlog().documents == 3)
        assert not sending.done()
        assert settle_one_batch(queue) == texts[:3]
        assert len(sending.result()) == 5
    assert settle_one_batch(queue) == texts[3:]
    assert (queue.backlog().bytes, queue.backlog().oldest_seconds) == (0, None)


def test_acknowledging_twice_frees_an_entry_s_bytes_once(queue):
    Client().enqueue_many(["a" * 1000, "b" * 1000])
    before = queue.backlog().bytes
    claims = Claims(queue, "test")
    with claims.take(["normal"]) as claim:
        for _ in range(2):
            claims.acknowledge(claim, claim.entries[:1])
    assert queue.backlog().bytes == before / 2 > 1000


def test_batches_are_bounded_by_count_and_by_bytes_and_urgent_ones_go_first(redis_url):
    queue, client = Queue(Settings(batch_documents=3, batch_bytes=1500)), Client()
    client.enqueue("bulk", priority="bulk")
    client.enqueue_many(["a", "b", "c", "d" * 1000, "e" * 1000, "f"])
    client.enqueue("urgent", priority="urgent")
    batches = ["".join(text[0] for text in settle_one_batch(queue)) for _ in range(5)]
    assert batches == ["u", "abc", "de", "f", "b"]


def test_producers_stop_before_redis_is_full(tmp_path):
    with Redis(tmp_path, {"maxmemory": "20mb", "appendfsync": "no"}) as server:
        client = Client(server.url)
        with pytest.raises(QueueFull):
            client.enqueue_many((f"{number} " * 2000 for number in range(10_000)), timeout=0)
        client.enqueue("urgent", priority="urgent", timeout=0)
        memory = Queue(client.settings).redis.info("memory")
        assert 0.5 < memory["used_memory"] / memory["maxmemory"] < 0.9


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_an_outage_is_a_clear_error_and_the_same_client_works_afterwards(queue, redis_server, fault):
    client = Client(redis_timeout_seconds=1)
    client.enqueue("before")
    getattr(redis_server, fault)()
    with pytest.raises(QueueUnavailable, match=f"Redis at 127.0.0.1:{redis_server.port}") as outage:
        client.enqueue("during")
    assert redis_server.password not in str(outage.value)
    redis_server.restart()
    client.enqueue("after")
    assert settle_one_batch(queue) == ["before", "after"]


def test_a_wrong_password_is_named_but_not_printed(redis_server):
    with pytest.raises(QueueUnavailable, match="password") as refusal:
        Client(redis_server.url.replace(redis_server.password, "hunter2")).enqueue("text")
    assert "hunter2" not in str(refusal.value)
