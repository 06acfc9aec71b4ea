"""Recent scores against what the bundle's calibration expects of clean documents."""

import math
from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel

from latentscan.monitoring.heartbeat import Calibrated

QUANTILES = (0.5, 0.9, 0.99)


class Quantile(BaseModel):
    quantile: float
    recent: float
    calibrated: float | None
    share_above_calibrated: float | None  # 1 - quantile, if nothing has drifted


class Drift(BaseModel):
    documents: int
    flag_rate: float
    false_alarm_rate: float | None
    scores: list[Quantile]
    drifting: bool

    @classmethod
    def of(cls, recent: Sequence[tuple[float, bool]], calibration: Calibrated | None) -> Self | None:
        if not recent:
            return None
        count = len(recent)
        scores = sorted(score for score, _ in recent)
        flagged = sum(injected for _, injected in recent)
        expected = calibration.score_quantiles if calibration else {}
        above = {quantile: sum(score > limit for score in scores) for quantile, limit in expected.items()}
        tails = [(above[quantile], 1 - quantile) for quantile in above]
        tails += [(flagged, calibration.false_alarm_rate)] if calibration else []
        return cls(
            documents=count,
            flag_rate=flagged / count,
            false_alarm_rate=calibration.false_alarm_rate if calibration else None,
            scores=[
                Quantile(
                    quantile=quantile,
                    recent=scores[math.ceil(quantile * count) - 1],
                    calibrated=expected.get(quantile),
                    share_above_calibrated=above[quantile] / count if quantile in above else None,
                )
                for quantile in sorted(expected) or QUANTILES
            ],
            drifting=any(_is_excess(found, share * count) for found, share in tails),
        )


def _is_excess(found: int, expected: float) -> bool:
    """More than three times what is expected, by more than chance."""
    limit = 3 * expected
    return found > limit + 3 * math.sqrt(limit) + 3
