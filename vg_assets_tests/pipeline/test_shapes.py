import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vg_assets.config import parse_config
from vg_assets.errors import Rejection, VgAssetsError
from vg_assets.media.requests import Probe
from vg_assets.media.write import write_video
from vg_assets.recipes import RECIPES
from vg_assets_tests.project import ROOT, Project
from vg_assets_tests.toy_family import Toy

ANY_ASPECT = [name for name, recipe in RECIPES.items() if getattr(recipe, "takes_any_aspect", False)]


class AnyAspectToy(Toy):
    takes_any_aspect = True


def dataset(recipe, **more):
    document = {"datasets": {"a": {"recipe": recipe, "media": ".", "captions": "a.csv", **more}}}
    return parse_config(document, ROOT / "x.yaml").datasets["a"]


def clip(width, height, seconds=10):
    return Probe(width, height, 25 * seconds, 25, seconds)


@pytest.mark.parametrize("recipe", [*ANY_ASPECT, "cogvideox"])
@pytest.mark.parametrize("size", [(1920, 1080), (320, 240), (720, 480), (1998, 1080), (2048, 1024), (96, 64)])
def test_landscape_clips_keep_the_usual_shape(recipe, size):
    config = dataset(recipe)
    assert config.bucket(clip(*size)) == f"{config.frames}x{config.height}x{config.width}"


@pytest.mark.parametrize(
    ("more", "probe", "bucket"),
    [
        ({}, clip(1080, 1920), "81x832x480"),
        ({}, clip(512, 512), "81x624x624"),
        ({}, clip(1920, 804), "81x480x832"),
        ({}, Probe(3024, 4032, 1, is_still=True), "1x720x544"),
        ({"frames": 33}, clip(1080, 1920), "33x832x480"),
        ({"buckets": [{"frames": 81}, {"frames": 33}]}, clip(1080, 1920, 3), "33x832x480"),
        ({"buckets": [{"frames": 33}], "height": 64, "width": 96}, clip(1080, 1920), "33x64x96"),
        ({"buckets": [{"frames": 33, "height": 480, "width": 832}]}, clip(1080, 1920), "33x480x832"),
        ({"height": 480}, clip(1080, 1920), "81x480x832"),
    ],
)
def test_wan_chooses_a_size_unless_one_is_named(more, probe, bucket):
    assert dataset("wan", **more).bucket(probe) == bucket


@pytest.mark.parametrize("recipe", ANY_ASPECT)
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(width=st.integers(500, 2000), height=st.integers(500, 2000))
def test_a_chosen_size_suits_the_model_and_the_clip(recipe, width, height):
    config = dataset(recipe)
    _, tall, wide = config.size_of(config.bucket(clip(width, height)))
    assert tall % config.size_multiple == wide % config.size_multiple == 0
    assert 0.88 < tall * wide / (config.height * config.width) <= 1
    assert 0.68 < wide * height / (tall * width) < 1 / 0.68


def test_no_size_for_a_strip_and_none_with_one_side():
    with pytest.raises(Rejection, match="wrong_shape"):
        dataset("wan").bucket(clip(4000, 400))
    with pytest.raises(VgAssetsError, match="both `height` and `width`"):
        dataset("wan", buckets=[{"frames": 5, "height": 64}])


def tall_and_wide(folder, recipe):
    project = Project(folder, recipe=recipe, encoders={}, keep_video=True)
    frames = np.full((12, 160, 90, 3), 128, np.uint8)
    frames[:, :40] = 255, 0, 0
    write_video(project.media / "tall.mp4", frames, 12)
    project.write_clip("wide", 0)
    project.write_captions([("tall", "a red top"), ("wide", "stripes")])
    return project


def test_a_portrait_clip_keeps_its_top_and_the_others_their_rows(tmp_path):
    project = tall_and_wide(tmp_path, f"{__name__}:AnyAspectToy")
    project.dataset |= {"height": 16, "width": 24}
    project.build()
    del project.dataset["height"], project.dataset["width"]
    assert project.build() == {"video_latents": 1, "video_frames": 1}
    (frames,) = [
        rows for name, rows in project.tensors().items() if name.startswith("9x24x") and "video" in name
    ]
    np.testing.assert_allclose(frames[0, 0, 1, 6], (255, 0, 0), atol=12)


def test_one_shape_rejects_a_portrait_clip_until_it_is_named(tmp_path, cli):
    project = tall_and_wide(tmp_path, "vg_assets_tests.toy_family:Toy")
    project.build()
    assert project.rejected() == {"tall": "wrong_shape"}
    assert "lose 62% of it; to crop it anyway, set `height: 16` and `width: 24`" in cli(project, "status").out
    project.dataset |= {"height": 16, "width": 24}
    assert json.loads(cli(project, "status", "--json").out)[0]["rejected"] == []
    assert project.build() == {"text_latents": 1, "pooled": 1, "video_latents": 1, "video_frames": 1}
