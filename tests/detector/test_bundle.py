import json

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from latentscan_models.bundle.manifest import MANIFEST_FILE, SHIPPED, WEIGHTS_FILE, locate, verify
from latentscan_models.bundle.stage import Voter
from latentscan_models.bundle.weights import Bundle
from latentscan_models.errors import BundleError
from latentscan_models.scoring.detector import Detector
from latentscan_models.scoring.heads import load_heads
from tiny import tiny_bundle

NUMBERS = st.floats(-1e6, 1e6)


@settings(max_examples=25)
@given(NUMBERS, NUMBERS, st.sampled_from(["soft", "hard"]))
def test_a_bundle_survives_saving(tmp_path_factory, threshold, mean, vote):
    base = Bundle.load(tiny_bundle(tmp_path_factory.getbasetemp() / "round-trip"))
    stage = base.manifest.stages[0].changed(vote=vote).with_voters("mean", [mean, -mean])
    manifest = base.manifest.changed(threshold=threshold, stages=[stage])
    bundle = Bundle(manifest, base.weights)
    saved = bundle.save(folder := tmp_path_factory.mktemp("saved"), "name")
    loaded = Bundle.load(folder)
    assert loaded.manifest == saved == manifest.changed(version=saved.version, checksums=saved.checksums)
    torch.testing.assert_close(loaded.weights, bundle.weights)


def test_any_change_gives_another_version(tmp_path):
    bundle = Bundle.load(tiny_bundle(tmp_path / "base"))
    first, again = (bundle.save(tmp_path / name, "name").version for name in "ab")
    assert first == again != bundle.changed(threshold=0.1).save(tmp_path / "c", "name").version


def test_changed_weights_are_refused(tmp_path):
    folder = tiny_bundle(tmp_path / "bundle")
    (folder / WEIGHTS_FILE).write_bytes((folder / WEIGHTS_FILE).read_bytes()[:-1] + b"x")
    with pytest.raises(BundleError, match="does not match its checksum"):
        verify(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "upgrade latentscan"),
        ({"threshold": float("nan")}, "threshold"),
        ({"checksums": {"../secret": "0"}}, "must list"),
        ({"voters": [{"layer": 2}, {"layer": 1}]}, "ascending"),
        ({"voters": [{"layer": 1, "exit_below": 5}, {"layer": 2}]}, "below the threshold"),
        ({"doubt": {"low": -1}}, "which scores it hands on"),
        ({"instructions_threshold": 1}, "need each other"),
        ({"voters": [{"layer": 1}, {"layer": 3}]}, "do not fit"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_cause(tmp_path, change, message):
    path = tiny_bundle(tmp_path / "bundle") / MANIFEST_FILE
    fields = json.loads(path.read_text())
    (fields["stages"][0] if change.keys() <= fields["stages"][0].keys() else fields).update(change)
    path.write_text(json.dumps(fields))
    with pytest.raises(BundleError, match=message):
        Detector.load(path.parent)


def test_a_layer_past_the_model_is_refused(tmp_path):
    with pytest.raises(BundleError, match="the model has 4"):
        Detector.load(tiny_bundle(tmp_path / "bundle", voters=[Voter(layer=5)]))


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_bundles_are_whole_and_small(name):
    bundle = Bundle.load(name)
    assert bundle.manifest.version.startswith(name)
    for number, stage in enumerate(bundle.manifest.stages):
        assert list(load_heads(bundle, number)) == [str(layer) for layer in stage.layers]
    assert sum(path.stat().st_size for path in locate(name).iterdir()) < 7e6
