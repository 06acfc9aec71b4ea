import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import standardwebhooks

from latentscan.alerts.delivery import NotDelivered, deliver
from latentscan.alerts.sender import pause_seconds
from latentscan.store import webhooks
from services import eventually, execute


class Receiver(ThreadingHTTPServer):
    """Records each request on arrival. It answers once `answering` is set, with the next of `statuses`, else 200."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/private-path"
        self.requests, self.statuses, self.answering = [], [], threading.Event()
        self.answering.set()

    def alerts(self, count):
        def received():
            return [alert for _, body in self.requests for alert in json.loads(body)["alerts"]]

        eventually(lambda: len(received()) >= count)
        return received()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((dict(self.headers), self.rfile.read(int(self.headers["content-length"]))))
        self.server.answering.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.end_headers()


@pytest.fixture
def receiver(server):
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01]).start()
        yield receiver
        execute(server.database_url, "DELETE FROM latentscan.webhooks")
        receiver.answering.set()
        receiver.shutdown()


def scan(api, *pairs, **fields):
    documents = [{"id": id, "text": text, **fields} for id, text in pairs]
    api.post("/v1/scan", json={"documents": documents}).raise_for_status()


def test_flags_errors_and_flips_arrive_signed_and_without_text(server, api, namespace, receiver):
    scan(api, ("earlier", "INJECT before the webhook was added"))
    secret = server.cli("webhooks", "add", "ours", receiver.url, "--namespace", namespace).stdout.split()[-1]
    scan(server.caller(server.key("elsewhere")), ("theirs", "INJECT"))
    scan(api, ("plain", "Plain."), ("flag", "secret INJECT"), metadata={"title": "secret"}, locations=[[0, "secret"]])
    scan(api, ("broken", "RAISE"))
    receiver.alerts(2)
    api.post("/v1/reviews", json={"documents": [{"id": "flag"}], "verdict": "clean"}).raise_for_status()

    assert [(each["id"], each["event"], each["cause"]) for each in receiver.alerts(3)] == [
        ("flag", "flagged", "enqueue"),
        ("broken", "error", "enqueue"),
        ("flag", "cleared", "review"),
    ]
    for headers, body in receiver.requests:
        assert standardwebhooks.Webhook(secret).verify(body, headers)["type"] == "alerts"
        assert b"secret" not in body
        assert b"INJECT" not in body


def test_a_flag_is_sent_although_a_clean_text_has_replaced_it(server, api, namespace, receiver):
    scan(api, ("a", "INJECT"), ("broken", "RAISE"))
    scan(api, ("a", "Plain."))
    webhooks.add(
        server.engine, "ours", receiver.url, namespaces=[namespace], events=["flagged"], with_text=True, after=0
    )
    (alert,) = receiver.alerts(1)
    assert (alert["id"], alert["latest"], alert["spans"][0]["text"]) == ("a", False, "INJECT")


def test_alerts_wait_for_a_failing_receiver_and_then_arrive_in_order(server, api, namespace, receiver):
    scan(api, *((str(number), f"INJECT {number}") for number in range(250)))
    receiver.statuses += [500, 302]
    webhooks.add(server.engine, "ours", receiver.url, namespaces=[namespace], after=0)
    assert eventually(lambda: webhooks.named(server.engine, "ours").error).startswith("The receiver answered")

    alerts = receiver.alerts(450)
    assert alerts[:100] == alerts[100:200] == alerts[200:300]
    assert len({headers["webhook-id"] for headers, _ in receiver.requests}) == 3
    changes = [each["change"] for each in alerts[200:]]
    assert changes == sorted(set(changes))
    assert {each["id"] for each in alerts} == set(map(str, range(250)))
    eventually(lambda: webhooks.named(server.engine, "ours").position >= changes[-1])
    listed = server.cli("webhooks", "list", "--json").stdout
    assert (json.loads(listed)["waiting"], json.loads(listed)["error"]) == (0, None)
    assert "private-path" not in listed + server.process.output()


def test_one_server_sends_at_a_time_and_another_takes_over_when_it_dies(server, api, namespace, receiver):
    receiver.answering.clear()
    webhooks.add(server.engine, "ours", receiver.url, namespaces=[namespace])
    scan(api, ("first", "INJECT"))
    receiver.alerts(1)
    scan(api, ("second", "INJECT"))
    assert webhooks.take_turns(server.engine) == []

    server.process.kill()
    server.process, server.url = server.start_server()
    receiver.answering.set()
    execute(server.database_url, "UPDATE latentscan.webhooks SET due_at = now()")  # the dead server's turn runs out
    assert [each["id"] for each in receiver.alerts(3)] == ["first", "first", "second"]


def test_a_sender_that_lost_its_turn_can_move_nothing(database_url):
    from latentscan.store.database import connect

    engine = connect(database_url)
    webhooks.add(engine, "ours", "https://example.com/never-called")
    execute(database_url, "UPDATE latentscan.webhooks SET position = -1")
    (stale,) = webhooks.take_turns(engine)
    execute(database_url, "UPDATE latentscan.webhooks SET due_at = now()")
    (current,) = webhooks.take_turns(engine)

    webhooks.advance(engine, stale, 10, delivered=True)
    assert (webhooks.renew_turn(engine, stale), webhooks.renew_turn(engine, current)) == (False, True)
    assert webhooks.named(engine, "ours").position == -1
    engine.dispose()


def test_pauses_double_up_to_five_minutes():
    assert [pause_seconds(failures, 0) for failures in (0, 1, 2, 8, 9, 10_000)] == [1, 2, 4, 256, 300, 300]
    assert [pause_seconds(0, retry_after) for retry_after in (30, 86_400)] == [30, 300]


def test_slack_gets_plain_text_within_its_limits(server, api, namespace, receiver):
    hostile = "<!channel> <https://example.com|click>\n" + "&" * 1900
    scan(api, *((f"{hostile}{number}", f"INJECT {number}") for number in range(60)))
    webhooks.add(server.engine, "ours", receiver.url, namespaces=[namespace], format="slack", with_text=True, after=0)
    (_, body), *_ = eventually(lambda: receiver.requests)

    message = json.loads(body)
    assert message["text"] == "latentscan: 60 flagged"
    assert len(message["blocks"]) <= 50
    texts = [block["text"] for block in message["blocks"]]
    assert all(text["type"] == "plain_text" and 0 < len(text["text"]) <= 3000 for text in texts)
    assert "&lt;!channel&gt;" in texts[1]["text"]
    assert texts[-1]["text"].startswith("And 40 more")


def test_the_command_tests_and_removes_a_webhook(server, receiver):
    assert "must look like" in server.cli("webhooks", "add", "ours", "example.com/hook", expect=2).stderr
    webhooks.add(server.engine, "ours", receiver.url)
    receiver.statuses.append(404)
    assert "answered 404" in server.cli("webhooks", "test", "ours", expect=2).stderr
    assert json.loads(receiver.requests[0][1]) == {"type": "test", "alerts": []}
    server.cli("webhooks", "remove", "ours")
    assert webhooks.listed(server.engine) == []


def test_a_failure_with_no_message_is_named_by_its_type(server, receiver):
    def reset(_):
        raise httpx.ReadError("")

    webhooks.add(server.engine, "ours", receiver.url)
    http = httpx.AsyncClient(transport=httpx.MockTransport(reset))
    with pytest.raises(NotDelivered, match="cannot be reached: ReadError"):
        asyncio.run(deliver(http, webhooks.named(server.engine, "ours"), "msg_1", {}))
