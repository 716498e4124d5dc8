"""Our files against those that each trainer's own caching code wrote from the same weights and frames."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from vg_assets.errors import VgAssetsError
from vg_assets.recipes.wan.stand_ins import write_image_encoder
from vg_assets_tests.exports.sets import SHAPES, assert_rounded, export, reference, video_project
from vg_assets_tests.stand_ins import write_pipeline


@pytest.mark.parametrize("task", ["t2v", "i2v"])
def test_musubi_gets_its_own_tensors(wan, task):
    wan.dataset["task"] = task
    wan.build()
    done = export(wan, "musubi")
    (config,) = tomllib.loads(Path(done.location, "dataset.toml").read_text())["datasets"]
    cache = Path(config["cache_directory"])
    assert len(list(cache.iterdir())) == 2 * len(SHAPES)
    for clip, expected in reference("musubi").items():
        frames, height, width = SHAPES[clip]
        (latents,) = cache.glob(f"{clip}-*_00000-{frames:03}_{width:04}x{height:04}_wan.safetensors")
        text = latents.with_name(f"{latents.name.split('_')[0]}_wan_te.safetensors")
        ours = load_file(latents) | load_file(text)
        assert ours.keys() == {name for name in expected if task == "i2v" or "image" not in name}
        for name, tensor in ours.items():
            np.testing.assert_allclose(tensor, expected[name], rtol=0, atol=2e-5, err_msg=name, strict=True)
    assert config["enable_bucket"] is config["bucket_no_upscale"] is True
    assert (np.prod(config["resolution"]), config["target_frames"]) == (32 * 64, [1, 9])
    assert f"--dataset_config {done.location}/dataset.toml" in done.instructions
    assert f"--task {task}-" in done.instructions


def test_musubi_refuses_a_path_that_it_would_read_as_a_pattern(wan, tmp_path):
    with pytest.raises(VgAssetsError, match="finds no files in a path with"):
        export(wan, "musubi", tmp_path / "take [2]")


def test_the_toml_keeps_any_path(wan, tmp_path):
    folder = tmp_path / 'a "b" \\ 猫 #1'
    export(wan, "musubi", folder)
    assert (
        tomllib.loads((folder / "dataset.toml").read_text())["datasets"][0]["cache_directory"]
        == f"{folder}/cache"
    )


def assert_diffsynth(done, expected_in):
    assert len(list(Path(done.location).glob("*.pth"))) == len(SHAPES)
    for clip, expected in reference(expected_in).items():
        if clip == "still":  # with it, the trainer's loss is NaN
            expected.pop("first_frame_latents", None)
        shared, positive, _ = torch.load(*Path(done.location).glob(f"{clip}-*.pth"))
        ours = {name: value for name, value in (shared | positive).items() if torch.is_tensor(value)}
        assert ours.keys() == expected.keys()
        for name, tensor in ours.items():
            assert_rounded(tensor, expected[name])
        assert (shared["num_frames"], shared["height"], shared["width"]) == SHAPES[clip]
        assert shared.get("fuse_vae_embedding_in_latents", False) == ("first_frame_latents" in expected)


@pytest.mark.parametrize("text_length", [512, 64])
def test_diffsynth_gets_its_own_tensors(wan, text_length):
    wan.dataset["text_length"] = text_length
    wan.build()
    done = export(wan, "diffsynth")
    assert_diffsynth(done, "diffsynth")
    assert f"--task sft:train --dataset_base_path {done.location}\n" in done.instructions


@pytest.mark.parametrize(
    ("name", "boundaries"),
    [("diffsynth", (0, 1)), ("diffsynth-high-noise", (0, 0.358)), ("diffsynth-low-noise", (0.358, 1))],
)
def test_each_expert_gets_its_timesteps(wan, name, boundaries):
    shared, *_ = torch.load(next(Path(export(wan, name).location).glob("*.pth")))
    assert (shared["min_timestep_boundary"], shared["max_timestep_boundary"]) == boundaries


def test_text_that_is_too_long_for_the_trainer_is_refused(wan):
    wan.dataset["text_length"] = 513
    wan.build()
    for name in ("musubi", "diffsynth"):
        with pytest.raises(VgAssetsError, match=r"text_length: 513, and .* at most 512"):
            export(wan, name)


def test_diffsynth_gets_its_own_tensors_for_the_5b(tmp_path):
    models = {"pipeline": str(write_pipeline(tmp_path / "models", "wan_5b"))}
    project = video_project(tmp_path / "project", "wan-5b", models, task="i2v")
    project.build()
    assert_diffsynth(export(project, "diffsynth"), "diffsynth-5b")
    with pytest.raises(VgAssetsError, match="musubi does not suit the recipe wan-5b"):
        export(project, "musubi")

    project.dataset["task"] = "t2v"  # the stored rows stay the same
    project.build()
    shared, *_ = torch.load(*Path(export(project, "diffsynth").location).glob("wide-*.pth"))
    assert "first_frame_latents" not in shared


def test_both_trainers_get_their_own_clip_states(wan, tmp_path):
    wan.dataset["models"] = wan.dataset["models"] | {
        "image_encoder": str(write_image_encoder(tmp_path / "clip"))
    }
    wan.build()
    expected, done = reference("clip")["wide"], export(wan, "musubi")
    ours = load_file(*Path(done.location).glob("cache/wide-*_wan.safetensors"))["clip_float32"]
    np.testing.assert_allclose(ours, expected["clip"], rtol=2**-11, atol=2e-5)  # theirs is float16
    assert "--task i2v-14B " in done.instructions
    shared, *_ = torch.load(*Path(export(wan, "diffsynth").location).glob("wide-*.pth"))
    assert_rounded(shared["clip_feature"], expected["clip_feature"])
