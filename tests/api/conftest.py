"""A real `latentscan serve` and a worker on the stand-in scorer, shared by the tests of one module."""

import os
import re
import uuid
from contextlib import ExitStack

import httpx
import pytest

from latentscan.local.process import Process
from latentscan.local.redis import Redis
from latentscan.store import keys
from latentscan.store.database import connect
from services import LATENTSCAN, eventually, execute, run_cli
from stand_in import Controls


class Server:
    def __init__(self, folder, database_url, cleanup):
        self._folder, self._cleanup = folder, cleanup
        self.redis = cleanup.enter_context(Redis(folder / "redis"))
        self.scorer = Controls(folder)
        self.environment = self.scorer.environment(redis_url=self.redis.url, database_url=database_url)
        self.database_url = database_url
        self.engine = connect(database_url)
        cleanup.callback(self.engine.dispose)
        self.worker = self.start("worker")
        self.process, self.url = self.start_server()

    def start(self, *arguments, **settings):
        log = self._folder / f"{arguments[0]}-{uuid.uuid4().hex[:6]}.log"
        environment = os.environ | self.environment | self.scorer.environment(**settings)
        process = Process([LATENTSCAN, *arguments], log=log, env=environment)
        self._cleanup.callback(lambda: print(f"--- {log}\n{process.output()[-8000:]}"))
        self._cleanup.callback(process.kill)
        return process

    def start_server(self, *options, **settings):
        process = self.start("serve", "--port", "0", *options, **settings)
        eventually(lambda: "serving" in process.output() or not process.running)
        return process, re.search(r"http://[\d.:]+", process.output())[0]

    def cli(self, *arguments, expect=0):
        return run_cli(*arguments, env=self.environment, expect=expect)

    def key(self, *namespaces, rights=keys.DEFAULT_RIGHTS, name=None, **options):
        """A new key's secret. With no namespaces, it is for all."""
        return keys.create(self.engine, name or uuid.uuid4().hex, namespaces or None, rights, **options)

    def caller(self, key, url=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return self._cleanup.enter_context(httpx.Client(base_url=url or self.url, headers=headers, timeout=90))


@pytest.fixture(scope="module")
def server(tmp_path_factory, shared_postgres, migrated_template):
    name = f"test_{uuid.uuid4().hex}"
    execute(shared_postgres.url, f"CREATE DATABASE {name} TEMPLATE {migrated_template}")
    with ExitStack() as cleanup:
        yield Server(tmp_path_factory.mktemp("api"), shared_postgres.url_of(name), cleanup)
    execute(shared_postgres.url, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def namespace():
    return f"team-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def api(server, namespace):
    """An HTTP client whose key has every right in this test's namespace, and is named like it."""
    return server.caller(server.key(namespace, rights=["admin"], name=namespace))
