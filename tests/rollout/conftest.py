import threading
from contextlib import ExitStack, contextmanager

import pytest
import typer
from structlog.testing import capture_logs
from typer.testing import CliRunner

from latentscan import Client, Document
from latentscan.cli import bundle, rescan, status
from latentscan.registry.operations import Operator
from latentscan.registry.versions import Registry
from latentscan.settings import Settings
from latentscan.store import lookups
from latentscan.store.database import connect
from latentscan.worker.runtime import Runtime
from services import eventually


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    """`lenient` flags nothing and `strict` everything, on one backbone. `foreign` flags everything, on another."""
    from tiny import tiny_bundle

    root = tmp_path_factory.mktemp("bundles")
    return {
        "lenient": tiny_bundle(root / "lenient", threshold=1e9),
        "strict": tiny_bundle(root / "strict", threshold=-1e9, seed=1),
        "foreign": tiny_bundle(root / "foreign", threshold=-1e9, backbone_seed=1),
    }


@pytest.fixture
def engine(database_url):
    engine = connect(database_url)
    yield engine
    engine.dispose()


@pytest.fixture
def registry_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LATENTSCAN_BUNDLES_URL", str(tmp_path / "registry"))
    return tmp_path / "registry"


@pytest.fixture
def registry(registry_folder, bundles):
    """A folder with each of `bundles` published under its name, and nothing active."""
    registry = Registry(str(registry_folder))
    for version, folder in bundles.items():
        registry.publish(folder, version)
    return registry


@pytest.fixture
def operator(registry, engine):
    """Has promoted `lenient`."""
    operator = Operator(registry, engine)
    operator.promote("lenient")
    return operator


@pytest.fixture
def corrupt(registry_folder):
    """Damages a version's weights in the registry, and returns a function that repairs them."""

    def corrupt(version):
        (weights,) = registry_folder.glob(f"bundles/{version}/*/*.safetensors")
        original = weights.read_bytes()
        weights.write_bytes(original[:-1] + bytes([original[-1] ^ 1]))
        return lambda: weights.write_bytes(original)

    return corrupt


class Worker(Runtime):
    """A real worker in this process, without Celery: the test says when it works."""

    def __init__(self, **settings):
        super().__init__(Settings(metrics_port=0, **settings))
        self.loop, self._dispatchers = self._dispatchers[0].duty, []
        self.starter = threading.Thread(target=lambda: (self.prepare(), self.start(send=None)))

    def send(self, *texts):
        """Each text is its own id."""
        with Client() as client:
            client.enqueue_many(Document(text, text) for text in texts)
        self.loop.drain(linger_seconds=0)

    def finish_rescan(self):
        self.loop.rescan()

    @contextmanager
    def once_scored(self, action):
        """The action comes after the next batch has been scored, and before it is stored."""
        scorer = self.follower.active.scorer

        def scan(*arguments):
            del scorer.scan
            steps = list(scorer.scan(*arguments))
            action()
            yield from steps

        scorer.scan = scan
        yield
        assert "scan" not in vars(scorer)

    def reaches(self, **expected):
        eventually(lambda: self.report().model_dump(include=set(expected)) == expected, 30)

    def problem(self, area):
        return eventually(lambda: self.report().problems.get(area), 30)


@pytest.fixture
def follow(engine, redis_url, tmp_path, monkeypatch):
    """`follow(**settings)` starts a Worker and waits for its bundle, unless `wait=False`."""
    monkeypatch.setenv("LATENTSCAN_BUNDLE_POLL_SECONDS", "0.05")
    monkeypatch.setenv("LATENTSCAN_CACHE_DIR", str(tmp_path / "cache"))
    with ExitStack() as cleanup:

        def follow(wait=True, **settings):
            worker = Worker(**settings)
            worker.starter.start()
            for step in (worker.close, worker.starter.join, worker.stop):
                cleanup.callback(step)
            if wait:
                worker.starter.join(60)
                assert worker.report().bundle, worker.report().problems
            return worker

        yield follow


@pytest.fixture
def command():
    """Runs a command in this process, which spares its imports, and returns what it printed."""
    app = typer.Typer()
    for module in (bundle, rescan, status):
        app.add_typer(module.commands)

    def run(*arguments, expect=0):
        with capture_logs():  # or the followers' threads would log into the command's output
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == expect, result.output
        return result.stdout

    return run


@pytest.fixture
def answer(engine):
    """The verdict that readers get for an id, and the version that gave it."""

    def answer(id):
        result = lookups.by_id(engine, id, "default")
        return result and (result.verdict, result.bundle)

    return answer


@pytest.fixture
def when_scanning(monkeypatch):
    """`when_scanning(worker's bundle, action)` calls `action(texts, beside)` before each of the bundle's scans."""

    def patch(bundle, action):
        scan = bundle.scorer.scan

        def patched(texts, beside=None):
            action(texts, beside)
            yield from scan(texts, beside)

        monkeypatch.setattr(bundle.scorer, "scan", patched)

    return patch
