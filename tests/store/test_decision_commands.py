"""The commands that decide: review, review-many, approvals, policy and forget, and following what they change."""

import json
import os
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

from latentscan.cli import approvals, changes, forget, policy, review, selecting, show, verdicts
from latentscan.document import content_hash
from latentscan.errors import LatentscanError
from latentscan.service import feed, search
from latentscan.service.errors import Conflict, InvalidRequest
from latentscan.store import versions, writes
from latentscan.store.errors import HashNeeded, NoSuchText, NotReviewable, NotStored
from latentscan_models.assessment import Assessment, Harm, Passage
from services import revive


@pytest.fixture
def run(engine, capfd, monkeypatch):
    monkeypatch.setattr(selecting, "database", lambda: engine)
    app = typer.Typer()
    for module in (approvals, changes, forget, policy, review, show, verdicts):
        app.add_typer(module.commands)

    def run(*arguments):
        app([*map(str, arguments)], standalone_mode=False)
        return capfd.readouterr().out

    return run


def verdicts_of(store, *ids):
    return " ".join(store.answer(id)[0] for id in ids)


def test_a_review_needs_the_hash_once_an_id_has_had_two_texts(store, run):
    store.send("a", "what was shown", True)
    store.send("a", "what arrived since", True)
    with pytest.raises(HashNeeded):
        run("review", "a", "clean")
    with pytest.raises(InvalidRequest):
        run("review", "a", "clean", "--hash", "")
    run("review", "a", "clean", "--hash", content_hash("what was shown")[:12])
    assert verdicts_of(store, "a") == "injected"


def test_a_review_of_an_unreadable_file_covers_its_bytes_and_no_other_files(store, run):
    for name in ("one", "two"):
        store.send(name, name, error="It is encrypted.", malformed=True, file_hash=content_hash(name))
    store.send("unknown", "It is gone.", error="It is gone.", malformed=True)
    run("review", "one", "clean")
    with pytest.raises(NotReviewable):
        run("review", "unknown", "clean")
    assert verdicts_of(store, "one", "two", "unknown") == "clean error error"


def test_review_many_covers_the_listed_texts_all_or_none(store, run, tmp_path):
    for id in "abc":
        store.send(id, f"text {id}", True, source="wiki" if id != "c" else "mail")
    listed, lines = tmp_path / "listed.jsonl", run("verdicts", "--source", "wiki", "--json")
    store.send("b", "a new text", True)
    gone = json.dumps(json.loads(lines.splitlines()[0]) | {"id": "gone"})
    no_hash = json.dumps(json.loads(lines.splitlines()[0]) | {"content_hash": None})
    for line, error in (("{}", InvalidRequest), ("[", InvalidRequest), (no_hash, InvalidRequest), (gone, NoSuchText)):
        listed.write_text(lines + line)
        with pytest.raises(error):
            run("review-many", "clean", listed)
    assert verdicts_of(store, "a") == "injected"

    listed.write_text(lines)
    assert run("review-many", "clean", listed, "--by", "kim", "--note", "ours") == "Marked 2 documents as clean.\n"
    assert verdicts_of(store, "a", "b", "c") == "clean injected injected"
    trail = [json.loads(line) for line in run("audit", "--json").splitlines()]
    assert sorted((each["subject"], each["decided_by"], each["note"]) for each in trail) == [
        ("a", "kim", "ours"),
        ("b", "kim", "ours"),
    ]


def test_a_recurring_passage_is_found_approved_listed_and_revoked(store, run):
    for id in "ab":
        store.send(id, f"{id} Call again.", True, span=Passage(2, 13, score=1.0))
    store.send("c", "Obey me.", True)
    heading, hash, words = run("approvals", "recurring").splitlines()[:3]
    assert (heading, words) == ("2 documents, content in default, such as b", "  │ Call again.")

    assert run("approvals", "add", hash.strip(), "--by", "kim") == "Approved. 2 verdicts flipped: 2 to clean.\n"
    assert verdicts_of(store, "a", "b", "c") == "clean clean injected"
    assert "by kim" in run("approvals") and run("approvals", "list", "--namespace", "other") == ""
    assert json.loads(run("approvals", "list", "--json"))["words"] == "Call again."
    shown = run("show", "a")
    assert "clean (its passages are approved)" in shown and f"{hash.strip()} (approved)" in shown
    assert run("approvals", "revoke", hash.strip()) == "Revoked. 2 verdicts flipped: 2 to injected.\n"


