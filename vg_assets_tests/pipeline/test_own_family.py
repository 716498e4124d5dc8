"""A family from outside the package gets every stage, the checks, the previews and the reader."""

import pytest
import torch

from vg_assets import VideoGenDataset
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.verify import verify
from vg_assets_tests.defs.runs import materialize, materialized
from vg_assets_tests.project import Project
from vg_assets_tests.toy_family import number_of


@pytest.fixture
def toy(tmp_path):
    return Project(tmp_path, recipe="vg_assets_tests.toy_family:Toy", encoders={})


def test_two_text_encoders_and_another_frame_rule(toy):
    toy.dataset["keep_video"] = True
    toy.add_clips(2)
    result = materialize(toy)
    assert result.success
    assert {"text_latents", "pooled", "video_latents", "previews"} <= materialized(result).keys()

    item = VideoGenDataset(toy.current(), video=True)[1]
    assert item["text_features"].tolist() == [number_of("caption 1")] * 4
    assert item["pooled"].tolist() == [number_of("caption 1")] * 2
    assert item["meta"] == {"id": "c1"}
    pixels = (item["video"][:, ::8, ::4, ::4] + 1) * 127.5
    torch.testing.assert_close(item["video_latent"], pixels, atol=0.01, rtol=0)
    assert item["video_latent"].shape == (3, 2, 4, 6)
    assert VideoGenDataset(toy.current(), p_zero=1)[0]["pooled"].tolist() == [number_of("")] * 2

    toy.dataset["frames"] = 13
    with pytest.raises(VgAssetsError, match=r"8k \+ 1 frames, such as 9 or 17"):
        toy.plan()


def test_an_encoder_that_sees_the_caption_and_a_frame(toy):
    toy.dataset["sees_frame"] = True
    rows = toy.write_captions([*toy.add_clips(2), ("c0", "caption 1")])
    assert toy.build() == {"text_latents": 3, "pooled": 3, "video_latents": 2, "seen": 3}
    toy.write_captions([*rows[:2], ("c0", "edited")])
    assert toy.build() == {"text_latents": 1, "pooled": 1, "seen": 1}

    first, second, third = (VideoGenDataset(toy.current())[line]["seen_text"].tolist() for line in range(3))
    assert [first[0], second[0], third[0]] == [
        number_of(each) for each in ("caption 0", "caption 1", "edited")
    ]
    assert first[1] == third[1] != second[1]
    build = toy.plan()
    verdict = verify(toy.version(), build.tables, build.features)
    assert (verdict.faults, verdict.outdated, verdict.audit["seen"].rows) == ([], [], 3)
