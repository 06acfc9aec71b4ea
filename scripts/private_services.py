"""A throw-away Redis and Postgres with the shipped durability settings, and workers on them."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psycopg

from latentscan import Client
from latentscan.local.postgres import Postgres
from latentscan.local.process import LATENTSCAN, Process
from latentscan.local.redis import Redis
from latentscan.queue import Queue


class Services:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.folder = folder
        self.redis = cleanup.enter_context(Redis(folder / "redis"))
        self.postgres = cleanup.enter_context(Postgres(folder / "postgres"))
        self.client = cleanup.enter_context(Client(self.redis.url, self.postgres.url))
        self.queue = Queue(self.client.settings)
        self._cleanup = cleanup
        self._started = 0
        self._environment = os.environ | {
            "LATENTSCAN_REDIS_URL": self.redis.url,
            "LATENTSCAN_DATABASE_URL": self.postgres.url,
            "LATENTSCAN_BUNDLES_URL": str(folder / "registry"),
            "LATENTSCAN_CACHE_DIR": str(folder / "cache"),
            "LATENTSCAN_METRICS_PORT": "0",
        }

    def run(self, *arguments: str) -> None:
        subprocess.run([*LATENTSCAN, *arguments], env=self._environment, check=True, stdout=subprocess.DEVNULL)

    def start(self, *arguments: str, **environment: str) -> Process:
        """A `latentscan` command that runs until the services end."""
        self._started += 1
        log = self.folder / f"{arguments[0]}-{self._started}.log"
        process = Process([*LATENTSCAN, *arguments], log=log, env=self._environment | environment)
        self._cleanup.callback(process.kill)
        return process

    def start_worker(self, **environment: str) -> Process:
        return self.start("worker", **environment)

    def query(self, statement: str) -> list[tuple[Any, ...]]:
        with psycopg.connect(self.postgres.url) as connection:
            return connection.execute(statement).fetchall()


@contextmanager
def private_services(bundle: str | Path) -> Iterator[Services]:
    """Migrated, with `bundle` active and no worker yet."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        services = Services(Path(folder), cleanup)
        services.run("db", "upgrade")
        services.run("bundle", "publish", str(bundle), "--version", "measured")
        services.run("bundle", "promote", "measured")
        yield services


def wait_until(condition: Callable[[], object], deadline: float, pause_seconds: float = 0.01) -> None:
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The run did not finish within its time limit.")
        time.sleep(pause_seconds)
