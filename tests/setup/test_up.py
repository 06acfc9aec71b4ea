import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys

import httpx
import psutil
import pytest

from latentscan.errors import LatentscanError
from latentscan.local.api import Api
from latentscan.local.process import Process
from latentscan.local.stack import Stack
from latentscan.store import keys
from latentscan.store.database import connect
from services import LATENTSCAN, eventually


@pytest.fixture
def start_up(tmp_path, monkeypatch):
    """Starts `latentscan up` on one folder. The registry is empty, so no model is loaded."""
    (tmp_path / "registry").mkdir()
    monkeypatch.setenv("LATENTSCAN_BUNDLES_URL", str(tmp_path / "registry"))
    started = []

    def start(*command):
        started.append(Process([LATENTSCAN, "up", *command], log=tmp_path / f"{len(started)}.log", cwd=tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.kill()
    shutil.rmtree(tmp_path / ".latentscan")


def wait_for(process, words):
    eventually(lambda: words in process.output() or not process.running)
    assert words in process.output()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_up_serves_other_commands_until_ctrl_c_and_then_leaves_nothing_running(start_up, tmp_path):
    up = start_up()
    wait_for(up, "source")
    wait_for(up, "worker: ")  # which says that it has no bundle
    env_file = tmp_path / ".latentscan" / "env"
    assert stat.S_IMODE(env_file.stat().st_mode) == 0o600

    second = start_up()
    sourced = Process(["sh", "-c", '. "$0" && "$1" status --json', env_file, LATENTSCAN], log=tmp_path / "status")
    joined = start_up("--", "sh", "-c", 'echo "export LATENTSCAN_REDIS_URL=$LATENTSCAN_REDIS_URL"; exit 7')
    assert (second.wait(), sourced.wait(), joined.wait()) == (2, 0, 7)
    assert "already up" in second.output()
    assert json.loads(sourced.output())["unreachable"] == []
    assert joined.output().strip() in env_file.read_text().splitlines()

    variables = dict(line.removeprefix("export ").split("=", 1) for line in env_file.read_text().splitlines())
    url, key = variables["LATENTSCAN_URL"], variables["LATENTSCAN_KEY"]
    assert f"{url}/sign-in#key={key}" in up.output()
    with httpx.Client(base_url=url, trust_env=False) as http:
        assert http.get("/v1/verdicts").status_code == 401
        assert http.get("/v1/verdicts", headers={"Authorization": f"Bearer {key}"}).status_code == 200
        assert http.get("/sign-in").status_code == 200

    family = psutil.Process(up.pid).children(recursive=True)
    os.kill(up.pid, signal.SIGINT)
    assert up.wait() == 0
    assert all(map(has_ended, family))
    assert not env_file.exists()


def test_a_second_run_waits_its_turn_and_takes_over_even_after_kill_9(start_up, tmp_path):
    first = start_up("sh", "-c", "echo running; exec sleep 600")
    wait_for(first, "running")
    family = psutil.Process(first.pid).children(recursive=True)
    second = start_up("sh", "-c", "echo running; exec sleep 600")
    wait_for(second, "Waiting for another run")

    os.kill(first.pid, signal.SIGKILL)
    wait_for(second, "running")
    eventually(lambda: all(map(has_ended, family)))

    redis = next(child for child in psutil.Process(second.pid).children() if "-server" in child.name())
    redis.kill()
    assert second.wait() == 2
    assert "Redis stopped" in second.output()


def test_the_owners_key_lasts_until_it_is_revoked(database_url, tmp_path):
    engine = connect(database_url)
    first = Api(tmp_path, {}).admin_key(database_url)
    assert Api(tmp_path, {}).admin_key(database_url) == first

    keys.revoke(engine, keys.authenticate(engine, first).name)
    second = Api(tmp_path, {}).admin_key(database_url)
    assert keys.authenticate(engine, second).may("admin", "any namespace")
    engine.dispose()


def test_a_port_that_was_asked_for_is_never_swapped_for_another(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(LatentscanError, match="is not free"):
        Api(tmp_path, {}, taken.getsockname()[1])


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_up_repeats_the_workers_warnings_whatever_their_words_and_no_other_line(log_format, tmp_path):
    program = """if True:
        import structlog
        from latentscan.monitoring import logs
        from latentscan.settings import Settings

        logs.configure(Settings())
        structlog.get_logger().info("document flagged", id='a [error] "level": "error"')
        structlog.get_logger().warning("no document flagged today")
    """
    environment = os.environ | {"LATENTSCAN_LOG_FORMAT": log_format}
    logged = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True).stderr
    said = []
    flag, warning = logged.splitlines()
    assert Stack(tmp_path, said.append, worker_log=iter([flag, warning])).run(["sleep", "0.3"]) == 0
    assert said == [f"worker: {warning}"]
