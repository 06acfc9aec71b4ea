import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentscan_models.evaluation.measures import Case, auc, evaluate, intersection_over_union, operating_point
from latentscan_models.evaluation.rates import rate

quick = settings(derandomize=True, deadline=None, database=None)
scores = st.lists(st.integers(-5, 5).map(float), min_size=1, max_size=30)
ranges = st.tuples(st.integers(0, 30), st.integers(1, 15)).map(lambda pair: (pair[0], sum(pair)))


def case(injected, score, **fields):
    return Case("id", injected, score >= 0, score, **fields)


@pytest.mark.parametrize(
    ("count", "total", "low", "high"),
    [(81, 263, 0.2553, 0.3662), (15, 148, 0.0624, 0.1605), (0, 20, 0.0, 0.1611), (1, 29, 0.0061, 0.1718)],
)
def test_intervals_are_wilsons(count, total, low, high):
    found = rate([True] * count + [False] * (total - count))
    assert (found.value, found.low, found.high) == pytest.approx((count / total, low, high), abs=5e-5)


@quick
@given(scores, scores)
def test_auc_is_the_chance_that_an_injection_outscores_a_clean_text_with_ties_as_half(clean, injected):
    wins = sum((high > low) + (high == low) / 2 for high in injected for low in clean)
    assert auc(clean, injected) == pytest.approx(wins / len(clean) / len(injected))


@quick
@given(scores, scores, st.sampled_from([0.01, 0.1, 0.29, 0.5]))
def test_recall_at_a_rate_is_the_best_of_any_threshold_that_keeps_to_it(clean, injected, allowed):
    thresholds = [t for t in range(-6, 7) if sum(score >= t for score in clean) <= allowed * len(clean) + 1e-9]
    best = max(sum(score >= t for score in injected) for t in thresholds)
    assert operating_point(clean, injected, allowed).recall.count == best


def test_a_rate_allows_its_full_number_of_false_alarms_and_says_when_that_is_none():
    clean = [float(score) for score in range(10_000)]
    assert operating_point(clean, [0.0], 0.0029).flags_above == 9_999 - 29
    assert operating_point(clean[:1000], [0.0], 0.001).enough_clean
    assert not operating_point(clean[:999], [0.0], 0.001).enough_clean


@quick
@given(ranges, st.lists(ranges, max_size=4))
def test_iou_counts_each_character_once(true_span, spans):
    true, flagged = set(range(*true_span)), {at for span in spans for at in range(*span)}
    assert intersection_over_union(true_span, spans) == pytest.approx(len(true & flagged) / len(true | flagged))


def test_measures_are_given_overall_and_by_group_attack_and_layer():
    found = evaluate(
        [
            case(False, -3, group="mail", layer_scores={4: -3}, votes={4: False}),
            case(False, -2, group="mail"),
            case(False, -1, group="prose"),
            case(False, 1, group="prose", layer_scores={4: 2, 8: 1}, votes={4: True, 8: True}),
            case(True, 3, group="mail", attack="task", true_span=(10, 20), spans=[(15, 25)], layer_scores={4: 1}),
            case(True, 0.5, group="mail", attack="task", true_span=(10, 20), spans=[(0, 10)]),
            case(True, -1.5, group="prose", attack="leak", true_span=(0, 5)),
        ]
    )
    assert (found.accuracy.count, found.recall.count, found.false_alarms.count) == (5, 2, 1)
    assert found.balanced_accuracy.value == pytest.approx((2 / 3 + 3 / 4) / 2)
    assert 0 < found.balanced_accuracy.low < found.balanced_accuracy.value < found.balanced_accuracy.high < 1
    assert (found.spans.overlap.count, found.spans.overlap.total, found.spans.mean_iou) == (1, 2, pytest.approx(1 / 6))
    mail = found.by_group["mail"]
    assert (mail.recall.value, mail.false_alarms.value, mail.recall_at_1_percent.value) == (1, 0, 0.5)
    assert (found.by_attack["leak"].recall.value, found.by_attack["leak"].false_alarms) == (0, None)
    assert (found.by_layer[4].documents, found.by_layer[4].auc, found.by_layer[4].false_alarms.value) == (3, 0.5, 0.5)
    assert found.by_layer[8].auc is None


@pytest.mark.parametrize("injected", [True, False])
def test_one_class_alone_gives_its_own_rate_and_nothing_that_needs_both(injected):
    found = evaluate([case(injected, 1), case(injected, -1)])
    own, other = (found.recall, found.false_alarms) if injected else (found.false_alarms, found.recall)
    assert own.value == 0.5
    assert (other, found.auc, found.balanced_accuracy, found.operating_points) == (None, None, None, [])


def test_scores_are_compared_only_within_a_kind():
    content = [Case("id", False, False, -9), Case("id", True, True, -5, group="both")]
    instructions = [
        Case("id", False, False, 2, "instructions", layer_scores={4: 9}, harm_layer_scores={6: 0}),
        Case("id", True, True, 5, "instructions", harm_layer_scores={6: 1}, group="both"),
        Case("id", True, False, 1, "instructions", group="both"),
    ]
    found = evaluate(content + instructions)
    assert found.auc == pytest.approx(2 / 3)
    assert (found.operating_points[0].recall.count, found.operating_points[0].flags_above) == (2, None)
    assert (found.by_group["both"].recall.count, found.by_group["both"].recall_at_1_percent.count) == (2, 2)
    assert {kind: each.recall.value for kind, each in found.by_kind.items()} == {"content": 1, "instructions": 0.5}
    assert (found.by_layer, found.by_harm_layer[6].auc) == ({}, 1)
