"""Redis with replicas, sentinels and many callers, and the set-ups that are refused."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import redis
from celery import Celery

from latentscan import Client, LatentscanError, QueueUnavailable
from latentscan.local import programs
from latentscan.local.process import Process
from latentscan.local.redis import Redis
from latentscan.local.server import HOST, free_port
from latentscan.queue import STREAMS, Queue, UnsafeQueue
from latentscan.queue.broker import celery_settings
from latentscan.settings import Settings
from services import eventually


def admin(server):
    return redis.Redis.from_url(server.url)


def celery_of(client):
    return Celery(fixups=[], set_as_current=False, changes=celery_settings(client.settings))


def texts_in(server):
    return [fields[b"text"].decode() for _, fields in admin(server).xrange(STREAMS["normal"])]


@pytest.fixture
def pair(tmp_path):
    """A master and its replica, neither with AOF, as hosted servers often are."""
    settings = {"appendonly": "no", "repl-diskless-sync-delay": "0"}
    master, replica = Redis(tmp_path / "master", settings), Redis(tmp_path / "replica", settings)
    replica.password = master.settings["masterauth"] = master.password
    replica.settings |= {"replicaof": f"{HOST} {master.port}", "masterauth": master.password}
    with master, replica:
        admin(master).set("written", 1)
        eventually(lambda: admin(replica).get("written"))
        yield master, replica


@pytest.fixture
def sentinel_url(pair, tmp_path):
    """Names a sentinel that has stopped, and then one that runs."""
    master, port, stopped_port = pair[0], free_port(), free_port()
    (tmp_path / "sentinel.conf").write_text(
        f"bind {HOST}\nport {port}\nrequirepass watching\nsentinel monitor queue {HOST} {master.port} 1\n"
        f"sentinel auth-pass queue {master.password}\nsentinel down-after-milliseconds queue 1000\n"
    )
    command = [programs.redis_server(), tmp_path / "sentinel.conf", "--sentinel"]
    process = Process(command, log=tmp_path / "sentinel.log")
    try:
        eventually(lambda: "+slave" in process.output())
        sentinel = redis.Redis(HOST, port, password="watching")
        eventually(lambda: sentinel.sentinel_slaves("queue")[0]["master-link-status"] == "ok")
        hosts = f"{HOST}:{stopped_port},{HOST}:{port}"
        yield f"redis+sentinel://:{master.password}@{hosts}/queue/0?sentinel_password=watching", sentinel
    finally:
        process.kill()


class Switch:
    """Stands for a hosted server's name: new connections reach `port`, and open ones stay where they are."""

    def __init__(self, port, cleanup):
        self.port, self._cleanup = port, cleanup
        self._listener = cleanup.enter_context(socket.create_server((HOST, 0)))
        self.own_port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        try:
            while True:
                near = self._cleanup.enter_context(self._listener.accept()[0])
                far = self._cleanup.enter_context(socket.create_connection((HOST, self.port)))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()
        except OSError:
            return

    @staticmethod
    def _copy(source, target):
        try:
            while received := source.recv(2**16):
                target.sendall(received)
        except OSError:
            return


def test_a_client_and_a_worker_leave_a_demoted_server(pair, workers, database_url):
    master, replica = pair
    with ExitStack() as cleanup:
        name = Switch(master.port, cleanup)
        url = master.url.replace(f":{master.port}/", f":{name.own_port}/")
        client = cleanup.enter_context(Client(url, database_url))
        workers.start(redis_url=url)
        assert client.wait(client.enqueue("before"), 90).clean
        eventually(lambda: texts_in(replica) == [])

        admin(replica).replicaof("NO", "ONE")
        admin(master).replicaof(HOST, replica.port)
        name.port = replica.port
        assert client.wait(client.enqueue("INJECT after"), 90).verdict == "injected"
        eventually(lambda: texts_in(replica) == [])
        with celery_of(client) as app:
            eventually(lambda: app.control.ping(timeout=1))


def test_sentinel_leads_clients_workers_and_celery_to_the_new_master(pair, sentinel_url, workers, database_url):
    (master, _), (url, _) = pair, sentinel_url
    with Client(url, database_url) as client:
        workers.start(redis_url=url, claim_seconds=2)
        assert client.wait(client.enqueue("before"), 90).clean
        accepted = client.enqueue("SLOW, and unfinished when the master dies")
        master.kill()
        workers.let_slow_texts_finish()

        after = eventually(lambda: enqueued(client, "INJECT after"))
        assert [result.verdict for result in client.wait([accepted, after], 90)] == ["clean", "injected"]
    with celery_of(client) as app:
        eventually(lambda: app.control.ping(timeout=1))


def enqueued(client, text):
    try:
        return client.enqueue(text)
    except QueueUnavailable:
        return None


def test_no_receipt_is_given_for_what_a_planned_failover_drops(pair, sentinel_url):
    """For some seconds the old master still takes writes, which no replica gets."""
    (_, replica), (url, sentinel) = pair, sentinel_url
    client, accepted = Client(url, redis_timeout_seconds=2), []

    def send_one_more():
        text = f"text {len(accepted)}"
        if enqueued(client, text):
            accepted.append(text)
        return sentinel.sentinel_get_master_addr_by_name("queue", return_responses=True)

    send_one_more()
    sentinel.sentinel_failover("queue")
    eventually(lambda: str(replica.port) in str(send_one_more()))
    eventually(lambda: enqueued(client, "last"))
    assert {*accepted, "last"} <= set(texts_in(replica))


def test_a_sentinel_url_must_name_its_master():
    with pytest.raises(LatentscanError, match="must name the master"):
        Client(f"redis+sentinel://{HOST}:26379").enqueue("text")


def test_more_threads_than_connections_all_enqueue(queue):
    client, together = Client(), threading.Barrier(300)

    def enqueue(number):
        together.wait()
        return client.enqueue(f"text {number}")

    queue.redis.client_pause(500, all=False)  # so that every thread needs a connection at once
    with ThreadPoolExecutor(300) as threads:
        assert len(set(threads.map(enqueue, range(300)))) == 300
    assert queue.backlog().documents == 300


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"appendonly": "no", "save": "60 1"}, ("appendonly", "yes")),
        ({"maxmemory-policy": "allkeys-lru"}, ("maxmemory-policy", "noeviction")),
    ],
)
def test_a_redis_that_can_lose_documents_is_refused_with_the_command_that_fixes_it(tmp_path, settings, fix):
    with Redis(tmp_path, settings) as server:
        client = Client(server.url)
        with pytest.raises(UnsafeQueue, match=f"redis-cli CONFIG SET {' '.join(fix)}"):
            client.enqueue("refused")
        Client(server.url, accept_redis_data_loss=True).enqueue("at the operator's risk")
        admin(server).config_set(*fix)
        client.enqueue("safe")
        assert texts_in(server) == ["at the operator's risk", "safe"]
        server.kill()  # it would not stop before its first AOF is written


def test_a_replica_or_a_volatile_policy_is_safe_enough(pair):
    master, replica = pair
    admin(master).config_set("maxmemory-policy", "volatile-lru")
    Client(master.url).enqueue("text")
    assert Queue(Settings(redis_url=master.url)).unsafe_settings() == []
    assert texts_in(replica) == ["text"]
