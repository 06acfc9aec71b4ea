"""One step of a rescan: lease a batch of stored texts, score it, store the verdicts."""

import time
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.settings import Settings
from latentscan.store import rescans
from latentscan.worker.loading import Loaded, Watch, explain


def rescan_batch(engine: Engine, settings: Settings, bundle: Loaded, watch: Watch, *, shadow: bool) -> bool:
    """False if nothing waited. A text that fails keeps its earlier verdict, and its failure is recorded."""
    target = rescans.Target(bundle.release.version, shadow)
    lease = timedelta(seconds=settings.claim_seconds)
    texts = rescans.claim(engine, target, settings.batch_bytes, lease)
    if not texts:
        return texts is not None
    renewed_at = time.monotonic()

    def renew_and_report(characters: int) -> None:
        nonlocal renewed_at
        if time.monotonic() - renewed_at > settings.claim_seconds / 3:
            rescans.renew(engine, target, texts, lease)
            renewed_at = time.monotonic()
        progress(characters)

    try:
        with watch(sum(map(len, texts.values()))) as progress:
            assessments = bundle.score(texts, renew_and_report)
    except BaseException as error:
        if isinstance(error, LatentscanError) or not isinstance(error, Exception):  # an outage or a shutdown
            with suppress(LatentscanError):
                rescans.release(engine, target, texts, blame=False)
            raise
        if len(texts) == 1:
            with watch(0) as progress:
                bundle.probe(progress)
            rescans.fail(engine, target, texts, explain(error))
        else:
            rescans.release(engine, target, texts, blame=True)
    else:
        rescans.finish(engine, target, assessments)
    return True
