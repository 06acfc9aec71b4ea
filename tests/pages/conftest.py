"""A real `latentscan serve` with a worker on the stand-in scorer, and a real Chromium. Each test has a namespace."""

import itertools
import os
import re
import shutil
import sys
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from latentscan.document import content_hash
from latentscan.local.process import Process
from latentscan.local.redis import Redis
from latentscan.registry.mirror import read_mirror
from latentscan.store import keys, lookups, writes
from latentscan.store.database import connect
from latentscan_models.assessment import Assessment, Passage
from latentscan_models.scorer import rules_fingerprint
from services import LATENTSCAN, eventually, execute
from stand_in import Controls

expect.set_options(timeout=20_000)


class Site:
    def __init__(self, folder, database_url, cleanup):
        self._folder, self._cleanup = folder, cleanup
        self.redis = cleanup.enter_context(Redis(folder / "redis"))
        self.environment = Controls(folder).environment(redis_url=self.redis.url, database_url=database_url)
        self.engine = connect(database_url)
        cleanup.callback(self.engine.dispose)
        self.sequences = itertools.count(1)
        self.start("worker")
        self.url = self.start_server()
        # Verdicts are written in the worker's name, or it would score their texts again.
        self.version = eventually(lambda: read_mirror(self.engine).active).version

    def start(self, *arguments, **environment):
        log = self._folder / f"{arguments[0]}-{uuid.uuid4().hex[:6]}.log"
        process = Process([LATENTSCAN, *arguments], log=log, env=os.environ | self.environment | environment)
        self._cleanup.callback(lambda: print(f"--- {log}\n{process.output()[-8000:]}"))
        self._cleanup.callback(process.kill)
        return process

    def start_server(self, **environment):
        process = self.start("serve", "--port", "0", "--no-alerts", **environment)
        eventually(lambda: "serving" in process.output() or not process.running)
        return re.search(r"http://[\d.:]+", process.output())[0]

    def signed_in(self, key):
        """An HTTP client with a session. Its `send` posts a form as a page would."""
        http = self._cleanup.enter_context(Visitor(base_url=self.url, timeout=60))
        http.submit("/sign-in", key=key)
        return http


class Visitor(httpx.Client):
    def submit(self, address, **fields):
        token = re.search(r'name="csrf_token" value="([^"]+)"', self.get("/sign-in").text)[1]
        return self.post(address, data={"csrf_token": token} | fields)


class Team:
    """One namespace, whose documents are written as a worker would write them."""

    def __init__(self, site, name=None):
        self.site, self.name = site, name or f"team-{uuid.uuid4().hex[:8]}"
        self.reviewer = f"kim-{uuid.uuid4().hex[:8]}"
        self.key = self.new_key("read", "review", "scan", name=self.reviewer)

    def new_key(self, *rights, name=None):
        return keys.create(self.site.engine, name or uuid.uuid4().hex, [self.name], rights)

    def send(self, id, *parts, score=2.0, disguise=None, keep_text=True, **fields):
        """The text is its parts joined, and every second part is flagged."""
        edges = [0, *itertools.accumulate(map(len, parts))]
        spans = tuple(Passage(*edges[n : n + 2], disguise, score=score) for n in range(1, len(parts), 2))
        score, text = score if spans else -1.0, "".join(parts)
        delivery = writes.Delivery(
            namespace=self.name,
            id=id,
            content_hash=content_hash(text),
            text=text,
            sequence=next(self.site.sequences),
            enqueued_at=datetime.now(UTC),
            **fields,
        )
        assessment = Assessment(bool(spans), score, {4: score, 8: -0.5}, {4: bool(spans), 8: False}, None, spans, 1)
        rules = rules_fingerprint(early_exit=True)
        scores = {} if delivery.error else {delivery.content_hash: assessment}
        writes.write_batch(self.site.engine, self.site.version, [delivery], scores, keep_text, rules=rules)

    def verdicts(self, *ids):
        """A person's verdict ends with a `!`."""
        results = [lookups.by_id(self.site.engine, id, self.name) for id in ids]
        return " ".join(result.verdict + "!" * result.reviewed for result in results)


@pytest.fixture(scope="module")
def site(tmp_path_factory, shared_postgres, migrated_template):
    name = f"test_{uuid.uuid4().hex}"
    execute(shared_postgres.url, f"CREATE DATABASE {name} TEMPLATE {migrated_template}")
    with ExitStack() as cleanup:
        yield Site(tmp_path_factory.mktemp("pages"), shared_postgres.url_of(name), cleanup)
    execute(shared_postgres.url, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def new_team(site):
    return lambda name=None: Team(site, name)


@pytest.fixture
def team(new_team):
    return new_team()


@pytest.fixture(scope="module")  # Playwright holds this thread's event loop, which other modules' tests need
def window(site):
    chromium = shutil.which("chromium", path=f"{os.environ['PATH']}{os.pathsep}{sys.prefix}/servers/bin")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        launched = playwright.chromium.launch(executable_path=chromium, args=flags)
        yield launched.new_page(base_url=site.url)  # one for all, as a new one takes longer than a test
        launched.close()


@pytest.fixture
def tab(window):
    """Signed out. A script's error, or anything that the content security policy had to stop, fails the test."""
    window.context.clear_cookies()
    window.goto("about:blank")
    window.set_viewport_size({"width": 1000, "height": 700})
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error.message),
        "console": lambda line: "Content Security Policy" in line.text and problems.append(line.text),
    }
    for event, listener in listeners.items():
        window.on(event, listener)
    yield window
    for event, listener in listeners.items():
        window.remove_listener(event, listener)
    assert problems == []
