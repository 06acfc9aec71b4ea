import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentscan_models.bundle.manifest import Manifest
from latentscan_models.bundle.stage import Voter
from latentscan_models.errors import DetectorError
from latentscan_models.scoring import verdict, vote
from latentscan_models.training import thresholds
from latentscan_models.training.fit import UNCALIBRATED
from latentscan_models.training.lda import asymmetric_lda
from made_up_scores import chunk, findings, stage


def rules(*voters, threshold=0.0, **fields):
    return Manifest(version="v", stages=[stage(voters=voters, **fields)], threshold=threshold, calibration=UNCALIBRATED)


def assess(chunks, manifest, **fields):
    return verdict.assess(findings(chunks, **fields), manifest)


THREE = [Voter(layer=1, threshold=1), Voter(layer=2, threshold=1, scale=2), Voter(layer=3, threshold=1, mean=10)]


def test_the_soft_vote_is_the_mean_of_standardised_scores():
    found = assess([chunk([3], [4], [8])], rules(*THREE, method="paper", threshold=0.5))
    assert found.layer_scores == {1: 3, 2: 2, 3: -2}
    assert found.votes == {1: True, 2: True, 3: False}
    assert (found.score, found.injected) == (1, True)


@given(st.lists(st.integers(-20, 20), min_size=3, max_size=3))
def test_the_hard_vote_flags_exactly_when_a_majority_does(outputs):
    found = assess([chunk(*([each] for each in outputs))], rules(*THREE, method="paper", vote="hard"))
    assert found.injected == (sum(found.votes.values()) >= 2) == (found.score >= 0)


@pytest.mark.parametrize(
    ("outputs", "radius"), [((4, 6, 0), 3), ((4, 6, 23), 5), ((4, 0, 0), 2), ((-2, -2, -100), 5)], ids=str
)
def test_the_hard_radius_moves_just_enough_of_the_nearest_layers(outputs, radius):
    found = assess([chunk(*([each] for each in outputs))], rules(*THREE, method="paper", vote="hard"))
    assert found.radius == pytest.approx(radius)


def test_a_step_of_the_soft_radius_reaches_the_threshold():
    manifest, outputs = rules(*THREE, method="paper", threshold=0.25), np.array([3.0, 4, 8])
    steepest = np.array([1, 0.5, 1]) / 1.5
    moved = outputs - assess([chunk(*outputs[:, None])], manifest).radius * steepest
    assert assess([chunk(*moved[:, None])], manifest).score == pytest.approx(0.25)


def test_the_false_alarm_bound_is_hoeffdings():
    assert vote.false_alarm_bound(stage(voters=THREE), 0.05) == pytest.approx(math.exp(-2 * 3 * (2 / 3 - 0.05) ** 2))


def test_an_exited_chunk_keeps_the_layers_that_ran_and_stays_clean():
    manifest = rules(Voter(layer=1, exit_below=-3), Voter(layer=2))
    found = assess([chunk([-4], [100])], manifest)
    assert (found.injected, found.score, found.layer_scores) == (False, -4, {1: -4})
    assert assess([chunk([-4], [100])], manifest.without_exits()).injected


def test_the_length_allowance_grows_and_then_stops():
    manifest = rules(Voter(layer=1), length_allowance=1.0)
    size = manifest.stages[0].framing.chunk_tokens
    found = [assess([chunk([5])], manifest, tokens=chunks * size).score for chunks in (1, 4, 16, 10000)]
    assert found == pytest.approx([5, 5 - math.log(4), 5 - math.log(16), 5 - math.log(16)])


def test_a_score_that_is_no_number_is_an_error_and_never_clean():
    with pytest.raises(DetectorError, match="not a number"):
        assess([chunk([-5]), chunk([np.nan])], rules(Voter(layer=1)))


def test_the_projector_uses_the_covariance_of_the_injected_class_alone():
    generator = np.random.default_rng(0)
    injected = generator.normal([1, 1], [1, 2], (20000, 2))
    clean = generator.normal([0, 0], [5, 0.1], (20000, 2))
    assert asymmetric_lda(injected, clean) == pytest.approx(np.array([4, 1]) / 17**0.5, abs=0.02)


def test_the_conformal_threshold_holds_its_rate_on_average():
    draws = np.random.default_rng(0).uniform(size=(4000, 39))
    exceeded = np.mean([1 - thresholds.conformal_threshold(each, 0.05) for each in draws])
    assert exceeded == pytest.approx(0.05, abs=0.002)


def test_too_few_documents_are_refused_with_the_number_needed():
    with pytest.raises(DetectorError, match="at least 199 distinct clean documents, and there are 198"):
        thresholds.conformal_threshold(np.zeros(198), 0.005)


@pytest.mark.parametrize("kind", ["soft", "hard", "exit above the new threshold"])
def test_calibration_flags_the_share_asked_for(kind):
    clean = [[chunk(*rows)] for rows in np.random.default_rng(0).normal(size=(999, 3, 4))]
    manifest = rules(*THREE, vote="hard" if kind == "hard" else "soft", threshold=50)
    if kind.startswith("exit"):
        manifest = manifest.with_stage(0, manifest.stages[0].with_voters("exit_below", [40, None, None]))
    calibrated = thresholds.with_content_threshold(manifest, [findings(each) for each in clean], 0.02)
    assert sum(assess(each, calibrated).injected for each in clean) == 19
