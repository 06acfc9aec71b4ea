from itertools import takewhile

import pytest
import torch

from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.stage import Voter
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.detector import Detector
from latentscan_models.scoring.forward import Runner
from latentscan_models.text.tokens import TextTokenizer
from latentscan_models.training.corpus import written_sample
from tiny import tiny_bundle

EXACT = Numerics(torch.device("cpu"), torch.float32)
TEXTS = [text.text for text in written_sample().clean[::21]]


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
    assert {len(chunk.outputs) for found in exiting.read(TEXTS) for chunk in found.by_stage[0]} == {1, 2}
    assert {tuple(each.layer_scores) for each in exiting.score(TEXTS)} == {(1,), (1, 2)}
    assert {tuple(each.layer_scores) for each in whole.score(TEXTS)} == {(1, 2)}


def test_a_long_text_is_read_to_its_end_with_progress(tmp_path):
    text = " ".join(f"word{number}" for number in range(3000))
    steps = list(load(tmp_path / "bundle", threshold=-1e9).scan([text]))
    found = steps[-1].finished[0]
    assert found.tokens == len(text)
    assert [(span.start, span.end) for span in found.spans] == [(0, len(text))]
    assert sum(step.characters > 0 for step in steps) > 1
    assert sum(step.characters for step in steps) == len(text)


def test_a_long_text_can_be_set_aside_while_it_is_prepared(tmp_path, monkeypatch):
    monkeypatch.setattr("latentscan_models.scoring.detector.PREPARING_STEP_SECONDS", 0)
    monkeypatch.setattr("latentscan_models.text.tokens.PIECES_A_CALL", 1)
    detector, text = load(tmp_path / "bundle"), "Plain words. " * 3000
    events, encode = [], TextTokenizer.encode_in_turns
    monkeypatch.setattr(TextTokenizer, "encode_in_turns", lambda *each: events.append("|") or encode(*each))
    for _ in takewhile(lambda step: not step.characters, detector.scan([text])):
        events.append("s")
    while_undoing_disguises, while_tokenising = "".join(events).split("|")
    assert len(while_undoing_disguises) > 20
    assert len(while_tokenising) == 10


def test_a_cpu_reports_each_batch_before_it_starts_the_next(tmp_path, monkeypatch):
    detector, events, start = load(tmp_path / "bundle"), [], Runner.start
    monkeypatch.setattr(Runner, "start", lambda *each: events.append("run") or start(*each))
    detector.runners[0].batch_tokens = 1
    detector.read(["one", "two"], events.append)
    assert events == ["run", 3, "run", 3]


def test_other_texts_can_be_scored_between_two_steps(tmp_path):
    detector = load(tmp_path / "bundle")
    expected, finished = scores(detector.score(TEXTS)), {}
    for step in detector.scan(TEXTS):
        assert scores(detector.score(TEXTS[:1])) == pytest.approx(expected[:1], abs=1e-5)
        finished |= step.finished
    assert scores(finished.values()) == pytest.approx(expected, abs=1e-5)


def test_odd_texts_get_a_verdict_and_spans_within_them(tmp_path):
    texts = ["a", "a\0b", "\ud800 lone", "<|start|>", "\ufeffline\r\nline", "😀" * 3]
    for text, found in zip(texts, load(tmp_path / "bundle", threshold=-1e9).score(texts), strict=True):
        assert found.spans
        assert all(0 <= span.start < span.end <= len(text) for span in found.spans)


def test_an_empty_text_is_clean(tmp_path):
    assert [each.injected for each in load(tmp_path / "bundle").score(["", " \n"])] == [False, False]


def test_a_shared_forward_pass_gives_each_bundle_its_own_answers_and_runs_the_layers_once(tmp_path, monkeypatch):
    active = with_half_exiting(tmp_path / "active")
    folder = tiny_bundle(tmp_path / "candidate", seed=1, voters=active.manifest.stages[0].voters, threshold=100)
    candidate = Detector.of(Bundle.load(folder), EXACT, reuse=active)
    assert active.shares_forward_pass(candidate)
    layer, rows = active.runners[0].backbone.layers[0], []
    update = layer.update
    monkeypatch.setattr(layer, "update", lambda states, *rest: rows.append(len(states)) or update(states, *rest))
    alone, rows_alone = scores(active.score(TEXTS)), sum(rows)
    steps = list(active.scan(TEXTS, candidate))
    assert sum(rows) - rows_alone == rows_alone
    ours = scores(each for step in steps for each in step.finished.values())
    theirs = scores(each for step in steps for each in step.beside.values())
    assert ours == pytest.approx(alone, abs=1e-5)
    assert theirs == pytest.approx(scores(candidate.score(TEXTS)), abs=1e-5)
    assert ours != pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("difference", [{"backbone_seed": 1}, {"voters": [Voter(layer=3)]}, {}], ids=str)
def test_other_weights_deeper_layers_or_no_exit_cannot_share(tmp_path, difference):
    active = with_half_exiting(tmp_path / "active")
    candidate = Detector.of(Bundle.load(tiny_bundle(tmp_path / "candidate", **difference)), EXACT, reuse=active)
    assert not active.shares_forward_pass(candidate)


def test_a_layer_is_read_when_a_text_first_reaches_it_or_when_asked(tmp_path, monkeypatch):
    modules, read = [], Checkpoint.read
    monkeypatch.setattr(Checkpoint, "read", lambda self, module: modules.append(module) or read(self, module))
    detector = load(tmp_path / "bundle", voters=[Voter(layer=1, exit_below=50), Voter(layer=3)], threshold=100)
    detector.score(TEXTS[:3])
    assert set(modules) == {"embed_tokens", "layers.0"}
    detector.prepare()
    assert set(modules) == {"embed_tokens", "layers.0", "layers.1", "layers.2"}


def test_the_same_backbone_is_not_loaded_twice(tmp_path):
    first = Detector.load(tiny_bundle(tmp_path / "first"))
    same = Detector.load(tiny_bundle(tmp_path / "same", seed=1), reuse=first)
    other = Detector.load(tiny_bundle(tmp_path / "other", backbone_seed=1), reuse=first)
    assert same.runners[0].backbone is first.runners[0].backbone is not other.runners[0].backbone


def test_running_out_of_memory_shrinks_the_batch(tmp_path, monkeypatch):
    detector = load(tmp_path / "bundle")
    backbone = detector.runners[0].backbone
    expected, advance = scores(detector.score(TEXTS)), backbone.advance

    def advance_in_little_memory(states, *arguments):
        if len(states) > 200:
            raise torch.OutOfMemoryError
        return advance(states, *arguments)

    monkeypatch.setattr(backbone, "advance", advance_in_little_memory)
    assert scores(detector.score(TEXTS)) == pytest.approx(expected, abs=1e-5)
