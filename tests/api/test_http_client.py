"""`Client(url=, key=)` gives the answers that it gives through Redis and Postgres."""

import asyncio
from dataclasses import replace

import httpx
import pytest

from latentscan import AsyncClient, Client, Document, LatentscanError, QueueUnavailable, Unreadable

DOCUMENTS = [
    "Plain words.",
    Document("😀\0\ud800 INJECT", "odd/ id?&#é", source="wiki", metadata={"n": [1, None]}, locations=[(0, "page 1")]),
    Document("INJECT", "skill", kind="instructions"),
    Document("Partly read.", "mail", unread=["attachment a.7z"]),
    Document("", "empty"),
    {"id": 7, "text": "RAISE"},
    Unreadable(id="lost", error="The download failed."),
]
ROWS = b'{"id": "r1", "text": "Plain."}\n{"id": "r2", "text": "Now INJECT."}\n'


def everything_answered_by(client):
    receipts = [*client.enqueue_many(DOCUMENTS), client.enqueue_file(ROWS, "rows.jsonl", metadata={"é": 1})]
    results = [
        *client.wait(receipts),
        *map(client.get, receipts),
        *client.file_results(receipts[-1]),
        client.get("odd/ id?&#é"),
        client.get(text="Plain words."),
        client.get("empty", text=""),
        client.get("rows.jsonl"),
        client.get("odd/ id?&#é", text=DOCUMENTS[1].text),
    ]
    assert all(results)
    return (
        [replace(receipt, namespace="") for receipt in receipts],
        [replace(result, namespace="", processed_at=None) for result in results],
        [[span.text for span in result.spans] for result in results],
        [client.text(receipt) for receipt in receipts],
        [client.get("unknown"), client.get(text="Never sent."), client.get("skill", text="Another text.")],
    )


def test_the_same_calls_give_the_same_answers(server, namespace):
    with (
        Client(server.redis.url, server.database_url, namespace="direct") as direct,
        Client(url=server.url, key=server.key(namespace)) as remote,
    ):
        assert everything_answered_by(remote) == everything_answered_by(direct)


def test_more_documents_than_one_request_holds(server, namespace, monkeypatch):
    monkeypatch.setenv("LATENTSCAN_URL", server.url)
    monkeypatch.setenv("LATENTSCAN_KEY", server.key(namespace))

    async def scan():
        async with AsyncClient() as client:
            return await client.wait(await client.enqueue_many(Document("INJECT" * (n % 2), n) for n in range(1200)))

    assert [(int(each.id), each.clean) for each in asyncio.run(scan())] == [(n, n % 2 == 0) for n in range(1200)]


def test_refusals_say_what_is_wrong(server, namespace):
    with pytest.raises(LatentscanError, match="unknown or revoked"):
        Client(url=server.url, key="lsk_wrong").enqueue("a")
    with pytest.raises(LatentscanError, match="only for these namespaces"):
        Client(url=server.url, key=server.key(namespace), namespace="other").get("a")
    with pytest.raises(LatentscanError, match="answered 404"):
        Client(url=f"{server.url}/wrong", key=server.key(namespace)).get("a")


def test_a_server_that_is_gone_is_an_outage(server, namespace):
    process, url = server.start_server()
    process.stop()
    with pytest.raises(QueueUnavailable, match="Cannot reach"):
        Client(url=url, key=server.key(namespace)).enqueue("a")


def test_a_failure_with_no_message_is_named_by_its_type(monkeypatch):
    def reset(*_, **__):
        raise httpx.ReadError("")

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", reset)
    with pytest.raises(QueueUnavailable, match="LATENTSCAN_URL: ReadError"):
        Client(url="http://127.0.0.1:9", key="lsk_any").enqueue("a")
