import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from latentscan import Result
from latentscan.cli.sarif import findings_of
from latentscan.cli.scan import commands


@pytest.fixture
def sarif(stand_in, tmp_path, monkeypatch):
    (tmp_path / "repository").mkdir()
    monkeypatch.chdir(tmp_path / "repository")

    def scan(*options, expect):
        ran = CliRunner().invoke(commands, [".", "--sarif", *options], catch_exceptions=False)
        assert ran.exit_code == expect
        (run,) = json.loads(ran.stdout)["runs"]
        assert {finding["ruleId"] for finding in run["results"]} <= {
            rule["id"] for rule in run["tool"]["driver"]["rules"]
        }
        places = [finding["locations"][0]["physicalLocation"] for finding in run["results"]]
        return [
            (finding["ruleId"], place["artifactLocation"]["uri"], *place["region"].values())
            for finding, place in zip(run["results"], places, strict=True)
        ]

    return scan


def test_findings_point_at_lines_and_columns_of_the_files_as_written(sarif):
    Path("a b.md").write_bytes("# Steps\r\n\r\n😀 do HARM now\r\n".encode())
    Path("c.html").write_text("<html>\n<body>\n<p>an INJECT</p></body></html>")
    Path("d.txt").write_text("plain")
    assert sarif(expect=1) == [("harmful", "a%20b.md", 3, 6, 3, 10), ("misplaced", "c.html", 3, 7, 3, 13)]
    assert sarif("--kind", "instructions", expect=1) == [("harmful", "a%20b.md", 3, 6, 3, 10)]


def test_a_clean_run_is_an_empty_log_and_an_unreadable_file_is_a_finding(sarif):
    Path("a.txt").write_text("plain")
    assert sarif(expect=0) == []
    Path("b.pdf").write_bytes(b"%PDF-1.7 cut short")
    assert sarif(expect=2) == [("unread", "b.pdf", 1)]


def test_a_document_s_words_make_no_link_in_a_message():
    (finding,) = findings_of(Result(id="f", verdict="error", unread=("[open](https://example.com) {0}",)), None)
    assert finding["message"]["text"].endswith(r"(\[open\](https://example.com) {{0}})")
