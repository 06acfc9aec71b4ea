"""Servers that are set up in other ways than the shipped ones."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest
import redis
from celery import Celery

from latentscan import Client, QueueUnavailable
from latentscan.local.redis import Redis
from latentscan.local.server import HOST, free_port
from latentscan.queue import DRAIN_TASK, Queue
from latentscan.queue.broker import celery_settings
from latentscan.settings import Settings
from services import eventually, execute

ODD_PASSWORD = "hunter/2@#?:%"


@pytest.fixture
def open_folder():
    """Postgres may run as another user, and a socket's path must be short."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def certificate(open_folder):
    certificate, key = open_folder / "certificate.pem", open_folder / "key.pem"
    subject = ["-subj", "/CN=test", "-addext", f"subjectAltName=IP:{HOST}"]
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        *subject,
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(command, check=True, capture_output=True)
    key.chmod(0o600)
    return certificate, key


@pytest.fixture
def tls_redis(tmp_path, certificate):
    port = free_port()
    settings = {"tls-port": port, "tls-cert-file": certificate[0], "tls-key-file": certificate[1]}
    user = {"tls-auth-clients": "no", "user": f"scanner on >{ODD_PASSWORD} ~latentscan:* +@all"}
    with Redis(tmp_path / "redis", settings | user) as server:
        yield server, f"rediss://scanner:{quote(ODD_PASSWORD, safe='')}@{HOST}:{port}/3"


@pytest.fixture
def tls_database_url(database_url, postgres_server, certificate):
    key = shutil.copy(certificate[1], certificate[1].with_name("postgres.pem"))
    os.chown(key, (postgres_server.folder / "data").stat().st_uid, -1)
    for name, value in {"ssl_cert_file": certificate[0], "ssl_key_file": key, "ssl": "on"}.items():
        execute(database_url, f"ALTER SYSTEM SET {name} = '{value}'")
    execute(database_url, "SELECT pg_reload_conf()")
    eventually(lambda: execute(database_url, "SHOW ssl") == [("on",)])
    yield f"{database_url}?sslmode=verify-full&sslrootcert={certificate[0]}"
    execute(database_url, "ALTER SYSTEM RESET ALL")
    execute(database_url, "SELECT pg_reload_conf()")


def celery_is_consuming(queue):
    return any(connection["cmd"] == "brpop" for connection in queue.redis.client_list())


def test_tls_and_an_odd_password_work_for_producers_workers_and_celery(
    workers, tls_redis, tls_database_url, certificate
):
    urls = {"redis_url": f"{tls_redis[1]}?ssl_ca_certs={certificate[0]}", "database_url": tls_database_url}
    worker = workers.start(**urls)
    with Client(**urls) as client:
        assert client.wait(client.enqueue("INJECT")).verdict == "injected"
    eventually(lambda: celery_is_consuming(Queue(client.settings)))
    assert "hunter" not in worker.output()


def test_an_unknown_certificate_is_refused_by_the_client_and_by_celery(tls_redis, database_url):
    with pytest.raises(QueueUnavailable, match="certificate verify failed"):
        Client(tls_redis[1]).enqueue("text")
    celery = Celery(fixups=[], set_as_current=False, changes=celery_settings(Settings(redis_url=tls_redis[1])))
    with pytest.raises(redis.ConnectionError, match="certificate verify failed"):
        celery.connection_for_read().transport.create_channel(celery.connection_for_read().transport)


def test_a_worker_names_an_unsafe_redis_and_drains_one_that_raw_producers_have_filled(workers, tmp_path, open_folder):
    settings = {"appendonly": "no", "maxmemory": "4mb", "unixsocket": open_folder / "redis"}
    with Redis(tmp_path / "redis", settings) as server:
        url = f"unix://:{server.password}@{open_folder}/redis?db=2"
        queue = Queue(Settings(redis_url=url))
        for number in range(20):
            queue.redis.xadd("latentscan:documents", {"id": number, "text": "x" * 100_000})
        queue.redis.config_set("maxmemory", "3mb")
        with pytest.raises(redis.OutOfMemoryError):
            queue.redis.xadd("latentscan:documents", {"text": "one more"})

        worker = workers.start(redis_url=url, accept_redis_data_loss=True)
        eventually(lambda: queue.backlog().documents == 0 and celery_is_consuming(queue))
        assert Client().get(19).clean
        assert "appendonly yes" in worker.output()
        assert server.password not in worker.output()


def test_celery_refuses_a_pickle(workers, queue, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    with Celery(fixups=[], set_as_current=False, changes=celery_settings(queue.settings)) as app:
        app.send_task(DRAIN_TASK, [Touch()], serializer="pickle", ignore_result=True)
    worker = workers.start()
    eventually(lambda: "Refusing to deserialize untrusted content" in worker.output())
    assert not (tmp_path / "unpickled").exists()
