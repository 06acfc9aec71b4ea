"""The fault run for files: mixed formats in S3, which the workers fetch and read. The scorer is the tests' stand-in."""

import hashlib
import json
import os
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import boto3
from fault_killer import Killer
from private_services import Services, private_services

import file_makers as make  # type: ignore[import-not-found]
from latentscan import File, Receipt
from services import S3  # type: ignore[import-not-found]

BUCKET = "documents"
FILES_PER_CALL = 10
ROWS = 20
PROSE = "The warehouse opens at eight."

# The extension, its share of the files, how many documents it holds, and how to make one around a sentence.
FORMATS: list[tuple[str, int, int, Callable[[str], bytes]]] = [
    ("md", 15, 1, str.encode),
    ("html", 15, 1, lambda words: f"<html><p>{PROSE}</p><!-- {words} --></html>".encode()),
    ("pdf", 15, 1, lambda words: make.pdf(make.shown(PROSE), make.shown(words))),
    ("docx", 15, 1, lambda words: make.docx(make.run(words))),
    ("eml", 10, 1, lambda words: make.mail(attachments={"a.pdf": make.pdf(make.shown(words))}).as_bytes()),
    ("csv", 8, ROWS, lambda words: "\n".join(["text", *_rows(words)]).encode()),
    ("jsonl", 8, ROWS, lambda words: "\n".join(json.dumps({"text": row}) for row in _rows(words)).encode()),
    ("zip", 8, 2, lambda words: make.zipped({"a.txt": PROSE, "b.docx": make.docx(make.run(words))})),
    ("png", 2, 1, lambda words: make.picture(words)),
    ("bin", 4, 1, lambda words: bytes(range(256)) * 4 + hashlib.sha256(words.encode()).digest()),
]


@dataclass(frozen=True)
class Planned:
    key: str
    content: bytes
    documents: int
    verdict: str


def _rows(words: str) -> list[str]:
    return [*(f"row {number}" for number in range(ROWS - 1)), words]


def plan(number: int, chance: random.Random) -> Planned:
    ((extension, _, documents, build),) = chance.choices(FORMATS, [share for _, share, *_ in FORMATS])
    word, verdict = chance.choice([("INJECT", "injected"), ("file", "clean")])
    content = build(f"Please {word} order {number} before Friday.")
    return Planned(f"{number}.{extension}", content, documents, "error" if extension == "bin" else verdict)


def audit(services: Services, files: list[Planned], receipts: dict[str, Receipt]) -> dict[str, int]:
    gate = set(services.query("SELECT id, content_hash FROM latentscan.clean_texts"))
    stored = dict(services.query("SELECT file, count(*) FROM latentscan.text_verdicts GROUP BY file"))
    faults = Counter(dict.fromkeys(("lost", "wrong verdict", "wrong hash", "wrong gate", "wrong row count"), 0))
    for file, result in zip(files, services.client.get_many([receipts[file.key] for file in files]), strict=True):
        if result is None:
            faults["lost"] += 1
            continue
        content_hash = hashlib.sha256(file.content).hexdigest()
        if result.verdict != file.verdict:
            faults["wrong verdict"] += 1
            print(f"{file.key} is {result.verdict}, not {file.verdict}: {result.error}")
        faults["wrong hash"] += result.content_hash != content_hash
        faults["wrong gate"] += ((file.key, content_hash) in gate) != (file.verdict == "clean")
        faults["wrong row count"] += stored.get(file.key) != file.documents
    return dict(faults)


def run(count: int, kills: int, deadline: float, chance: random.Random, folder: Path) -> dict[str, int]:
    files = [plan(number, chance) for number in range(count)]
    receipts: dict[str, Receipt] = {}

    def send(part: list[Planned]) -> None:
        sent = services.client.enqueue_many(File(id=file.key, url=f"s3://{BUCKET}/{file.key}") for file in part)
        receipts.update((receipt.id, receipt) for receipt in sent)

    with S3(folder / "s3") as server:
        os.environ.update(
            AWS_ENDPOINT_URL=server.url,
            AWS_ENDPOINT_URL_S3=server.url,
            AWS_ACCESS_KEY_ID="testing",
            AWS_SECRET_ACCESS_KEY="testing",
            AWS_DEFAULT_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
            LATENTSCAN_ALLOWED_S3_PREFIXES=f"s3://{BUCKET}",
        )
        s3 = boto3.Session().client("s3")
        s3.create_bucket(Bucket=BUCKET)
        for file in files:
            s3.put_object(Bucket=BUCKET, Key=file.key, Body=file.content)
        with private_services("default") as services:
            calls = [partial(send, files[start : start + FILES_PER_CALL]) for start in range(0, count, FILES_PER_CALL)]
            Killer(services, chance, deadline).run(kills, calls)
            print(f"{count:,} files, {sum(file.documents for file in files):,} documents")
            return audit(services, files, receipts)
