"""Files that workers read."""

import hashlib
import io
import zipfile

import boto3
import pytest

from latentscan import File, LatentscanError
from latentscan.settings import Settings
from latentscan.worker.files import is_allowed
from services import eventually, execute


def archive(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        for name, text in members.items():
            file.writestr(f"{name}.txt", text)
    return content.getvalue()


def test_a_plain_worker_reads_and_scores_files_and_a_bad_one_ends_alone(client, workers, queue, database_url):
    page = b"<html><p>Opening hours.</p></html>"
    files = [
        File(page, "page.html"),
        File(b"text\nfine\nINJECT\n", "record 7", name="rows.csv"),
        File(archive(a="fine", b="HARM"), "skills.zip", kind="instructions"),
        File(bytes(range(256)) * 4, "noise.bin"),
        File(b"text", "misnamed format", format="no such format"),
        File(url="s3://elsewhere/secret.txt"),
    ]
    queue.redis.xadd("latentscan:files", {"id": "malformed"})
    receipts = client.enqueue_many(files)
    workers.start()
    results = client.wait(receipts)
    assert [result.verdict for result in results] == ["clean", "injected", "injected", "error", "error", "error"]
    assert "LATENTSCAN_ALLOWED_S3_PREFIXES" in results[-1].error
    assert client.get("malformed").error.startswith("Malformed stream entry.")
    assert [row.id.partition(":")[0] for row in client.file_results(receipts[1])] == ["record 7", "record 7"]
    assert "Opening hours." in client.text(client.file_results(receipts[0])[0])
    gate = "SELECT id FROM latentscan.clean_texts WHERE content_hash = %s"
    assert execute(database_url, gate, [hashlib.sha256(page).hexdigest()]) == [("page.html",)]


def test_an_extraction_worker_needs_no_model_or_postgres_and_outlasts_s3(client, workers, queue, s3_bucket, s3_server):
    def put():
        s3 = boto3.Session().client("s3")
        s3.create_bucket(Bucket=s3_bucket)
        s3.put_object(Bucket=s3_bucket, Key="in/note.md", Body=b"INJECT")

    s3_server.kill()
    receipts = client.enqueue_many(File(url=f"s3://{s3_bucket}/in/{name}") for name in ("note.md", "missing.md"))
    settings = {"allowed_s3_prefixes": f"s3://{s3_bucket}/in", "claim_seconds": 1}
    no_model = workers.environment(database_url="", scorer="absent:scorer", **settings) | {"AWS_MAX_ATTEMPTS": "1"}
    reader = workers._start_worker("--only", "extract", env=no_model)
    eventually(lambda: "S3: " in reader.output())
    reader.pause()
    s3_server.start()
    put()
    reader.resume()
    eventually(lambda: queue.backlog().files == 0)
    assert (queue.backlog().documents, client.get(receipts[0])) == (2, None)

    workers.start("--only", "score")
    assert [result.verdict for result in client.wait(receipts)] == ["injected", "error"]


def test_a_file_whose_worker_is_killed_while_it_hands_over_is_read_again_whole(client, workers, queue):
    rows = "text\n" + "".join(f"row {number}\n" for number in range(40))
    receipt = client.enqueue_file(rows.encode(), "rows.csv")
    stuck = workers.start("--only", "extract", max_queued_documents=10, claim_seconds=1)
    eventually(lambda: queue.backlog().documents == 11)
    stuck.kill()
    workers.start(claim_seconds=1)
    assert client.wait(receipt).clean
    assert len(client.file_results(receipt)) == 40


@pytest.mark.parametrize(
    ("url", "namespace", "allowed"),
    [
        ("s3://docs/public/a.pdf", "any", True),
        ("s3://docs/public-not/a.pdf", "any", False),
        ("s3://docs/public/../private/a.pdf", "any", False),
        ("s3://whole/a.pdf", "any", True),
        ("s3://whole-other/a.pdf", "any", False),
        ("s3://teams/hr/a.pdf", "hr", True),
        ("s3://teams/hr/a.pdf", "sales", False),
        ("s3://teams/hr/pay/a.pdf", "hr/pay", False),
    ],
)
def test_only_objects_inside_an_allowed_folder_are_read(url, namespace, allowed, monkeypatch):
    monkeypatch.setenv("LATENTSCAN_ALLOWED_S3_PREFIXES", "s3://docs/public, s3://whole/,s3://teams/{namespace}/")
    assert is_allowed(url, namespace, Settings().allowed_s3_prefixes) is allowed


def test_a_prefix_with_credentials_is_refused_without_repeating_them():
    with pytest.raises(LatentscanError, match="no credentials") as refusal:
        Settings(allowed_s3_prefixes="s3://KEY:hunter2@bucket/")
    assert "hunter2" not in str(refusal.value)
