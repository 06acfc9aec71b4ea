import ast
from pathlib import Path

import psutil
import pytest

from latentscan import Client
from latentscan.queue import Queue
from latentscan.settings import Settings
from services import eventually


class StandIn:
    """Starts real workers on the detector in stand_in/, and controls it."""

    def __init__(self, folder, start_worker):
        self._folder = folder
        self._start_worker = start_worker

    def environment(self, **settings):
        return {
            "PYTHONPATH": str(Path(__file__).with_name("stand_in")),
            "STAND_IN_FOLDER": str(self._folder),
            "LATENTSCAN_METRICS_PORT": "0",
        } | {f"LATENTSCAN_{name.upper()}": str(value) for name, value in settings.items()}

    def start(self, **settings):
        return self._start_worker(env=self.environment(**settings))

    def start_and_await(self, **settings):
        worker = self.start(**settings)
        eventually(lambda: "worker ready" in worker.output())
        return worker

    def scored(self):
        """The start of every text that reached the model."""
        record = self._folder / "scored"
        return [ast.literal_eval(line) for line in record.read_text().splitlines()] if record.exists() else []

    def await_scoring(self, text, times=1):
        eventually(lambda: self.scored().count(text) >= times)

    def let_slow_texts_finish(self):
        (self._folder / "go").touch()

    def cure(self):
        (self._folder / "cured").touch()

    @staticmethod
    def scoring_process(worker):
        (child,) = psutil.Process(worker.pid).children()
        return child


@pytest.fixture
def workers(tmp_path, start_worker):
    return StandIn(tmp_path, start_worker)


@pytest.fixture
def client(redis_url, database_url):
    with Client() as client:
        yield client


@pytest.fixture
def queue(redis_url):
    queue = Queue(Settings())
    yield queue
    queue.redis.close()
