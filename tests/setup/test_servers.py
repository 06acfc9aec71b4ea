import os
import socket
import stat
import subprocess
import sys

import psutil
import psycopg
import pytest
import redis

from latentscan.errors import LatentscanError
from latentscan.local import programs
from latentscan.local.postgres import Postgres
from latentscan.local.redis import Redis
from services import eventually, execute


def test_redis_keeps_what_it_accepted_through_kill_9(redis_server, redis_url):
    with redis.Redis.from_url(redis_url) as client:
        client.xadd("stream", {"text": "kept"})
    redis_server.restart()
    with redis.Redis.from_url(redis_url, decode_responses=True) as client:
        assert [fields for _, fields in client.xrange("stream")] == [{"text": "kept"}]
        assert client.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}


def test_postgres_works_in_a_closed_deep_and_oddly_named_folder_and_keeps_its_rows(tmp_path):
    (tmp_path / "closed").mkdir(mode=0o700)
    folder = tmp_path / "closed" / 'it\'s a "folder" $HOME é' / ("long" * 50)
    (folder / "data" / "draft" / "left by an interrupted first run").mkdir(parents=True)
    with Postgres(folder, {"fsync": "off"}) as first:
        execute(first.url, "CREATE TABLE kept AS SELECT 7")
        first.kill()
    with Postgres(folder) as second:
        assert second.url == first.url
        assert execute(second.url, "SELECT * FROM kept") == [(7,)]


def test_the_servers_are_closed_to_other_users_and_hosts(redis_server, postgres_server):
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(f"redis://127.0.0.1:{redis_server.port}").ping()
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        execute(postgres_server.url.replace(postgres_server.password, "wrong"), "SELECT 1")
    with redis.Redis.from_url(redis_server.url, decode_responses=True) as client:
        assert client.config_get("bind") == {"bind": "127.0.0.1"}
    assert execute(postgres_server.url, "SHOW listen_addresses") == [("127.0.0.1",)]
    assert execute(postgres_server.url, "SHOW unix_socket_directories") == [("",)]
    for server in (redis_server, postgres_server):
        assert stat.S_IMODE(server.folder.stat().st_mode) == 0o700
        assert server.password not in " ".join(psutil.Process(server.process.pid).cmdline())


def test_a_paused_postgres_is_silent_on_connections_that_were_already_open(postgres_server):
    with psycopg.connect(postgres_server.url) as connection:
        backend = psutil.Process(connection.info.backend_pid)
        postgres_server.pause()
        eventually(lambda: backend.status() == psutil.STATUS_STOPPED)
        postgres_server.resume()
        assert connection.execute("SELECT 1").fetchall() == [(1,)]


def test_a_server_moves_if_its_port_was_taken_meanwhile(tmp_path):
    with Redis(tmp_path) as first:
        pass
    with socket.create_server(("127.0.0.1", first.port)), Redis(tmp_path) as second:
        assert second.port != first.port
        assert redis.Redis.from_url(second.url).ping()


def test_a_server_ends_when_its_owner_is_killed(tmp_path):
    script = (
        "import pathlib, sys; from latentscan.local.redis import Redis;"
        "server = Redis(pathlib.Path(sys.argv[1])); server.start(); print(server.process.pid, flush=True); input()"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stdin=pipe, stdout=pipe) as owner:
        owner.stdout.readline()
        owner.kill()
    with Redis(tmp_path) as successor:  # which has to wait for the data's lock
        assert redis.Redis.from_url(successor.url).ping()


def test_a_server_that_cannot_start_says_why(tmp_path):
    with pytest.raises(LatentscanError, match=r"(?s)Redis did not start.*no-such-option"):
        Redis(tmp_path, {"no-such-option": "1"}).start()


def test_a_missing_or_outdated_program_is_named_with_its_fix(monkeypatch, tmp_path):
    (tmp_path / "redis-server").write_text("#!/bin/sh\necho Redis server v=6.0.16 bits=64")
    (tmp_path / "redis-server").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "CONDA_PROGRAMS", tmp_path)
    with pytest.raises(LatentscanError, match=r"Redis 7 or later is not installed.*package manager"):
        Redis(tmp_path).start()


def test_another_users_folder_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(LatentscanError, match="belongs to another user"):
        Redis(tmp_path)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs Postgres as another user")
def test_root_is_told_when_postgres_is_installed_where_only_root_can_go(monkeypatch, tmp_path):
    monkeypatch.setattr(programs, "postgres_folder", lambda: tmp_path)
    with pytest.raises(LatentscanError, match="other users cannot reach its programs"):
        Postgres(tmp_path).start()