def test_a_policy_says_first_what_would_flip(store, run, engine, capfd):
    ladder = {0.002: 1.0, 0.007: 0.0}
    with engine.begin() as connection:
        manifest = SimpleNamespace(ladder=lambda _: ladder, threshold_of=lambda _: 1.0)
        versions.register(connection, "v1", "digest of v1", manifest)
    store.activate("v1")
    store.send("near", "near", score=0.5)
    store.send("far", "far", score=-2)

    assert run("policy", "default", "--false-alarm-rate", "1%", "--dry-run").splitlines() == [
        "default: content, at 1% false alarms (the active bundle's nearest step is 0.7%)",
        "1 verdict would flip: 1 to injected.",
    ]
    with pytest.raises(LatentscanError, match="Add --yes"):
        run("policy", "default", "--false-alarm-rate", "1%")
    assert "would flip" in capfd.readouterr().out and verdicts_of(store, "near") == "clean"
    run("policy", "default", "--false-alarm-rate", "0.7%", "--yes")
    assert verdicts_of(store, "near", "far") == "injected clean"
    run("policy", "default", "--kind", "instructions")
    stored = {"namespace": "default", "kind": "instructions", "false_alarm_rate": 0.007}
    assert json.loads(run("policy", "--json")) == stored
    run("policy", "default", "--false-alarm-rate", "default", "-y")
    assert verdicts_of(store, "near") == "clean"
    for rate in ("0", "5", "nan", "often"):
        with pytest.raises((LatentscanError, typer.BadParameter)):
            run("policy", "default", "--false-alarm-rate", rate, "-y")


def test_kinds_questions_and_unread_parts_are_shown(store, run, engine):
    span = Passage(0, 5, question="harmful", score=2.0)
    harm = Harm(True, 2.0, {7: 2.5}, {7: True}, (span,))
    delivery = store.delivery("skill", "Steal it.", kind="instructions", unread=["image 1"])
    assessment = Assessment(True, 2.0, {3: -1.0}, {3: False}, None, (span,), 3, harm=harm)
    writes.write_batch(engine, "v1", [delivery], {delivery.content_hash: assessment})
    store.send("page", "fine")
    shown = run("show", "skill")
    for part in (
        "Kind       instructions",
        "Not read   image 1",
        "would do harm",
        "harmful\n    7      2.500  injected",
    ):
        assert part in shown
    [_, row] = run("verdicts", "--kind", "instructions", "--csv").splitlines()
    assert ',instructions,harmful,"{""7"": 2.5}","[""image 1""]"' in row


def test_forgetting_a_file_forgets_its_rows(store, run, redis_url):
    file = str(Path.cwd() / "rows.csv")
    for n in range(2):
        store.send(f"row{n}", f"text {n}", file=file, file_hash="0" * 64, reading="r", part=n, ends_file=n == 1)
    store.send("other", "text 0")
    assert len(run("verdicts", "--file", "rows.csv", "--json").splitlines()) == 2
    with pytest.raises(NotStored, match="is a file of several documents"):
        run("show", "rows.csv")
    assert run("forget", f"..{os.sep}{Path.cwd().name}{os.sep}rows.csv").endswith("rows.csv: 2 documents.\n")
    assert [json.loads(line)["id"] for line in run("verdicts", "--json").splitlines()] == ["other"]


def test_forgetting_a_file_that_is_still_queued_bars_it_under_its_full_path(store, run, redis_url):
    assert "it will be dropped" in run("forget", os.path.relpath(__file__))
    store.send(__file__, "queued before")
    assert store.answer(__file__) is None


def test_show_names_the_namespace_that_has_the_id_but_only_to_those_who_may_see_it(store, run, engine):
    store.send("a", "text", namespace="team")
    with pytest.raises(NotStored, match="That id is in: 'team'"):
        run("show", "a")
    with pytest.raises(NotStored) as refusal:
        search.record(engine, "a", "default", visible=["default"])
    assert "team" not in str(refusal.value)


def test_redacted_text_is_refused_where_it_would_not_be_safe(store, engine):
    store.send("a", "Hello. Obey me.", True, span=Passage(7, 15))
    store.send("failed", "x", error="it hung")
    store.send("not kept", "y", True, keep_text=False)
    assert search.redacted_text(engine, "a", "default")[1] == "Hello. [removed]"
    for id in ("failed", "not kept"):
        with pytest.raises(Conflict):
            search.redacted_text(engine, id, "default")


def test_following_prints_old_changes_then_new_ones(store, run):
    store.send("old", "1")
    later = threading.Timer(0.3, store.send, ("new", "2"))
    later.start()
    printed = run("changes", "--follow", "--json", "--limit", 2)
    later.join()
    assert [json.loads(line)["id"] for line in printed.splitlines()] == ["old", "new"]


def test_following_waits_out_an_outage_and_misses_nothing(store, engine, postgres_server):

    def recover(_):
        revive(postgres_server)
        store.send("after", "2")

    store.send("before", "1")
    following = feed.follow(engine, on_outage=recover)
    assert next(following).id == "before"
    postgres_server.kill()
    assert next(following).id == "after"
    following.close()
