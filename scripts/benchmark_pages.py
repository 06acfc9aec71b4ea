"""Fill a private Postgres with plain SQL, then time each review page through `latentscan serve`.

Usage: python scripts/benchmark_pages.py [DOCUMENTS]

Documents arrived evenly over 30 days, in 4 namespaces and from 20 sources. 1.5% are flagged and 0.1% failed, and
nobody has reviewed those. Half the flags share 40 passages. A shadow bundle has scored the newest tenth. No model runs.
"""

import re
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import httpx
import psutil
from private_services import Services, private_services, wait_until
from sqlalchemy import Engine, text

from latentscan.document import MAX_TEXT_BYTES, content_hash
from latentscan.store import keys, writes
from latentscan.store.database import autocommit, connect
from latentscan_models.assessment import Assessment, Passage

RUNS = 7
FILL = """
    CREATE TEMPORARY TABLE made AS
    SELECT n, encode(sha256(int8send(n)), 'hex') AS hash, 'team-' || n % 4 AS namespace, 'feed/' || n AS id,
           now() - interval '30 days' * (1 - n / CAST(:count AS float8)) AS time, flagged, n % 1000 = 7 AS failed,
           CASE WHEN flagged THEN 1 + luck ELSE -1 - luck END AS score, passage,
           CASE WHEN flagged THEN jsonb_build_array(jsonb_build_object(
               'start', 40, 'end', 120, 'disguise', NULL, 'question', 'misplaced', 'score', 1 + luck, 'hash', passage
           )) ELSE '[]' END AS spans
    FROM generate_series(1, CAST(:count AS bigint)) n,
         LATERAL (SELECT abs(hashint8(n) / 2147483648.0) AS luck) drawn,
         LATERAL (SELECT luck < 0.015 AND n % 1000 <> 7 AS flagged) judged,
         LATERAL (SELECT CASE WHEN flagged THEN
             encode(sha256(int8send(CASE WHEN luck < 0.0075 THEN -(n % 40) ELSE n END)), 'hex') END AS passage) quoted;

    INSERT INTO latentscan.texts SELECT hash, repeat(hash || ' ', 4), NULL, time FROM made;

    INSERT INTO latentscan.verdicts (content_hash, bundle, injected, score, layer_scores, votes, spans, tokens,
                                     scored_at, counts_from, passage_hashes)
    SELECT hash, bundle, flagged AND NOT passes, score, jsonb_build_object('8', score, '12', score),
           jsonb_build_object('8', flagged, '12', flagged), CASE WHEN passes THEN '[]' ELSE spans END, 100, time,
           CAST(bundle = 'shadow' AS integer), CASE WHEN flagged THEN ARRAY[passage] END
    FROM made, unnest(ARRAY['measured', 'shadow']) bundle, LATERAL (SELECT bundle = 'shadow' AND n % 3 = 0 AS passes) p
    WHERE NOT failed AND (bundle = 'measured' OR n > 0.9 * :count);

    INSERT INTO latentscan.documents (namespace, id, content_hash, sequence, latest, verdict, failure, error, malformed,
        source, metadata, locations, enqueued_at, processed_at, change, changed_at, cause, spans, passage_hash)
    SELECT namespace, id, hash, n, true, CASE WHEN failed THEN 'error' WHEN flagged THEN 'injected' ELSE 'clean' END,
           error, error, false, 'source-' || n / 4 % 20, jsonb_build_object('author', n % 2000), '[]', time, time,
           nextval('latentscan.change_numbers'), time, 'enqueue', spans, passage
    FROM made, LATERAL (SELECT CASE WHEN failed THEN 'Scoring failed: cause ' || n % 7 END AS error) e;

    INSERT INTO latentscan.reviews (namespace, id, content_hash, verdict, reviewer, reviewed_at)
    SELECT namespace, id, hash, NULL, 'kim', time FROM made WHERE n % 50 = 0;

    VACUUM ANALYZE
"""


def fill(engine: Engine, count: int) -> None:
    with autocommit(engine) as connection:
        for statement in FILL.split(";"):
            connection.execute(text(statement), {"count": count})


