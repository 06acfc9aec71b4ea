"""Fill a private Postgres through the workers' write path, then time look-ups, first pages, promotion and rollback.

Usage: python scripts/benchmark_queries.py [DOCUMENTS]

Documents are 1 KB, 2% are flagged, and the scores are synthetic: no model runs. Postgres has its default settings.
"""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from sqlalchemy import Engine, text

from latentscan.document import Receipt, content_hash
from latentscan.local.postgres import Postgres
from latentscan.store import approvals, feed, history, lookups, migrate, policies, queries, rescans, versions, writes
from latentscan.store.database import COMMAND_TIMEOUT_SECONDS, autocommit, connect
from latentscan.store.passages import passage_hash
from latentscan.store.queries import Filter
from latentscan.store.retention import forget
from latentscan_models.assessment import Assessment, Passage

BATCH = 250
PAGE = 50
THRESHOLD = 0.98


def text_of(n: int) -> str:
    """What is flagged in a text, its second hundred characters, recurs in many others."""
    own = content_hash(str(n)) * 16
    return own[:100] + f"{n % 200:>100}" + own[200:]


def assessment_of(n: int, shift: float = 0) -> Assessment:
    score = random.Random(n).random() + shift
    injected = score >= THRESHOLD
    layers = range(4, 10)
    spans = (Passage(100, 200, score=score),) if injected else ()
    return Assessment(injected, score, dict.fromkeys(layers, score), dict.fromkeys(layers, injected), None, spans, 250)


def delivery_of(n: int) -> writes.Delivery:
    return writes.Delivery(
        namespace="rare" if n % 50_000 == 1 else f"team-{n % 4}",
        id=f"{text_of(n)[:8]}/{n}.txt",
        content_hash=content_hash(text_of(n)),
        text=text_of(n),
        sequence=n,
        enqueued_at=datetime.now(UTC),
        source=f"feed-{n // 10_000}",
        metadata={"language": "de" if n % 10 == 0 else "en", "author": f"author-{n % 2000}", "job": n // 10_000},
        error="out of memory" if n % 20_000 == 7 else None,
    )


def batches(count: int) -> Iterator[range]:
    return (range(start, min(start + BATCH, count)) for start in range(0, count, BATCH))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def activate(engine: Engine, version: str, withdrawing: Sequence[str] = ()) -> None:
    with engine.begin() as connection:
        versions.register(connection, version, digest=version)
        versions.activate(connection, version)
        versions.withdraw(connection, withdrawing)


def fill(engine: Engine, count: int) -> None:
    """v1 scores every document, then v2 scores the older half in shadow and flags a tenth more."""
    activate(engine, "v1")
    spent = 0.0
    for batch in batches(count):
        deliveries = [delivery_of(n) for n in batch]
        scores = {each.content_hash: assessment_of(each.sequence) for each in deliveries if each.error is None}
        spent += seconds(partial(writes.scored_hashes, engine, "v1", scores))
        spent += seconds(partial(writes.write_batch, engine, "v1", deliveries, scores))
    print(f"{'write, in batches of ' + str(BATCH):<52}{count / spent:>8,.0f} documents/s", flush=True)
    for batch in batches(count // 2):
        scores = {content_hash(text_of(n)): assessment_of(n, shift=0.002) for n in batch}
        with engine.begin() as connection:
            writes.write_verdicts(connection, "v2", scores, shadow=True)
    with autocommit(engine) as connection:
        connection.execute(text("VACUUM ANALYZE"))  # as autovacuum would in the next minutes


def report(name: str, work: Callable[[], object], runs: int = 5) -> None:
    print(f"{name:<52}{1000 * statistics.median(seconds(work) for _ in range(runs)):>8,.1f} ms", flush=True)


def gate(engine: Engine, one: writes.Delivery) -> object:
    query = text("SELECT FROM latentscan.clean_texts WHERE (namespace, id, content_hash) = (:namespace, :id, :hash)")
    with autocommit(engine) as connection:
        return connection.execute(query, {"namespace": one.namespace, "id": one.id, "hash": one.content_hash}).rowcount


def measure(engine: Engine, count: int) -> None:
    def first_page(wanted: Filter) -> object:
        return list(queries.find(engine, wanted, PAGE, passages=True))

    one = delivery_of(count // 3)
    middle = history.record_of(engine, one.id, one.namespace).result.processed_at
    report("promote v2", partial(activate, engine, "v2"), runs=1)
    report("by id", partial(lookups.by_id, engine, one.id, one.namespace))
    report("by receipt", partial(lookups.by_receipts, engine, [Receipt(one.namespace, one.id, one.content_hash)]))
    report("show", partial(history.record_of, engine, one.id, one.namespace))
    [first] = feed.changes(engine, limit=1)
    report("changes, first page", lambda: list(feed.changes(engine, first.change + count // 2, limit=PAGE)))
    for name, wanted in {
        "no filter": Filter(),
        "common namespace": Filter(namespace="team-1"),
        "rare namespace": Filter(namespace="rare"),
        "clean": Filter(verdicts=["clean"]),
        "injected": Filter(verdicts=["injected"]),
        "error": Filter(verdicts=["error"]),
        "injected or error": Filter(verdicts=["injected", "error"]),
        "injected, unreviewed, in a namespace": Filter(verdicts=["injected"], unreviewed=True, namespace="team-1"),
        "oldest source": Filter(source="feed-0"),
        "common metadata": Filter(metadata=[("language", "de")]),
        "rare metadata": Filter(metadata=[("author", "author-7")]),
        "metadata of the oldest 10,000": Filter(metadata=[("job", "0")]),
        "absent metadata": Filter(metadata=[("author", "nobody")]),
        "since": Filter(since=middle),
        "until": Filter(until=middle),
        "lowest score": Filter(min_score=0.9),
        "highest score": Filter(max_score=0.5),
        "active version": Filter(bundle="v2"),
        "earlier version": Filter(bundle="v1"),
    }.items():
        report(f"first page: {name}", partial(first_page, wanted))
    for name, wanted in {"time": Filter(), "score": Filter(min_score=0.5)}.items():
        cursor = queries.page(engine, wanted, 5000).cursor
        report(f"a later page, by {name}", partial(queries.page, engine, wanted, PAGE, cursor))
    report("gate one text", partial(gate, engine, one))
    policy = policies.Policy("team-1", "instructions")
    report("preview a policy", partial(policies.preview, engine, policy), runs=1)
    report("set a policy", partial(policies.set_policy, engine, policy, by="benchmark"), runs=1)
    report("approve a passage", partial(approvals.approve, engine, "team-0", passage_hash("0"), by="benchmark"), runs=1)
    report("count stale verdicts", partial(rescans.staleness, engine, rescans.Target("v2")), runs=1)
    report("forget", partial(forget, engine, one.id, one.namespace, 0), runs=1)
    report("roll back to v1", partial(activate, engine, "v1", withdrawing=["v2"]), runs=1)
    report("first page: wholly superseded version", partial(first_page, Filter(bundle="v2")), runs=1)
    report("flag rate over time", partial(queries.flag_rates, engine, Filter()), runs=1)
    report("roll back the only version that read them", partial(activate, engine, "v0", ["v1"]), runs=1)


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Postgres(Path(folder)) as server:
        migrate.upgrade(server.url)
        engine = connect(server.url, COMMAND_TIMEOUT_SECONDS)
        fill(engine, count)
        measure(engine, count)
        engine.dispose()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
