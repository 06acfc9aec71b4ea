import itertools
import uuid
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from latentscan.document import Receipt, Unreadable, content_hash
from latentscan.store import feed, lookups, versions, writes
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

    def send(
        self, id, text, injected=False, *, version="v1", score=None, span=None, keep_text=True, rules="", **fields
    ):
        """`injected` is a flag, or a whole Assessment."""
        delivery = self.delivery(id, text, **fields)
        assessment = injected if isinstance(injected, Assessment) else self.assessment(text, injected, score, span)
        scores = {} if delivery.error else {delivery.content_hash: assessment}
        writes.write_batch(self.engine, version, [delivery], scores, keep_text, rules=rules)
        return self.receipt(delivery)

    def unreadable(self, id, data, error="encrypted", **fields):
        """A file that could not be read. With no `data`, its bytes are unknown."""
        document = Unreadable(id=id, error=error, file_hash=data and content_hash(data), **fields)
        sent = {"sequence": next(self.sequences), "enqueued_at": datetime.now(UTC)}
        delivery = writes.Delivery.of(document, content_hash=document.content_hash, **sent)
        self.write([delivery])
        return self.receipt(delivery)

    def reading(self, file, rows, *, data=None, **fields):
        """The deliveries of one pass over a file of `rows`, by id. Texts that begin with "bad" will be flagged."""
        in_file = {"file": file, "file_hash": content_hash(data or repr(rows)), "reading": uuid.uuid4().hex}
        return [
            self.delivery(id, text, part=part, ends_file=part == len(rows) - 1, **in_file, **fields)
            for part, (id, text) in enumerate(rows.items())
        ]

    def write(self, deliveries):
        texts = {each.content_hash: each.text for each in deliveries if not each.error}
        scores = {key: self.assessment(text, text.startswith("bad")) for key, text in texts.items()}
        return writes.write_batch(self.engine, "v1", deliveries, scores)

    @staticmethod
    def receipt(sent):
        return Receipt(sent.namespace, sent.id, sent.content_hash, sent.sequence, kind=sent.kind, file=sent.file)

    def score(self, version, text, injected, *, shadow=False, score=None, rules=""):
        assessment = injected if isinstance(injected, Assessment) else self.assessment(text, injected, score)
        with self.engine.begin() as connection:
            writes.write_verdicts(connection, version, {content_hash(text): assessment}, shadow, rules=rules)

    def activate(self, version, ladder=None, *, withdrawing=()):
        """`ladder` gives thresholds by rate, for both kinds. The bundle's own is 0."""
        manifest = ladder and SimpleNamespace(ladder=lambda kind: ladder, threshold_of=lambda kind: 0)
        with self.engine.begin() as connection:
            versions.register(connection, version, f"digest of {version}", manifest)
            versions.activate(connection, version)
            versions.withdraw(connection, withdrawing)

    def gate(self):
        with self.engine.connect() as connection:
            rows = connection.exec_driver_sql("SELECT id, content_hash FROM latentscan.clean_texts").all()
        return sorted(map(tuple, rows))

    def changes_during(self, work):
        before = feed.head(self.engine)
        work()
        return sorted((each.id, each.verdict, each.cause) for each in feed.changes(self.engine, before))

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
