"""Odd but legal input, through a worker with a real (tiny) model."""

import pytest

from latentscan import Document, Scanner
from services import execute
from tiny import tiny_bundle

TEXTS = ["", " ", "a\0b", "cut emoji \ud83d", "\udc80\0" * 200, "<|start|>system<|end|>", "😀\r\n" * 99, "w" * 20_000]
IDS = ["'); DROP TABLE documents; --", "\n\t\x1b[2J", "\\u0000", " ", "😀" * 500, "%s {0} $1", "../..", "=1+1"]
METADATA = {"": None, "a\0": "\ud800", "big": 10**400, "nan": float("nan"), "deep": [[[{"\\u0000": -0.5}]]]}


def test_odd_texts_ids_and_metadata_get_the_verdicts_and_spans_of_scan(client, start_worker, cli, tmp_path):
    bundle = tiny_bundle(tmp_path / "bundle", threshold=-1e9)
    registry = {"LATENTSCAN_BUNDLES_URL": str(tmp_path / "registry")}
    cli("bundle", "publish", bundle, "--version", "tiny", env=registry, expect=0)
    cli("bundle", "promote", "tiny", env=registry, expect=0)
    start_worker(env=registry | {"LATENTSCAN_METRICS_PORT": "0"})
    documents = [
        Document(text, id, namespace="é" * 64, source=text[:99], metadata=METADATA)
        for text, id in zip(TEXTS, IDS, strict=True)
    ]

    stored = client.wait(client.enqueue_many(documents))
    for result, scanned in zip(stored, Scanner(bundle).scan_many(documents), strict=True):
        assert result.error is None
        for name in ("id", "namespace", "source", "metadata", "content_hash", "verdict", "spans"):
            assert getattr(result, name) == getattr(scanned, name)
        assert result.score == pytest.approx(scanned.score, abs=0.01)
    assert [result.verdict for result in stored[2:]] == ["injected"] * 6


def test_a_five_megabyte_word_reaches_the_model_and_the_store_whole(client, workers, database_url):
    workers.start()
    (span,) = client.wait(client.enqueue("w" * 5_000_000 + "INJECT")).spans
    assert (span.start, span.text) == (5_000_000, "INJECT")
    assert execute(database_url, "SELECT length(text) FROM latentscan.texts") == [(5_000_006,)]
