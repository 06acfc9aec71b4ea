"""What promoting a version would change."""

from collections.abc import Callable

from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.isolation import scan_isolating
from latentscan.registry.cache import cached_copy
from latentscan.registry.mirror import register
from latentscan.registry.versions import Registry
from latentscan.settings import Settings
from latentscan.store.comparison import Comparison, compare, sample_texts
from latentscan_models.assessment import Assessment
from latentscan_models.bundle.manifest import verify

DEFAULT_SAMPLE = 500


def diff(
    settings: Settings,
    engine: Engine,
    version: str,
    *,
    sample: int | None,
    limit: int,
    namespace: str | None,
    progress: Callable[[float], None],
) -> Comparison:
    """From shadow results, unless there are none or a `sample` size is given. `progress` is told the share scored."""
    registry = Registry(settings.bundles_url)
    release, pointer = registry.publication(version).release, registry.pointer()
    if release == pointer.active:
        hint = f" To compare it with the one before, diff {pointer.earlier[-1].version}." if pointer.earlier else ""
        raise LatentscanError(f"{version} is the active version.{hint}")
    folder = cached_copy(registry, release, settings.cache_dir)
    register(engine, release, verify(folder))  # or the stored verdicts could be another bundle's
    if sample is None and (stored := compare(engine, version, limit, namespace=namespace)).compared:
        return stored
    texts = sample_texts(engine, version, sample or DEFAULT_SAMPLE, namespace)
    if not texts:
        raise LatentscanError(
            f"There is nothing to compare: no stored text has another version's verdict. "
            f"Run `latentscan bundle shadow {version}` and send documents."
        )
    candidate = settings.load_scorer(folder)
    assessments: dict[str, Assessment] = {}
    for findings in scan_isolating(candidate, texts):
        for content_hash, fault in findings.faults.items():
            raise LatentscanError(f"{version} cannot score the stored text {content_hash}. {fault.cause()}")
        assessments |= findings.assessments
        progress(len(assessments) / len(texts))
    return compare(engine, version, limit, assessments, namespace)
