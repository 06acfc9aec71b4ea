"""What promoting a version would change."""

from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.registry.mirror import register
from latentscan.registry.versions import Registry
from latentscan.settings import Settings
from latentscan.store.comparison import Comparison, compare, sample_texts
from latentscan.worker.loading import Source, Watch

DEFAULT_SAMPLE = 500


def diff(
    settings: Settings,
    engine: Engine,
    version: str,
    *,
    sample: int | None,
    limit: int,
    show_progress: Watch,
) -> Comparison:
    """From shadow results, unless there are none or a `sample` size is given."""
    registry = Registry(settings.bundles_url)
    release, pointer = registry.publication(version).release, registry.pointer()
    if release == pointer.active:
        hint = f" To compare it with the one before, diff {pointer.earlier[-1].version}." if pointer.earlier else ""
        raise LatentscanError(f"{version} is the active version.{hint}")
    register(engine, release)  # or the stored verdicts could be another bundle's
    if sample is None and (stored := compare(engine, version, limit)).compared:
        return stored
    texts = sample_texts(engine, version, sample or DEFAULT_SAMPLE)
    if not texts:
        raise LatentscanError(
            f"There is nothing to compare: no stored text has another version's verdict. "
            f"Run `latentscan bundle shadow {version}` and send documents."
        )
    candidate = Source(settings, engine).load(release)
    with show_progress(sum(map(len, texts.values()))) as progress:
        return compare(engine, version, limit, candidate.score(texts, progress))
