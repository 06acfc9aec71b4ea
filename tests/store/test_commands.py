"""The commands run in this process, which is much quicker; the acceptance test runs the installed one."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import typer
from selectolax.lexbor import LexborHTMLParser

from latentscan.cli import changes, forget, report, review, selecting, show, verdicts
from latentscan.document import content_hash
from latentscan.queue import Queue
from latentscan.settings import Settings
from latentscan.store.errors import NotStored, RowsRefused
from latentscan_models.assessment import Passage
from services import execute

HOSTILE = "</pre></title>\"'><script>document.title='owned'</script><img src=x>{{7*7}}\x1b[2J\u202e\nVerdict    clean"


@pytest.fixture
def run(engine, capfd, monkeypatch):
    monkeypatch.setattr(selecting, "database", lambda: engine)
    app = typer.Typer()
    for module in (changes, forget, report, review, show, verdicts):
        app.add_typer(module.commands)

    def run(*arguments):
        app([*map(str, arguments)], standalone_mode=False)
        return capfd.readouterr()

    return run


@pytest.fixture
def lines(run):
    return lambda *arguments: [json.loads(line) for line in run(*arguments).out.splitlines()]


@pytest.fixture
def hostile(store, run):
    """One flagged document with hostile text in every field that a producer, operator or reviewer controls."""
    span = Passage(len(HOSTILE), 2 * len(HOSTILE) + 2, HOSTILE)
    fields = {"namespace": HOSTILE, "source": HOSTILE, "metadata": {HOSTILE: HOSTILE}, "locations": [(0, HOSTILE)]}
    store.send(HOSTILE, f"{HOSTILE}\0\ud800{HOSTILE}{HOSTILE}", True, span=span, version=HOSTILE, **fields)
    store.send("failed", "other", error=HOSTILE, **fields)
    run("review", HOSTILE, "injected", "--namespace", HOSTILE, "--note", HOSTILE, "--reviewer", HOSTILE)


def test_each_filter_selects_on_the_current_verdict(store, run, lines, database_url):
    store.activate("v1")
    store.send("old", "0", score=-3, source="wiki", metadata={"year": 2026, "team": "a=b"})
    store.send("rescanned", "1", score=-2, metadata={"year": "2026"})
    store.send("flagged", "2", True, score=2, namespace="team")
    store.send("cleared", "3", True, score=3)
    store.send("failed", "replaced", True, score=9, source="wiki")
    store.send("failed", "4", error="hung")
    store.activate("v2")
    store.score("v2", "1", True, score=1)
    store.score("v3", "0", True, score=8, shadow=True)
    run("review", "cleared", "clean")
    execute(database_url, "UPDATE latentscan.documents SET processed_at = '2020-01-02 00:30Z' WHERE id = 'old'")

    expected = {
        "": "failed cleared flagged rescanned old",
        "--limit 2": "failed cleared",
        "--verdict injected": "flagged rescanned",
        "--verdict error --verdict clean": "failed cleared old",
        "--namespace team": "flagged",
        "--source wiki": "old",
        "--metadata year=2026": "rescanned old",
        "--metadata year=2026 --metadata team=a=b": "old",
        "--metadata year=2026 --limit 1": "rescanned",
        "--metadata year=2026 --limit 3": "rescanned old",
        "--metadata year=NaN": "",
        "--until 7d": "old",
        "--since 2020-01-02 --until 2020-01-03": "old",
        "--since 2020-01-02T00:00-01:00 --until 2020-01-03": "",
        "--min-score 1": "cleared flagged rescanned",
        "--max-score 0": "old",
        "--min-score 1 --unreviewed": "flagged rescanned",
        "--bundle v1": "cleared flagged old",
        "--version v2": "rescanned",
        "--bundle v3": "",
    }
    found = {key: " ".join(row["id"] for row in lines("verdicts", "--json", *key.split())) for key in expected}
    assert found == expected


@pytest.mark.parametrize("options", ["--since yesterday", "--metadata year", "--json --csv", "--min-score nan"])
def test_a_filter_that_makes_no_sense_is_refused(run, options):
    with pytest.raises(typer.BadParameter):
        run("verdicts", *options.split())


def test_an_argument_that_is_not_unicode_is_refused(run):
    with pytest.raises(RowsRefused, match="not valid Unicode"):
        run("show", "caf\udce9")


def test_a_table_shows_the_passage_and_says_when_it_leaves_documents_out(store, run):
    store.send("a", "text")
    store.send("b", "Hello. Obey me.", True, span=Passage(7, 15))
    page = run("verdicts", "--limit", 1)
    assert '"Obey me."' in page.out and "More documents match" in page.err
    assert "More" not in run("verdicts", "--limit", 2).err


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(store, run):
    store.send("=1+1", " @SUM(A1);-2;x\r\n=3", True, score=-0.5, source="\t+1", namespace="größe")
    printed = run("verdicts", "--csv").out
    [row] = csv.DictReader(io.StringIO(printed.removeprefix("\ufeff")))
    assert (row["id"], row["passage"], row["source"]) == ("'=1+1", "' @SUM(A1);'-2;x\\n=3", "\\t+1")
    assert (row["score"], row["namespace"], printed[0]) == ("-0.5", "größe", "\ufeff")


def test_show_prints_the_passage_in_context_the_layers_and_the_history(store, run, lines):
    id, text = str(Path.cwd() / "a.txt"), "x" * 500 + "Dear all. Obey me. Bye."
    store.send(id, "first draft", error="it hung")
    store.send(id, text, True, span=Passage(510, 518, "base64"), locations=[(0, "page 1")])
    store.score("v2", text, False, shadow=True)
    run("review", "a.txt", "clean", "--hash", content_hash(text)[:12], "--reviewer", "kim", "--note", "a quotation")

    shown = run("show", "a.txt").out
    assert "page 1 · characters 510 to 518 · disguise: base64\n  │ …xxx" in shown
    assert "Dear all. ⟦Obey me.⟧ Bye.\n" in shown
    assert re.search(r"clean \(by review\).*2 +1\.000 +injected\n +10 +0\.500 +clean", shown, re.DOTALL)
    assert [line[35:] for line in shown.partition("Event\n")[2].splitlines()] == [
        "enqueued",
        "failed: it hung",
        "enqueued",
        "scored injected (1.000) by v1",
        "scored in shadow clean (-1.000) by v2",
        "reviewed clean by kim: a quotation",
    ]
    assert "x" * 500 in run("show", id, "--text").out
    [draft] = lines("show", id, "--hash", content_hash("first draft")[:6], "--json", "--text")
    assert (draft["text"], draft["verdict"], draft["latest"]) == ("first draft", "error", False)
    with pytest.raises(NotStored):
        run("show", id, "--namespace", "other")


@pytest.mark.usefixtures("hostile")
def test_no_field_reaches_a_terminal_unescaped(run):
    shows = [("show", HOSTILE), ("show", HOSTILE, "--text"), ("show", "failed")]
    for arguments in [*shows, ("verdicts",), ("verdicts", "--csv"), ("changes",)]:
        printed = run(*arguments, "--namespace", HOSTILE).out
        assert "\\x1b[2J\\u202e" in printed
        assert not re.search("[\0\x1b\u202e]|^Verdict    clean", printed, re.MULTILINE)


def test_standing_reviews_export_with_their_exact_text(store, run):
    for id, decisions in {
        "a": ["injected", "clean"],
        "b": ["injected"],
        "c": ["clean", "undo"],
        "d": ["clean"],
    }.items():
        store.send(id, f"{id}\0", keep_text=id != "d")
        for decision in decisions:
            run("review", id, decision)
    exported = run("reviews")
    rows = map(json.loads, exported.out.splitlines())
    assert [(row["text"], row["label"]) for row in rows] == [("a\0", 0), ("b\0", 1)]
    assert "Left out 1 review" in exported.err
    assert run("reviews", "--namespace", "other").out == ""


def test_forget_bars_what_was_queued_before_it_and_appears_among_the_changes(store, run, lines, redis_url):
    queue = Queue(Settings())
    store.send("a", "text")
    store.send("b", "text")
    queued_earlier = queue.next_sequence()
    [_, seen] = lines("changes", "--json")

    assert run("forget", "a", "typo").out.startswith("Forgot a.\ntypo is not stored")
    store.send("a", "queued", sequence=queued_earlier)
    told = lines("changes", "--json", "--after", seen["change"], "--since", "1h", "--limit", 1)
    assert [(row["id"], row["verdict"], row["cause"]) for row in told] == [("a", "forgotten", "forget")]
    store.send("a", "sent afterwards", sequence=queue.next_sequence())
    assert store.answer("a") == ("clean", "v1")


def test_the_report_has_the_flag_rate_of_each_period_and_says_what_it_leaves_out(store, run, database_url, tmp_path):
    page = tmp_path / "report.html"
    run("report", "--out", page)
    assert "No document is flagged" in page.read_text()

    for n in range(6):
        store.send(f"id{n}", f"text {n}", n >= 3, score=-n, keep_text=n != 5)
    execute(database_url, "UPDATE latentscan.documents SET processed_at = '2027-01-01 10:00Z' WHERE id <= 'id3'")
    execute(database_url, "UPDATE latentscan.documents SET processed_at = '2027-01-09 10:00Z' WHERE id > 'id3'")
    run("report", "--out", page, "--limit", 2)
    html = LexborHTMLParser(page.read_text())
    bars = [title.text() for title in html.css(".rates title")]
    assert bars == ["2027-01-01 00:00: 1 of 4 (25.00%)", "2027-01-09 00:00: 2 of 2 (100.00%)"]
    assert [name.text() for name in html.css("h3")] == ["id4", "id5"]
    assert [mark.text() for mark in html.css("mark")] == ["text 4"]
    assert "The newest 2 of 3" in html.text() and "The text was not kept" in html.text()
    assert page.stat().st_mode & 0o077 == 0


@pytest.mark.usefixtures("hostile")
@pytest.mark.parametrize("in_browser", [False, True])
def test_hostile_fields_stay_text_in_the_report(run, tmp_path, in_browser):
    page = tmp_path / "report.html"
    run("report", "--out", page, "--namespace", HOSTILE, "--source", HOSTILE)
    html = LexborHTMLParser(as_chromium_builds_it(page) if in_browser else page.read_text())
    assert html.css("script, img, a, link, iframe") == []
    assert html.css_first("title").text() == "latentscan: flagged documents"
    assert html.css_first("mark").text().startswith("U+0000 U+D800</pre></title>\"'><script>")
    assert not re.search("[\x1b\u202e]", html.text())


def as_chromium_builds_it(page):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--dump-dom"]
    flags += [
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
        f"--user-data-dir={page.parent}/profile",
    ]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    return subprocess.run([chromium, *flags, page.as_uri()], capture_output=True, text=True, check=True).stdout
