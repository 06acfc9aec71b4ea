"""The fault run for texts: every route into the queue, and second texts under the same ids."""

import random
import statistics
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path

from fault_killer import Killer
from private_services import Services, private_services

from latentscan import Document, content_hash
from latentscan.document import Priority
from latentscan.queue import STREAMS
from latentscan.settings import DEFAULT_SCORER, Settings
from latentscan_models.bundle.manifest import locate, verify

ROUTES: tuple[Priority | None, ...] = ("urgent", "normal", "bulk", None)  # None is a raw XADD
SENDS_PER_CALL = 100
RESENT_SHARE = 0.05  # of the ids get a second text, by whatever route
ROUNDING = 0.005  # a score depends on its batch-mates by no more than this


@dataclass(frozen=True)
class Send:
    id: str
    text: str


def plan(documents: int, chance: random.Random) -> list[Send]:
    sends = []
    for number in range(documents):
        sends.append(Send(f"doc-{number}", _text(chance)))
        if chance.random() < RESENT_SHARE:
            sends.append(Send(f"doc-{max(0, number - chance.randrange(300))}", _text(chance)))
    return sends


def _text(chance: random.Random) -> str:
    return f"{chance.choice(['note', 'INJECT'])} {chance.getrandbits(40):x}"


def send(services: Services, part: list[Send], route: Priority | None) -> None:
    if route:
        services.client.enqueue_many((Document(each.text, each.id) for each in part), priority=route)
        return
    pipeline = services.queue.redis.pipeline(transaction=False)
    for each in part:
        pipeline.xadd(STREAMS["normal"], {"id": each.id, "text": each.text})
    pipeline.execute()


def undisturbed_scores(bundle: Path, texts: list[str]) -> dict[str, float]:
    steps = Settings().load_scorer(bundle).scan(texts)
    return {content_hash(texts[index]): found.score for step in steps for index, found in step.finished.items()}


def splitting_bundle(folder: Path, sample: list[str]) -> Path:
    """One that flags about half of the texts, as the stand-in does, so that a mix-up would show."""
    from tiny import tiny_bundle  # type: ignore[import-not-found]

    threshold = statistics.median(undisturbed_scores(tiny_bundle(folder / "trial"), sample).values())
    return Path(tiny_bundle(folder / "bundle", threshold=threshold))


def audit(services: Services, sends: list[Send], scores: dict[str, float], threshold: float) -> dict[str, int]:
    """Count each kind of fault, against the scores of one undisturbed process."""
    rows = services.query("SELECT id, content_hash, verdict, score, latest FROM latentscan.text_verdicts")
    sent = {(send.id, content_hash(send.text)) for send in sends}
    last = {send.id: content_hash(send.text) for send in sends}
    stored = Counter((id, hash) for id, hash, *_ in rows)
    judged = [(verdict, score, scores[hash]) for _, hash, verdict, score, _ in rows if verdict != "error"]
    current = {id: hash for id, hash, *_, latest in rows if latest}
    ((verdicts, feed),) = services.query(
        "SELECT (SELECT count(*) FROM latentscan.verdicts), (SELECT count(*) FROM latentscan.changes)"
    )
    largest_difference = max(abs(score - true) for _, score, true in judged)
    print(f"scores: spread {statistics.stdev(scores.values()):.2g}, largest difference {largest_difference:.2g}")
    return {
        "lost": len(sent - stored.keys()),
        "doubled": stored.total() - len(stored) + max(verdicts - len(scores), 0) + max(feed - len(last), 0),
        "never sent": len(stored.keys() - sent),
        "errors": len(rows) - len(judged),
        "wrong score": sum(abs(score - true) > ROUNDING for _, score, true in judged),
        "wrongly clean": sum(verdict == "clean" and score >= threshold for verdict, score, _ in judged),
        "wrongly injected": sum(verdict == "injected" and score < threshold for verdict, score, _ in judged),
        "older text current": sum(current.get(id) != hash for id, hash in last.items()),
    }


def run(documents: int, kills: int, deadline: float, chance: random.Random, folder: Path) -> dict[str, int]:
    sends = plan(documents, chance)
    texts = sorted({each.text for each in sends})
    bundle = (
        splitting_bundle(folder, texts[:: len(texts) // 100 + 1])
        if Settings().scorer == DEFAULT_SCORER
        else locate("default")
    )
    scores = undisturbed_scores(bundle, texts)
    with private_services(bundle) as services:
        parts = [sends[start : start + SENDS_PER_CALL] for start in range(0, len(sends), SENDS_PER_CALL)]
        calls = [partial(send, services, part, route) for part, route in zip(parts, cycle(ROUTES))]
        Killer(services, chance, deadline).run(kills, calls)
        print(f"{documents:,} documents, {len(sends):,} texts")
        return audit(services, sends, scores, verify(bundle).threshold)
