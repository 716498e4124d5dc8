"""The engine on a real GPU: pinned uploads, the fast path under the audit, and real memory running out."""

import numpy as np
import pytest
import torch

from vg_assets.recipes.mmaudio.stand_ins import write_models
from vg_assets_tests.project import Project

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    paths = write_models(tmp_path_factory.mktemp("models"), tiny=False)
    models = {
        "clip": str(paths["clip"]),
        "sync": str(paths["sync"]),
        "audio_vae": str(paths["audio_vae_16k"]),
    }

    def run(**compute):
        project = Project(tmp_path_factory.mktemp("project"), encoders={}, models=models, duration=1)
        project.compute = {"decode_workers": 2, **compute}
        project.add_clips(41)
        project.build()
        assert project.version().manifest.notes == []
        return project.tensors()

    run.truth = run(devices=["cuda:0"], precision="float32")
    return run


def assert_near(rows, truth):
    for name, value in truth.items():
        difference, value = (each.reshape(len(value), -1) for each in (rows[name] - value, value))
        assert (np.linalg.norm(difference, axis=1) / np.linalg.norm(value, axis=1)).max() < 5e-3, name


@pytest.mark.parametrize(("path", "workers"), [("fused", 1), ("fused", 2), ("fp16", 1)])
def test_every_row_of_a_fast_path_is_near_float32(build, caplog, path, workers):
    assert_near(build(devices=["cuda:0"], paths=[path], workers=workers), build.truth)
    assert "it is not used" not in caplog.text


def test_a_batch_too_large_for_the_gpu_is_halved(build, caplog, monkeypatch):
    share = 0.3e9 / torch.cuda.get_device_properties(0).total_memory
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", f"per_process_memory_fraction:{share:.5f}")
    rows = build(devices=["cuda:0"], batch_size=16)
    assert "ran out of GPU memory" in caplog.text
    assert_near(rows, build.truth)
