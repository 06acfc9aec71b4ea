"""Helpers for tests that drive real processes."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

from latentscan.local.process import Process
from latentscan.local.server import HOST, Server
from stand_in import Controls

LATENTSCAN = Path(sysconfig.get_path("scripts"), "latentscan")


class S3(Server):
    name = "moto"

    @property
    def url(self):
        return f"http://{HOST}:{self.port}"

    def _launch(self, data_descriptor):
        command = [sys.executable, "-m", "moto.server", "--host", HOST, "--port", str(self.port)]
        return Process(command, log=self._log, pass_fds=[data_descriptor])

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0


class PgBouncer(Server):
    """In transaction mode, before the database at `database_url`."""

    name = "PgBouncer"
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")

    def __init__(self, folder, database_url):
        super().__init__(folder)
        self._behind = urlsplit(database_url)

    @property
    def url(self):
        return self._behind.geturl().replace(f":{self._behind.port}/", f":{self.port}/")

    def _launch(self, data_descriptor):
        # It refuses to run as root, and the account that it changes to may not enter the folders above.
        data = f"/proc/self/fd/{data_descriptor}"
        (self._data / "users").write_text(f'"{self._behind.username}" "{self._behind.password}"\n')
        (self._data / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={HOST} port={self._behind.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {data}/users\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        self._data.chmod(0o755)
        account = {"user": "nobody"} if os.geteuid() == 0 else {}
        return Process([self.program, f"{data}/pgbouncer.ini"], log=self._log, pass_fds=[data_descriptor], **account)

    _answers = S3._answers


class Workers(Controls):
    """Starts real workers on the stand-in scorer, and controls it."""

    def __init__(self, folder, start_worker):
        super().__init__(folder)
        self._start_worker = start_worker

    def start(self, *options, **settings):
        return self._start_worker(*options, env=self.environment(**settings))

    def start_and_await(self, *options, **settings):
        worker = self.start(*options, **settings)
        eventually(lambda: "worker ready" in worker.output())
        return worker

    def await_scoring(self, text, times=1):
        eventually(lambda: self.scored().count(text) >= times)

    @staticmethod
    def scoring_process(worker):
        (child,) = psutil.Process(worker.pid).children()
        return child


def run_cli(*arguments, input="", env=None, cwd=None, expect=None):
    """Run the installed command. `env` adds to this process's environment; `expect` is the required exit status."""
    result = subprocess.run(
        [LATENTSCAN, *map(str, arguments)],
        input=input,
        env=os.environ | (env or {}),
        cwd=cwd,
        capture_output=True,
        text=isinstance(input, str),
        timeout=150,
    )
    assert expect in (None, result.returncode), f"exit status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def execute(url, statement, parameters=None):
    """Run one SQL statement and return its rows, if it has any."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else None


def eventually(condition, seconds=90):
    """Poll until `condition()` is true, and return its value. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def revive(server):
    server.resume()
    if not server.process.running:
        server.start()
