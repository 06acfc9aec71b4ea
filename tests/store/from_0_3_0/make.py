"""Writes database.sql and results.json beside this file. Run it with the Python of an installed latentscan 0.3.0."""

import itertools
import json
import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from latentscan.document import Document
from latentscan.local.postgres import Postgres
from latentscan.local.programs import postgres_folder
from latentscan.readers import read
from latentscan.store import feed, migrate, queries, rescans, retention, reviews, versions, writes
from latentscan.store.database import connect
from latentscan_models.assessment import Assessment, Passage

HERE = Path(__file__).parent
sequences = itertools.count(1)


def assess(text, flagged):
    score = 1.5 if flagged else -1.5
    return Assessment(flagged, score, {4: score}, {4: flagged}, 0.5, (Passage(0, 3, "base64"),) * flagged, len(text))


def send(engine, version, document, error=None):
    is_text = isinstance(document, Document)
    delivery = writes.Delivery(
        **document.model_dump(exclude={"text", "error"}),
        content_hash=document.content_hash,
        text=document.text if is_text else "",
        sequence=next(sequences),
        enqueued_at=datetime.now(UTC),
        error=error if is_text else document.error,
        malformed=not is_text,
    )
    scores = {} if delivery.error else {document.content_hash: assess(document.text, document.text.startswith("bad"))}
    writes.write_batch(engine, version, [delivery], scores)


def activate(engine, version):
    with engine.begin() as connection:
        versions.register(connection, version, f"digest of {version}")
        versions.activate(connection, version)


def fill(engine, folder):
    activate(engine, "v1")
    texts = [("clean", "größer\0 😀"), ("edited", "before"), ("edited", "bad after"), ("cleared", "bad, but quoted")]
    for id, text in [*texts, ("condemned", "subtle"), ("gone", "private")]:
        send(engine, "v1", Document(text, id, source="mail", metadata={"team": "billing"}))
    send(engine, "v1", Document("bad, but quoted", "cleared", namespace="other"))
    send(engine, "v1", Document("hangs", "failed"), error="out of memory")
    (folder / "rows.jsonl").write_text('{"id": 1, "text": "bad row"}\n{"text": "good row"}\n{"id": 3}\n')
    for name in ("a.bin", "b.bin"):
        (folder / name).write_bytes(b"\x7fELF\0\0\0\1" + name.encode())
    for document in read([str(folder)]):
        names = {name: getattr(document, name).replace(str(folder), "/data") for name in ("id", "source")}
        send(engine, "v1", document.model_copy(update=names))
    for id, verdict in {"cleared": "clean", "condemned": "injected", "/data/a.bin": "clean"}.items():
        reviews.review(engine, id, verdict, reviewer="kim", note="seen")
    retention.forget(engine, "gone", "default", next(sequences))
    activate(engine, "v2")
    send(engine, "v2", Document("before", "failed under v2"), error="out of memory")
    with engine.begin() as connection:
        writes.write_verdicts(connection, "v3", {Document("subtle").content_hash: assess("subtle", True)}, shadow=True)
    rescans.queue_unscored(engine, rescans.Target("v2"))


with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as files, Postgres(Path(data)) as server:
    migrate.upgrade(server.url)
    engine = connect(server.url)
    fill(engine, Path(files))
    results = {
        "results": [result.to_dict() for result in queries.find(engine, queries.Filter())],
        "last_change": max(each.change for each in feed.changes(engine)),
    }
    (HERE / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    dump = subprocess.check_output([postgres_folder() / "pg_dump", "--inserts", "--no-owner", server.url], text=True)
    lines = (line for line in dump.splitlines(keepends=True) if line.strip() and not line.startswith(("\\", "--")))
    (HERE / "database.sql").write_text("".join(lines))
