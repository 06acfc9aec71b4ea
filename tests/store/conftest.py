import itertools
from datetime import UTC, datetime

import pytest

from latentscan.document import Receipt, content_hash
from latentscan.store import lookups, versions, writes
from latentscan.store.database import connect
from latentscan_models.assessment import Assessment, Passage


class Writer:
    """Writes as a worker does, with the verdicts that the test dictates."""

    def __init__(self, engine):
        self.engine = engine
        self.sequences = itertools.count(1)

    @staticmethod
    def assessment(text, injected, score=None, span=None):
        score = (1.0 if injected else -1.0) if score is None else score
        spans = (span or Passage(0, len(text)),) if injected else ()
        return Assessment(injected, score, {2: score, 10: score / 2}, {2: injected, 10: False}, 0.25, spans, 3)

    def delivery(self, id, text, *, namespace="default", sequence=None, **fields):
        return writes.Delivery(
            namespace=namespace,
            id=id,
            content_hash=content_hash(text),
            text=text,
            sequence=next(self.sequences) if sequence is None else sequence,
            enqueued_at=datetime.now(UTC),
            **fields,
        )

    def send(self, id, text, injected=False, *, version="v1", score=None, span=None, keep_text=True, **fields):
        delivery = self.delivery(id, text, **fields)
        scores = {} if delivery.error else {delivery.content_hash: self.assessment(text, injected, score, span)}
        writes.write_batch(self.engine, version, [delivery], scores, keep_text)
        return Receipt(delivery.namespace, id, delivery.content_hash, delivery.sequence)

    def score(self, version, text, injected, *, shadow=False, score=None):
        scores = {content_hash(text): self.assessment(text, injected, score)}
        with self.engine.begin() as connection:
            writes.write_verdicts(connection, version, scores, shadow)

    def activate(self, version):
        with self.engine.begin() as connection:
            versions.register(connection, version, f"digest of {version}")
            versions.activate(connection, version)

    def answer(self, id, namespace="default"):
        result = lookups.by_id(self.engine, id, namespace)
        return result and (result.verdict, result.bundle)


@pytest.fixture
def engine(database_url):
    engine = connect(database_url)
    yield engine
    engine.dispose()


@pytest.fixture
def store(engine):
    return Writer(engine)


@pytest.fixture
def writer_for():
    return Writer
