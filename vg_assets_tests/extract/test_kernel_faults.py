"""Whole builds in which a kernel fails. Each must publish the right set. A CPU stands in for the card."""

import numpy as np
import pytest

from vg_assets_tests.extract.kernels import plant
from vg_assets_tests.project import TOYS, Project, assert_same_set


def paths_of(project):
    return {entry.asset: entry.paths for entry in project.version().manifest.features}


def with_kernels(project, *assets):
    project.compute["paths"] = ["fused", "fp16", "float32"]
    for asset in assets:
        project.dataset["encoders"][asset] = {"encoder": f"vg_assets_tests.extract.kernels:{TOYS[asset]}"}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    (project := Project(tmp_path_factory.mktemp("clean"))).add_clips(3)
    project.build()
    return project


def test_each_kind_of_kernel_fault_costs_one_step_down(project, clean, monkeypatch, caplog):
    pytest.importorskip("triton")
    with_kernels(project, *TOYS)
    faults = {"Text": "no compile", "Audio": "crash", "Clip": "wrong", "Sync": "slow"}
    plant(monkeypatch, **{name: {"fused": fault} for name, fault in faults.items()})
    project.add_clips(3)
    project.build()

    assert_same_set(project, clean)
    assert paths_of(project) == {asset: {"fp16 on CPU": 3} for asset in TOYS}
    assert "text_latents: the fused path fails (PTXASError" in caplog.text
    assert "audio_latents: the fused path crashes its process (killed by SIGSEGV)" in caplog.text
    assert "clip_features: the fused path is 5.0e-02 from float32" in caplog.text


def test_a_kernel_that_passes_its_trial_and_crashes_later_costs_one_step_down(project, clean, monkeypatch):
    with_kernels(project, "text_latents")
    project.compute["batch_size"] = 1
    plant(monkeypatch, Text={"fused": "crash if caption 2"})
    project.add_clips(3)
    project.build()

    assert_same_set(project, clean)
    assert paths_of(project)["text_latents"].keys() <= {"fused on CPU", "fp16 on CPU"}
    assert "fp16 on CPU" in paths_of(project)["text_latents"]
    assert project.build() == {}


def test_the_audit_steps_down_only_the_path_that_rounds_badly(project, clean, monkeypatch):
    with_kernels(project, "text_latents")
    project.compute |= {"batch_size": 1, "paths": ["fp16"]}
    project.add_clips(1)
    project.encode()
    project.compute["paths"] = ["fused", "fp16"]
    plant(monkeypatch, Text={"fused": "wrong if caption 2"})
    project.add_clips(3)
    assert project.build()["text_latents"] == 2 + 2  # the first caption's row stays

    assert_same_set(project, clean)
    assert paths_of(project)["text_latents"] == {"fp16 on CPU": 3}
    assert "(fused on CPU) is 5.0e-02 from float32 at c2" in project.version().manifest.notes[0]


def test_mmaudio_builds_through_the_real_kernels_in_tritons_interpreter(tmp_path, tiny_models, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    fused, exact = (Project(tmp_path / name, encoders={}, models=tiny_models, duration=0.7) for name in "ab")
    fused.compute |= {"paths": ["fused"], "batch_size": 1}
    for project in (fused, exact):
        project.add_clips(1)
        project.build()

    paths = {asset: list(counts) for asset, counts in paths_of(fused).items()}
    assert paths == {asset: ["float32 on CPU" if "audio" in asset else "fused on CPU"] for asset in TOYS}
    for name in ("text_features", "clip_features", "sync_features"):
        found, truth = fused.tensors()[name], exact.tensors()[name]
        assert 1e-5 < np.linalg.norm(found - truth) / np.linalg.norm(truth) < 2e-3
