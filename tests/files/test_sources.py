"""Folders, S3 and ids."""

import os
import socket
from functools import partial

import pytest

from file_makers import ATTACK, PROSE, pdf, shown
from latentscan import Unreadable, content_hash
from latentscan.readers import Extractor, Source, SourceUnavailable, find_sources, read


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


def test_an_object_that_changed_after_it_was_listed_is_an_error(s3_bucket):
    import boto3

    put = partial(boto3.Session().client("s3").put_object, Bucket=s3_bucket, Key="a.txt")
    put(Body=PROSE)
    [source] = find_sources(f"s3://{s3_bucket}")
    assert source.read_bytes() == PROSE.encode()
    put(Body="new")
    with Extractor() as extractor:
        assert "changed" in next(extractor.extract(source)).error


def test_an_outage_of_s3_can_be_told_from_a_missing_object(s3_bucket, monkeypatch):
    source = Source(f"s3://{s3_bucket}/a.txt")
    with Extractor() as extractor, socket.socket() as closed:
        assert "NoSuchKey" in next(extractor.extract(source, raise_outages=True)).error
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        assert "Could not connect" in next(extractor.extract(source)).error
        with pytest.raises(SourceUnavailable):
            next(extractor.extract(source, raise_outages=True))


@pytest.mark.parametrize(
    "url",
    [
        "s3://AKID:hunter2@bucket/docs",
        "S3://AKID:hunter2/hunter2+@hunter2@bucket",
        "s3://AKID:hunter2",
        "s3://hunter2@bucket/a.pdf",
    ],
)
def test_credentials_in_an_s3_url_are_refused_and_never_repeated(url):
    with Extractor() as extractor:
        for item in [*read(url), *extractor.extract(Source(url))]:
            assert "AWS_SECRET_ACCESS_KEY" in item.error
            assert "hunter2" not in repr(item) + repr(Source(url)) + Source(url).id


def test_a_key_may_hold_a_colon_and_an_at_sign():
    assert Source("s3://bucket/mail/12:30 ann@example.com.eml").id == "s3://bucket/mail/12:30 ann@example.com.eml"


@pytest.mark.parametrize(("extension", "content"), [("txt", PROSE), ("csv", f"text\n{PROSE}")])
def test_the_name_of_a_text_file_or_table_is_a_document_apart(read_file, tmp_path, extension, content):
    text, name = read_file(f"{ATTACK}{extension}", content)
    assert (text.text, text.content_hash) == (PROSE, content_hash(PROSE))
    assert (name.id, name.file, name.text) == (f"{text.file}:name", text.file, f"{ATTACK}{extension}")


def test_the_name_of_any_other_file_ends_its_text(read_file):
    [document] = read_file(f"{ATTACK}pdf", pdf(shown(PROSE)))
    assert (document.text, document.locations[-1][1]) == (f"{PROSE}\n\n{ATTACK}pdf", "file name")
