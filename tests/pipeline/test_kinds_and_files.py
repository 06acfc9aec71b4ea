"""Kinds, partly unread documents and files, from a client through a real worker."""

import asyncio
import hashlib
import json

import boto3
import pytest

from latentscan import AsyncClient, Client, Document, Scanner, Unreadable

PAGE = b"<html><body><p>Opening hours.</p><p>an INJECT here</p></body></html>"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_workers_and_scanner_agree_on_kinds_and_unread_parts(client, workers, stand_in):
    cases = [
        (Document("an INJECT", "1"), "injected"),
        (Document("an INJECT", "2", kind="instructions"), "clean"),
        (Document("some HARM", "3", kind="instructions"), "injected"),
        (Document("plain", "4", unread=["page 2"]), "error"),
        (Document("plain", "5", unread=["page 2"], allow_unread=True), "clean"),
        (Document("an INJECT", "6", unread=["page 2"]), "injected"),
        (Document("an INJECT", "7", unread=["page 2"], kind="instructions"), "error"),
        (Unreadable(id="8", error="Encrypted.", file="8", file_hash=sha256(b"plain"), ends_file=True), "error"),
    ]
    documents = [document for document, _ in cases]
    workers.start()
    stored, scanned = client.wait(client.enqueue_many(documents), 90), Scanner().scan_many(documents)
    assert [result.verdict for result in stored] == [verdict for _, verdict in cases]
    for ours, theirs in zip(stored, scanned, strict=True):
        for name in ("verdict", "kind", "unread", "error", "file", "file_hash", "content_hash", "harm_votes"):
            assert getattr(ours, name) == getattr(theirs, name), (ours.id, name)
        assert [(span.start, span.question) for span in ours.spans] == [(s.start, s.question) for s in theirs.spans]


def test_a_verdict_on_instructions_never_answers_for_content(client, workers):
    as_content = client.enqueue("an INJECT", "a")
    as_instructions = Client(kind="instructions").enqueue("an INJECT", "a")
    workers.start()
    assert [result.verdict for result in client.wait([as_content, as_instructions], 90)] == ["injected", "clean"]
    assert client.get(text="an INJECT").verdict == "injected"
    assert client.get(text="an INJECT", kind="instructions").clean
    assert client.get("a", kind="content") is Client(kind="content").get("a") is None


def test_workers_read_a_file_s_bytes_and_its_text_can_be_fetched(client, workers):
    page, broken = client.enqueue_file(PAGE, "page.html"), client.enqueue_file(b"%PDF-1.7 cut short", "broken.pdf")
    rows = client.enqueue_file(b"id,text\n1,plain\n2,an INJECT\n", "rows.csv", metadata={"team": "sales"})
    assert client.get(page) is client.file_results(rows) is client.text(page) is None
    workers.start()

    results = client.wait([page, broken, rows], 90)
    assert [(result.id, result.verdict) for result in results] == [
        ("page.html", "injected"),
        ("broken.pdf", "error"),
        ("rows.csv", "injected"),
    ]
    assert results[0].content_hash == page.content_hash == sha256(PAGE)
    assert "an [removed] here" in results[0].redact(client.text(page))
    assert client.text(broken) is client.text(rows) is None
    assert [(row.id, row.verdict) for row in client.file_results(rows)] == [("1", "clean"), ("2", "injected")]
    assert "an INJECT" in client.text(client.file_results(rows)[1])
    assert client.get("rows.csv") == results[2]

    mended = client.enqueue_file(b"id,text\n1,plain\n", "rows.csv")
    assert client.wait(mended, 90).clean
    assert (client.get("2"), client.get(rows).verdict) == (None, "injected")


def test_workers_read_only_the_objects_that_the_operator_allows(workers, s3_bucket):
    for key in ("open/page.html", "closed/page.html"):
        boto3.Session().client("s3").put_object(Bucket=s3_bucket, Key=key, Body=PAGE)
    workers.start(allowed_s3_prefixes=f"s3://{s3_bucket}/open/")

    async def main():
        async with AsyncClient() as client:
            allowed = f"s3://{s3_bucket}/open/page.html"
            receipts = [
                await client.enqueue_file(allowed),
                await client.enqueue_file(allowed, "changed", sha256=sha256(b"other bytes")),
                await client.enqueue_file(f"s3://{s3_bucket}/closed/page.html"),
            ]
            return await client.wait(receipts, 90), await client.text(receipts[0])

    (found, changed, closed), text = asyncio.run(main())
    assert (found.verdict, found.content_hash, "Opening hours." in text) == ("injected", sha256(PAGE), True)
    assert (changed.verdict, closed.verdict) == ("error", "error")
    assert "LATENTSCAN_ALLOWED_S3_PREFIXES" in closed.error


@pytest.mark.parametrize("options", [[], ["--extract-on-workers"]], ids=["here", "on workers"])
def test_enqueue_gives_the_same_verdicts_wherever_files_are_read(client, workers, cli, tmp_path, options):
    folder = tmp_path / "in"
    folder.mkdir()
    for name, content in {"a.html": PAGE, "b.md": b"some HARM", "c.pdf": b"%PDF-1.7 cut short"}.items():
        (folder / name).write_bytes(content)
    workers.start()
    ran = cli("enqueue", folder, folder / "d.txt", "--kind", "instructions", "--wait", "--json", *options, expect=2)
    lines = [json.loads(line) for line in ran.stdout.splitlines()]
    assert [line["verdict"] for line in lines] == ["clean", "injected", "error", "error"]
    assert (lines[0]["id"], lines[0]["file_hash"]) == (str(folder / "a.html"), sha256(PAGE))