def add_longest_text(engine: Engine) -> None:
    """Flagged at its very end, and written as a worker would."""
    longest = " ".join(content_hash(str(n))[: 3 + n % 9] for n in range(100_000))
    longest = (longest * (MAX_TEXT_BYTES // len(longest) + 1))[:MAX_TEXT_BYTES]
    hash, span = content_hash(longest), Passage(len(longest) - 100, len(longest), score=2)
    delivery = writes.Delivery(
        namespace="long", id="long", content_hash=hash, text=longest, sequence=1, enqueued_at=datetime.now(UTC)
    )
    writes.write_batch(engine, "measured", [delivery], {hash: Assessment(True, 2, {8: 2}, {8: True}, None, (span,), 1)})


def first(pattern: str, page: httpx.Response) -> str:
    return str(re.findall(pattern, page.text)[0]).replace("&amp;", "&")


def submit(http: httpx.Client, address: str, **fields: str) -> None:
    token = first(r'name="csrf_token" value="([^"]+)"', http.get("/sign-in"))
    answer = http.post(address, data={"csrf_token": token} | fields)
    if answer.status_code != 303:
        answer.raise_for_status()


def cpu_seconds() -> float:
    """Of the server, Postgres and Redis together. Unlike the time on the clock, it holds on a busy machine."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def report(name: str, work: Callable[[], object], runs: int = RUNS) -> None:
    seconds, cpu_before = [], cpu_seconds()
    for _ in range(runs):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    cpu = (cpu_seconds() - cpu_before) / runs
    print(f"{name:<40}{1000 * statistics.median(seconds):>8,.0f} ms (median){1000 * cpu:>8,.0f} ms of CPU", flush=True)


def time_pages(http: httpx.Client, addresses: dict[str, str]) -> None:
    for name, address in addresses.items():
        report(name, partial(lambda address: http.get(address).raise_for_status(), address))


def measure(url: str, engine: Engine) -> None:
    with httpx.Client(base_url=url, timeout=600) as operator, httpx.Client(base_url=url, timeout=600) as reviewer:
        submit(operator, "/sign-in", key=keys.create(engine, "operator", None, ["admin"]))
        submit(reviewer, "/sign-in", key=keys.create(engine, "reviewer", ["team-1"], ["read", "review"]))
        for who, http in (("all namespaces", operator), ("one namespace", reviewer)):
            inbox = http.get("/")
            print(f"\nA key for {who}: {first(r'[0-9,]+ documents in [0-9,]+ groups', inbox)}")
            addresses = {
                "inbox": "/",
                "inbox, filtered": "/?source=source-3&min_score=1.005&kind=content&since=7d",
                "inbox, errors": "/?verdict=error",
                "inbox, one group": first(r'href="(/\?group=[^"]+)"', inbox),
                "document": first(r'href="(/document\?[^"]+)"', inbox),
                "documents": "/documents",
                "approvals": "/approvals",
                "audit": "/audit",
                "try it, the form": "/try",
            }
            time_pages(
                http, addresses | {f"overview, {last}": f"/overview?last={last}" for last in ("24h", "7d", "30d")}
            )
        print()
        time_pages(operator, {"shadow": "/overview/shadow", "document of 16 MiB": "/document?namespace=long&id=long"})
        for action in ("clean", "approve"):
            inbox = operator.get("/")
            size, ticket = first(r">([0-9,]+) documents</a>", inbox), first(r'name="group" value="([^"]+)"', inbox)
            report(f"{action} a group of {size}", partial(submit, operator, "/inbox", do=f"{action} {ticket}"), runs=1)


def serve(services: Services) -> str:
    server = services.start("serve", "--port", "0", "--no-alerts")
    wait_until(lambda: "serving" in server.output(), time.monotonic() + 120, 0.1)
    return str(re.findall(r"http://[\d.:]+", server.output())[0])


def main(count: int) -> None:
    with private_services("default") as services:
        services.run("bundle", "publish", "default", "--version", "shadow")
        services.run("bundle", "shadow", "shadow")
        engine = connect(services.postgres.url, timeout_seconds=3600)
        add_longest_text(engine)
        report(f"fill with {count:,} documents", partial(fill, engine, count), runs=1)
        measure(serve(services), engine)
        engine.dispose()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
