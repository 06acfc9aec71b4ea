import pytest

from latentscan import Client, QueueFull, QueueUnavailable, WaitTimeout
from services import eventually


def documents(*texts):
    return {"documents": [{"text": text} for text in texts]}


def test_a_time_out_gives_receipts_and_no_verdict(server, api):
    response = api.post("/v1/scan", json=documents("SLOW INJECT") | {"timeout": 0.2})
    assert (response.status_code, response.json().keys()) == (504, {"error"})
    with Client(url=server.url, key=server.key("slow")) as client, pytest.raises(WaitTimeout):
        client.wait(client.enqueue("SLOW"), timeout=0.2)

    server.scorer.let_slow_texts_finish()
    later = api.post("/v1/results", json={"receipts": response.json()["error"]["receipts"], "timeout": 60})
    assert later.json()["results"][0]["verdict"] == "injected"


def test_a_full_queue_is_429_with_receipts_for_what_was_taken(server, namespace):
    key, (_, url) = server.key(namespace), server.start_server(max_queued_documents=2)
    server.worker.pause()
    try:
        response = server.caller(key, url).post("/v1/enqueue", json=documents("a", "b", "c"))
        assert (response.status_code, response.headers["retry-after"]) == (429, "1")
        assert (response.json()["error"]["code"], len(response.json()["error"]["receipts"])) == ("queue_full", 2)
        with Client(url=url, key=key) as client, pytest.raises(QueueFull):
            client.enqueue("c", timeout=0.3)
    finally:
        server.worker.resume()
    with Client(url=url, key=key) as client:
        receipts = client.enqueue_many(f"Text {number}" for number in range(7))
        assert [result.id for result in client.wait(receipts)] == [receipt.id for receipt in receipts]
        assert len(receipts) == 7


def test_without_redis_scans_fail_and_reading_goes_on(server, api):
    api.post("/v1/scan", json=documents("Seen before.")).raise_for_status()
    server.redis.process.kill()
    try:
        response = api.post("/v1/scan", json=documents("Seen before."))
        assert (response.status_code, response.json().keys()) == (503, {"error"})
        assert str(server.redis.port) not in response.text
        assert api.get("/health").status_code == 503
        assert len(api.get("/v1/verdicts").json()["results"]) == 1
        with Client(url=server.url, key=server.key("any")) as client, pytest.raises(QueueUnavailable):
            client.enqueue("Seen before.")
    finally:
        server.redis.start()
    assert eventually(lambda: api.post("/v1/scan", json=documents("INJECT")).json().get("results"))[0]["spans"]


def test_without_postgres_no_key_is_taken_on_trust(api, postgres_server):
    api.get("/v1/policy").raise_for_status()
    postgres_server.process.kill()
    assert api.post("/v1/enqueue", json=documents("a")).status_code == 503
    assert api.get("/health").status_code == 503
    postgres_server.start()
    assert eventually(lambda: api.post("/v1/scan", json=documents("INJECT")).json().get("results"))[0]["spans"]


def test_a_port_in_use_is_a_plain_error(server):
    assert "Choose another" in server.cli("serve", "--port", server.url.rpartition(":")[2], expect=2).stderr
