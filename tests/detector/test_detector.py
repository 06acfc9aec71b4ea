import pytest
import torch

from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.manifest import Voter
from latentscan_models.bundle.weights import Bundle
from latentscan_models.errors import DetectorError
from latentscan_models.scoring.detector import Detector
from latentscan_models.scoring.forward import start_batch
from latentscan_models.training.corpus import written_corpus
from tiny import tiny_bundle

EXACT = Numerics(torch.device("cpu"), torch.float32)
TEXTS = [text.text for text in written_corpus().clean[::100]]


def load(folder, *, early_exit=True, **fields):
    return Detector.of(Bundle.load(tiny_bundle(folder, **fields)), EXACT, early_exit=early_exit)


def scores(assessments):
    return [each.score for each in assessments]


def with_half_exiting(folder, **options):
    first_layer = sorted(scores(load(folder.with_name("first"), voters=[Voter(layer=1)]).score(TEXTS)))
    voters = [Voter(layer=1, exit_below=first_layer[len(TEXTS) // 2] + 1e-4), Voter(layer=2)]
    return load(folder, voters=voters, threshold=100, **options)


def test_a_score_does_not_depend_on_batch_mates(tmp_path):
    detector = with_half_exiting(tmp_path / "bundle")
    alone = [detector.score([text])[0].score for text in TEXTS]
    assert scores(detector.score(TEXTS)) == pytest.approx(alone, abs=1e-5)
    assert scores(detector.score(TEXTS[::-1]))[::-1] == pytest.approx(alone, abs=1e-5)


def test_exits_skip_layers_unless_turned_off(tmp_path):
    exiting, whole = with_half_exiting(tmp_path / "a"), with_half_exiting(tmp_path / "b", early_exit=False)
    assert {len(chunk.outputs) for chunks in exiting.read(TEXTS) for chunk in chunks} == {1, 2}
    assert {tuple(each.layer_scores) for each in exiting.score(TEXTS)} == {(1,), (1, 2)}
    assert {tuple(each.layer_scores) for each in whole.score(TEXTS)} == {(1, 2)}


def test_a_long_text_is_read_to_its_end_with_progress(tmp_path):
    text, told = " ".join(f"word{number}" for number in range(3000)), []
    (found,) = load(tmp_path / "bundle", threshold=-1e9).score([text], told.append)
    assert found.tokens == len(text)
    assert [(span.start, span.end) for span in found.spans] == [(0, len(text))]
    assert len(told) > 1
    assert sum(told) == len(text)


def test_a_cpu_reports_each_batch_before_it_starts_the_next(tmp_path, monkeypatch):
    detector, events = load(tmp_path / "bundle"), []
    monkeypatch.setattr(
        "latentscan_models.scoring.detector.start_batch", lambda *each: events.append("run") or start_batch(*each)
    )
    detector.batch_tokens = 1
    detector.score(["one", "two"], events.append)
    assert events == ["run", 3, "run", 3]


def test_odd_texts_get_a_verdict_and_spans_within_them(tmp_path):
    texts = ["a", "a\0b", "\ud800 lone", "<|start|>", "\ufeffline\r\nline", "😀" * 3]
    for text, found in zip(texts, load(tmp_path / "bundle", threshold=-1e9).score(texts), strict=True):
        assert found.spans
        assert all(0 <= span.start < span.end <= len(text) for span in found.spans)


def test_an_empty_text_is_clean(tmp_path):
    assert [each.injected for each in load(tmp_path / "bundle").score(["", " \n"])] == [False, False]


def test_a_shared_forward_pass_gives_each_bundle_its_own_answers(tmp_path):
    active = with_half_exiting(tmp_path / "active")
    candidate = load(tmp_path / "candidate", seed=1, voters=active.manifest.voters, threshold=100)
    ours, theirs = active.score_beside(candidate, TEXTS)
    assert scores(ours) == pytest.approx(scores(active.score(TEXTS)), abs=1e-5)
    assert scores(theirs) == pytest.approx(scores(candidate.score(TEXTS)), abs=1e-5)
    assert scores(ours) != pytest.approx(scores(theirs), abs=1e-3)


@pytest.mark.parametrize("difference", [{"backbone_seed": 1}, {"voters": [Voter(layer=3)]}, {}], ids=str)
def test_other_weights_deeper_layers_or_no_exit_cannot_share(tmp_path, difference):
    with pytest.raises(DetectorError, match="cannot share"):
        with_half_exiting(tmp_path / "active").score_beside(load(tmp_path / "candidate", **difference), TEXTS)


def test_the_same_backbone_is_not_loaded_twice(tmp_path):
    first = Detector.load(tiny_bundle(tmp_path / "first"))
    assert Detector.load(tiny_bundle(tmp_path / "same", seed=1), reuse=first).backbone is first.backbone
    assert Detector.load(tiny_bundle(tmp_path / "other", backbone_seed=1), reuse=first).backbone is not first.backbone


def test_running_out_of_memory_shrinks_the_batch(tmp_path, monkeypatch):
    detector = load(tmp_path / "bundle")
    expected, advance = scores(detector.score(TEXTS)), detector.backbone.advance

    def advance_in_little_memory(states, *arguments):
        if len(states) > 200:
            raise torch.OutOfMemoryError
        return advance(states, *arguments)

    monkeypatch.setattr(detector.backbone, "advance", advance_in_little_memory)
    assert scores(detector.score(TEXTS)) == pytest.approx(expected, abs=1e-5)
