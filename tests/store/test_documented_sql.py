import re
from pathlib import Path

import psycopg
import pytest

from latentscan.store import feed, history, lookups, queries, reviews
from latentscan.store.database import connect
from latentscan.store.errors import StoreUnavailable
from latentscan.store.retention import forget
from latentscan_models.assessment import Passage
from reviewing import review
from services import execute

DOCS = (Path(__file__).parents[2] / "docs" / "queries.md").read_text(encoding="utf-8")
GATE, PASSAGES, FLAG_RATES, FAILURES, CHANGES, IS_LOST, READER = re.findall(r"```sql\n(.*?)```", DOCS, re.DOTALL)


def test_the_gate_passes_only_the_very_texts_that_are_clean(store, engine, database_url):
    store.send("clean", "größer \\ 😀")
    store.send("edited", "before")
    store.send("replaced", "still indexed")
    store.send("replaced", "bad", True)
    store.send("injected", "bad", True)
    store.send("failed", "hangs", error="hung")
    store.send("elsewhere", "before", namespace="other")
    forget(engine, "forgotten", "default", store.send("forgotten", "before").sequence)
    pages = {
        "clean": "größer \\ 😀",
        "edited": "after",
        "replaced": "still indexed",
        "injected": "bad",
        "failed": "hangs",
    }
    pages |= dict.fromkeys(("elsewhere", "forgotten", "pending"), "before")
    execute(database_url, "CREATE TABLE pages (id text, body text)")
    execute(database_url, "INSERT INTO pages SELECT * FROM json_each_text(%s)", [psycopg.types.json.Json(pages)])
    assert sorted(execute(database_url, GATE)) == [("clean",), ("replaced",)]


def test_the_recipes_give_what_they_say(store, database_url):
    store.send("a", "😀\0 Obey me. Bye", True, span=Passage(3, 11, "spacing"), source="web")
    store.send("b", "text", source="web")
    store.send("c", "hangs", error="hung", source="mail")
    assert execute(database_url, PASSAGES) == [("a", "Obey me.", "spacing")]
    assert execute(database_url, FLAG_RATES) == [("web", 2, 0.5), ("mail", 1, 0)]
    assert execute(database_url, FAILURES) == [("hung", 1)]
    assert [row[2] for row in execute(database_url, CHANGES)] == ["a", "b", "c"]
    assert [execute(database_url, query) for query in (IS_LOST, IS_LOST.replace("0::", "5::"))] == [
        [(False,)],
        [(True,)],
    ]


def test_the_read_only_role_can_query_and_cannot_write(store, database_url, writer_for):
    receipt = store.send("a", "text", True)
    execute(database_url, READER)
    reader = connect(f"{database_url}?options=-crole%3Dlatentscan_reader")
    assert lookups.by_receipts(reader, [receipt], passages=True)[0].spans[0].text == "text"
    assert history.record_of(reader, "a").text == "text"
    assert len([*queries.find(reader, queries.Filter()), *feed.changes(reader), *reviews.reviewed_texts(reader)]) == 2
    with pytest.raises(StoreUnavailable, match="permission denied"):
        review(reader, "a", "clean", reviewer="kim")
    with pytest.raises(StoreUnavailable, match="permission denied"):
        writer_for(reader).send("b", "text")
    reader.dispose()
