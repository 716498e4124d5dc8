"""How a worker picks an encoder's path, and what it remembers. A CPU stands in for the card."""

from unittest.mock import create_autospec

import numpy as np
import pytest

from vg_assets.encoders.spec import Excerpt
from vg_assets.encoders.weights import NO_WEIGHTS
from vg_assets.extract import choice, trials
from vg_assets.extract.choice import PATHS, PathMemory, Trial, fastest
from vg_assets.extract.compare import part_of
from vg_assets.extract.device import Device
from vg_assets.extract.pools import WorkerLost
from vg_assets.extract.runner import Runner
from vg_assets.extract.tasks import CaptionedClip, Feature, WorkerConfig
from vg_assets.store.features import FeatureStore
from vg_assets.store.store import Store
from vg_assets_tests.extract.kernels import Text, plant


class Worker:
    """Each choice is made by a new worker on one store."""

    def __init__(self, output):
        self.output = output

    def feature(self, weights=(), precision="default"):
        spec = Text(weights=NO_WEIGHTS)
        return Feature(
            "text", spec, precision, weights, {}, FeatureStore(Store(self.output), "f", spec.tensors())
        )

    def choose(self, card="CPU", paths=PATHS, **feature):
        config = WorkerConfig(self.output, "cpu", 1, 1, None, 1, paths)
        device = Device(config)
        device.card, self.notes = card, device.notes
        return Runner(config, device).choose((self.feature(**feature),), [["a dog", "a cat"]])[0].path


@pytest.fixture
def worker(tmp_path):
    return Worker(tmp_path)


@pytest.fixture
def compare(monkeypatch):
    """Stands in for the trials, and counts them."""
    found = {path: Trial(0.0, seconds) for seconds, path in enumerate(PATHS, 1)}
    monkeypatch.setattr(
        trials.Tester, "compare", create_autospec(trials.Tester.compare, return_value=(found, {}))
    )
    return trials.Tester.compare


@pytest.mark.parametrize(
    ("faults", "path", "note"),
    [
        (
            {"fused": "a little wrong"},
            "fp16",
            "the fused path is 4.0e-03 from float32, and the limit is 2.0e-03",
        ),
        ({"fused": "a little wrong", "fp16": "a little wrong"}, "fused", ""),
        ({"fp16": "crash"}, "fused", "the fp16 path crashes its process (killed by SIGSEGV) on CPU"),
        ({"fused": "nan", "fp16": "nan"}, "float32", "the fp16 path gives values that are not finite"),
        ({"fused": "slow", "fp16": "slow"}, "float32", ""),
    ],
)
def test_the_fastest_accurate_path_is_taken_and_remembered(worker, monkeypatch, faults, path, note):
    plant(monkeypatch, Text=faults)
    assert worker.choose() == path
    assert note in " ".join(worker.notes) and bool(note) == bool(worker.notes)
    monkeypatch.delattr(trials.Tester, "compare")
    assert worker.choose() == path


def test_a_kernel_that_hangs_is_stopped(worker, monkeypatch):
    monkeypatch.setattr(trials, "HANG_SECONDS", 0.3)
    monkeypatch.setattr(trials, "HANG_RATIO", 0)
    plant(monkeypatch, Text={"fused": "hang"})
    assert worker.choose(paths=("fused",)) == "float32"
    assert "the fused path hangs" in worker.notes[0]


@pytest.mark.parametrize(("faults", "path"), [({"fused": "memory"}, "fp16"), ({"float32": "nan"}, "float32")])
def test_a_fault_that_may_pass_is_not_remembered(worker, monkeypatch, faults, path):
    plant(monkeypatch, Text=faults)
    assert worker.choose() == path
    plant(monkeypatch)
    assert worker.choose() == "fused"


def test_another_card_library_or_checkpoint_is_tried_anew(worker, compare, monkeypatch):
    for options, count in [
        ({}, 1),
        ({}, 1),
        ({"card": "L4"}, 2),
        ({"weights": ("ab",)}, 3),
        ({"card": "L4"}, 3),
    ]:
        assert worker.choose(**options) == "fused"
        assert compare.call_count == count
    for count, library in enumerate(["torch", "transformers", "diffusers", "vg_assets"], 4):
        assert choice.library_versions()[library]
        monkeypatch.setitem(choice.library_versions(), library, "99")
        worker.choose()
        assert compare.call_count == count


def test_a_path_that_failed_on_one_card_stays_open_to_the_others(worker, compare):
    PathMemory.of(worker.feature(), "T4").bar("fused", "it overflows")
    assert [worker.choose(card) for card in ("T4", "H100")] == ["fp16", "fused"]
    PathMemory.of(worker.feature(), "T4").bar("fp16", "it overflows")
    assert [worker.choose(card) for card in ("T4", "H100")] == ["float32", "fused"]


@pytest.mark.parametrize("options", [{"paths": ("float32",)}, {"precision": "float32"}])
def test_float32_needs_no_trial(worker, compare, options):
    assert worker.choose(**options) == "float32"
    assert not compare.called


def test_a_kernel_that_raises_in_a_build_loses_its_worker_and_the_next_one_steps_down(
    worker, compare, monkeypatch
):
    pytest.importorskip("triton")
    plant(monkeypatch, Text={"fused": "no compile if a cat"})
    config, feature = WorkerConfig(worker.output, "cpu", 1, 1, None, 1, PATHS), worker.feature()
    runner = Runner(config, Device(config))
    (producer,) = runner.choose((feature,), [["a cat"]])
    with pytest.raises(WorkerLost, match="the fused path of text raised PTXASError"):
        runner.encode(feature, ["a cat"], producer)
    assert runner.choose((feature,), [["a dog"]], losses=1)[0].path == "fused"
    assert runner.choose((feature,), [["a cat"]], losses=1)[0].path == "fp16"
    assert worker.choose() == "fp16"


def test_an_excerpt_of_a_clip_with_a_caption_keeps_the_caption():
    part = part_of(CaptionedClip("a dog", np.arange(5)), Excerpt(slice(1, 3), slice(0, 1)))
    assert (part.caption, part.array.tolist()) == ("a dog", [1, 2])


def test_a_lower_path_must_be_clearly_faster():
    assert fastest({"fp16": Trial(0, 1.0), "float32": Trial(0, 0.99)}, PATHS) == "fp16"
    assert fastest({"fp16": Trial(0, 1.0), "float32": Trial(0, 0.9)}, PATHS) == "float32"
    assert fastest({"fp16": Trial(0, 1.0), "float32": Trial(0, 0.9)}, ["fp16"]) == "fp16"
