"""A database that 0.3.0 wrote opens whole after `db upgrade`."""

import json
from pathlib import Path

import pytest

from latentscan.document import content_hash
from latentscan.store import feed, history, lookups, queries, rescans, retention
from latentscan.store.database import connect
from latentscan.store.migrate import upgrade
from services import execute

FIXTURES = Path(__file__).parent / "from_0_3_0"
BEFORE = json.loads((FIXTURES / "results.json").read_text(encoding="utf-8"))
# 0.3.0 called these clean: two files by one review of their error message, and a text that its bundle failed on.
CORRECTED = {"/data/a.bin": "review", "/data/b.bin": "review", "failed under v2": "rescan"}


@pytest.fixture
def database_url(empty_database_url):
    execute(empty_database_url, (FIXTURES / "database.sql").read_text(encoding="utf-8"))
    execute(
        empty_database_url,
        """
        DROP ROLE IF EXISTS old_reader; CREATE ROLE old_reader;
        GRANT USAGE ON SCHEMA latentscan TO old_reader; GRANT SELECT ON ALL TABLES IN SCHEMA latentscan TO old_reader;
        CREATE VIEW their_own AS SELECT * FROM latentscan.clean_texts JOIN latentscan.current_verdicts
            USING (namespace, id, content_hash)
        """,
    )
    assert upgrade(empty_database_url)
    return empty_database_url


def test_every_result_is_as_it_was_but_for_the_wrong_ones_which_the_feed_reports(engine, database_url):
    reader = connect(f"{database_url}?options=-crole%3Dold_reader")
    now = {(each.namespace, each.id): each.to_dict() for each in queries.find(reader, queries.Filter())}
    assert len(now) == len(BEFORE["results"]) == 12
    for before in BEFORE["results"]:
        after = now[before["namespace"], before["id"]]
        if before["id"] in CORRECTED:
            assert (before["verdict"], after["verdict"], bool(after["error"])) == ("clean", "error", True)
        else:
            after["spans"] = [{name: span[name] for name in before["spans"][0]} for span in after["spans"]]
            assert {name: after[name] for name in before} == before
    assert {each.id: each.cause for each in feed.changes(reader, BEFORE["last_change"])} == CORRECTED
    assert history.record_of(reader, "clean").text == "größer\0 😀"
    assert sorted(execute(database_url, "SELECT id FROM their_own")) == [
        ("/data/rows.jsonl:2",),
        ("clean",),
        ("cleared",),
    ]
    reader.dispose()


def test_work_goes_on_where_it_was(store, engine):
    assert rescans.progress_of(engine, rescans.Target("v2")).waiting == 7
    store.send("gone", "private", sequence=1)
    assert lookups.by_id(engine, "gone") is None
    assert ("edited", content_hash("before")) in store.gate()
    store.activate("v3")
    assert store.answer("condemned") == ("injected", "v3")

    store.write(store.reading("/data/rows.jsonl", {"1": "mended"}, sequence=100))
    assert [each.id for each in queries.find(engine, queries.Filter(file="/data/rows.jsonl"))] == ["1"]
    assert [lookups.by_id(engine, id) for id in ("3", "/data/rows.jsonl:2")] == [None, None]
    assert retention.forget(engine, "/data/rows.jsonl", "default", 100) == 3
