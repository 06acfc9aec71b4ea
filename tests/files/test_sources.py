"""Folders, S3 and ids."""

import os
from functools import partial

import pytest

from file_makers import PROSE, pdf, shown
from latentscan import Unreadable
from latentscan.readers import read


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("a/notes.md", "b/notes.md", "b/.hidden", "b/.git/config"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(PROSE)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def ids(*paths):
    return [item.id for item in read(paths)]


def test_a_folder_is_read_in_order_and_what_is_passed_over_is_named(folder, caplog):
    assert ids(".") == [f"{folder}/{name}" for name in ("a/notes.md", "b/.hidden", "b/notes.md")]
    assert ".git" in caplog.text


def test_an_id_does_not_depend_on_how_the_path_is_written(folder, monkeypatch):
    expected = [f"{folder}/a/notes.md"]
    assert ids("a") == ids("./a/") == ids("b/../a/notes.md") == ids(folder / "a") == expected
    monkeypatch.chdir("a")
    assert ids("notes.md") == expected


def test_odd_and_long_names_get_ids_of_their_own(tmp_path):
    deep = tmp_path.joinpath(*["d" * 200] * 10) if os.uname().sysname == "Linux" else tmp_path
    deep.mkdir(parents=True, exist_ok=True)
    for name in ("new\nline.txt", "é.txt", "e.txt"):
        (deep / name).write_text(PROSE)
    assert len({document.id for document in read(tmp_path) if document.text == PROSE}) == 3


def test_loops_pipes_and_broken_links_do_not_stop_the_walk(folder):
    (folder / "a/loop").symlink_to(folder / "a")
    (folder / "a/broken").symlink_to("nowhere")
    os.mkfifo(folder / "a/fifo")
    broken, fifo, notes = read("a")
    assert "No such file" in broken.error
    assert "not a regular file" in fifo.error
    assert notes.text == PROSE


def test_a_path_that_gives_nothing_is_an_error(folder):
    (folder / "empty").mkdir()
    found = list(read(["empty", "missing.txt", "", "https://user:secret@example.com/a.txt", "a"]))
    assert [isinstance(item, Unreadable) for item in found] == [True, True, True, True, False]
    assert "secret" not in repr(found)


def test_s3_takes_an_object_a_folder_or_a_prefix(s3_bucket):
    import boto3

    client, url = boto3.Session().client("s3"), f"s3://{s3_bucket}"
    objects = {"docs/": "", "docs/a.pdf": pdf(shown(PROSE)), "docs/b.jsonl": '{"text": "b"}', "docs-old/c.txt": "c"}
    for key, content in objects.items():
        client.put_object(Bucket=s3_bucket, Key=key, Body=content)

    in_folder = [(f"{url}/docs/a.pdf", PROSE), (f"{url}/docs/b.jsonl:1", "b")]
    assert [(document.id, document.text) for document in read(f"{url}/docs")] == in_folder
    assert ids(f"{url}/docs/a.pdf") == [f"{url}/docs/a.pdf"]
    assert ids(f"{url}/docs-") == [f"{url}/docs-old/c.txt"]
    assert len(ids(url)) == 3
    nothing, no_bucket = read([f"{url}/other", "s3://no-such-bucket/docs"])
    assert "No object" in nothing.error
    assert "NoSuchBucket" in no_bucket.error


def test_a_large_object_comes_in_ranges_and_is_an_error_if_it_changes_meanwhile(s3_bucket, monkeypatch):
    import boto3

    monkeypatch.setattr("latentscan.readers.s3._RANGE_BYTES", 64)
    put = partial(boto3.Session().client("s3").put_object, Bucket=s3_bucket, Key="a.jsonl")
    put(Body=f'{{"text": "{PROSE}"}}\n' * 10)
    assert [document.text for document in read(f"s3://{s3_bucket}")] == [PROSE] * 10
    documents = read(f"s3://{s3_bucket}")
    next(documents)
    put(Body='{"text": "new"}\n' * 100)
    assert "PreconditionFailed" in list(documents)[-1].error
