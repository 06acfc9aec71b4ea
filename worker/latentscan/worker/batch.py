"""One batch of live documents, scored by one version whatever happens to the pointer meanwhile."""

from collections.abc import Mapping

from latentscan.errors import LatentscanError
from latentscan.monitoring.activity import Activity
from latentscan.worker.loading import Loaded, Progress
from latentscan.worker.shadow import Shadow
from latentscan_models.assessment import Assessment


class Batch:
    def __init__(self, active: Loaded, shadow: Shadow | None, activity: Activity) -> None:
        self.version = active.release.version
        self.probe = active.probe
        self._active = active
        self._shadow = shadow if shadow and shadow.active is active else None
        self._activity = activity
        self._texts_for_shadow: dict[str, str] = {}
        self._shadow_assessments: dict[str, Assessment] = {}

    def score(self, texts: Mapping[str, str], progress: Progress | None = None) -> dict[str, Assessment]:
        """The active bundle's assessments, by content hash. Raises only what the active bundle raises."""
        shadow = self._shadow
        if shadow and shadow.shares_forward_pass and shadow.bundle:
            assessments = self._score_beside(shadow, shadow.bundle, texts, progress)
        else:
            assessments = self._active.score(texts, progress)
            self._texts_for_shadow |= texts
        self._activity.add(
            scored=len(assessments),
            flagged=sum(assessment.injected for assessment in assessments.values()),
            tokens=sum(assessment.tokens for assessment in assessments.values()),
        )
        return assessments

    def count(self, documents: int, errors: int = 0) -> None:
        self._activity.add(documents=documents, errors=errors)

    def hand_to_shadow(self) -> None:
        """Only once the documents are stored: Postgres drops verdicts on texts that no document holds."""
        if self._shadow:
            self._shadow.offer(self._texts_for_shadow, self._shadow_assessments)

    def _score_beside(
        self, shadow: Shadow, candidate: Loaded, texts: Mapping[str, str], progress: Progress | None
    ) -> dict[str, Assessment]:
        try:
            ours, theirs = self._active.detector.score_beside(candidate.detector, list(texts.values()), progress)
        except LatentscanError:  # from `progress`
            raise
        except Exception as error:
            assessments = self._active.score(texts, progress)  # if this raises too, the shadow was not at fault
            shadow.failed_beside_active(error)
            return assessments
        self._shadow_assessments |= zip(texts, theirs, strict=True)
        return dict(zip(texts, ours, strict=True))
