"""Mistakes under `encoders:` are named before any clip is encoded."""

import pytest

from vg_assets.errors import VgAssetsError
from vg_assets_tests.defs.runs import failed_checks, materialize, materialized
from vg_assets_tests.project import toy


@pytest.mark.parametrize(
    ("asset", "encoder", "message"),
    [
        ("more_text", "text_latents", "more_text asks for no frames or sound. Only text_latents gets"),
        ("text_latents", "clip_features", "text_latents gets the captions, but Clip asks for"),
    ],
)
def test_only_text_latents_takes_captions(project, asset, encoder, message):
    project.add_clips(1)
    project.dataset["encoders"][asset] = toy(encoder)
    with pytest.raises(VgAssetsError, match=message):
        project.build()


def test_two_tensors_of_one_name_stop_the_run_before_the_clips_are_encoded(project):
    project.add_clips(1)
    project.dataset["encoders"]["louder"] = toy("audio_latents", gain=2.0)
    result = materialize(project)
    assert (
        "louder gives a tensor named 'mean', which is taken" in failed_checks(result)["clip_index.data_dim"]
    )
    assert "louder" not in materialized(result)
    with pytest.raises(VgAssetsError, match="which is taken"):
        project.build()


def test_an_encoder_named_like_a_model_leaves_that_model_its_weights(project):
    project.dataset["models"] = {"clip": "/published"}
    project.dataset["encoders"] = {"clip": toy("clip_features", weights="/own")}
    project.add_clips(1)
    dataset = project.plan().split.dataset
    sources = {asset: dataset.model_sources()[step.model] for asset, step in dataset.steps().items()}
    assert (sources["clip_features"], sources["clip"]) == ("/published", "/own")
