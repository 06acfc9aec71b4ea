import pytest

from latentscan import Client
from latentscan.queue import Queue
from latentscan.settings import Settings


@pytest.fixture
def client(redis_url, database_url):
    with Client() as client:
        yield client


@pytest.fixture
def queue(redis_url):
    queue = Queue(Settings())
    yield queue
    queue.redis.close()
