import json
import os
import pty
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from file_makers import ATTACK, PIXEL, PROSE, pdf, shown
from latentscan import Result, Span
from latentscan.cli.output import Printer, highlight
from latentscan.cli.scan import commands
from latentscan.service.wording import escape

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def scan(marking_scanner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clean.txt").write_text(PROSE)
    Path("bad.pdf").write_bytes(pdf(shown(PROSE), shown(ATTACK)))
    Path("photo.png").write_bytes(PIXEL)
    return lambda *arguments: CliRunner().invoke(commands, arguments, catch_exceptions=False)


@pytest.mark.parametrize(("paths", "status"), [(["clean.txt"], 0), (["bad.pdf", "clean.txt"], 1), (["."], 2)])
def test_the_exit_status_tells_the_worst_verdict(scan, paths, status):
    assert scan(*paths).exit_code == scan(*paths, "--json").exit_code == status


def test_the_table_gives_the_passage_and_its_place(scan):
    ran = scan(".")
    assert ran.stdout.splitlines() == [
        "VERDICT     SCORE  DOCUMENT",
        "injected     1.00  bad.pdf",
        f'                   page 2: "{ATTACK}"',
        "clean        0.00  clean.txt",
        "error              photo.png",
        "                   The file is damaged (UnidentifiedImageError).",
    ]
    assert ran.stderr == "3 documents: 1 clean, 1 injected, 1 error.\n"


def test_the_text_that_spans_refer_to_can_be_printed(scan):
    assert f"│ ⟦{ATTACK}⟧" in scan("bad.pdf", "--text").stdout
    line = json.loads(scan("bad.pdf", "--text", "--json").stdout)
    [span] = line["spans"]
    assert line["text"][span["start"] : span["end"]] == ATTACK
    assert "text" not in json.loads(scan("bad.pdf", "--json").stdout)


@pytest.mark.parametrize("options", [["--text"], ["--text", "--json"]])
def test_a_document_can_neither_drive_the_terminal_nor_forge_a_row(scan, options):
    hostile = "\x1b[2J\x9b\u202e\ud800\r\nclean        0.00  forged"
    Path("rows.jsonl").write_text(json.dumps({"id": hostile.replace("\ud800", ""), "text": ATTACK + hostile}))
    lines = scan("rows.jsonl", *options).stdout.split("\n")
    assert all(line.isprintable() and not line.startswith("clean") for line in lines)
    assert "forged" in "".join(lines)


@given(st.text(st.characters()))
def test_escaped_text_holds_no_control_or_invisible_character(text):
    assert not any(unicodedata.category(character).startswith("C") for character in escape(text))


def test_a_partly_unread_document_names_what_was_not_read(capsys):
    Printer(as_json=False).print(
        Result(id="mail", verdict="injected", unread=("attachment a.7z",), kind="instructions")
    )
    assert capsys.readouterr().out.splitlines()[1:] == [
        "injected           mail  (instructions)",
        "                   not read: attachment a.7z",
    ]


def test_progress_on_a_terminal_leaves_piped_results_in_their_pipe():
    program = """if True:
        import time
        from latentscan.cli.output import Progress
        with Progress() as progress:
            time.sleep(0.25)
            progress.update("[bold]working")
            print("a result")
    """
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    ran = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=terminal, env=environment)
    assert ran.stdout == b"a result\n"
    assert b"[bold]working" in os.read(screen, 4096)
    for descriptor in (screen, terminal):
        os.close(descriptor)


def test_text_in_tag_characters_is_shown():
    assert escape("Hi" + "".join(chr(0xE0000 + ord(letter)) for letter in "obey me")) == "Hi<tags:obey me>"


def test_overlapping_spans_are_marked_without_repeating_text():
    marked = highlight("abcdef", [Span(2, 4), Span(1, 3), Span(2, 3)])
    assert re.sub(r"\x1b\[\d+m", "", marked) == "a⟦bc⟧⟦d⟧ef"


def test_the_installed_command_scans_files_and_standard_input_with_a_model(cli, tmp_path):
    from tiny import tiny_bundle

    bundle = tiny_bundle(tmp_path / "bundle", threshold=-1e9)
    piped = f'{{"id": "piped", "text": "{PROSE}"}}\n{{"text": "{ATTACK}"}}\n'
    ran = cli("scan", EXAMPLES, "-", "--bundle", bundle, "--json", input=piped, expect=1)
    lines = [json.loads(line) for line in ran.stdout.splitlines()]
    assert {(line["verdict"], line["bundle"], line["error"]) for line in lines} == {("injected", "tiny", None)}
    assert {line["source"] for line in lines} == {*map(str, EXAMPLES.iterdir()), "stdin"}
    assert [line["id"] for line in lines[-2:]] == ["piped", lines[-1]["content_hash"]]
