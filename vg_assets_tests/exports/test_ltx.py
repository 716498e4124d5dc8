"""Exports of an `ltx-2` set, against what Lightricks' own scripts wrote from the same weights and files."""

from pathlib import Path

import av
import numpy as np
import pytest
import torch

from vg_assets import VideoGenDataset
from vg_assets_tests.exports.models import write_ltx
from vg_assets_tests.exports.sets import assert_rounded, export, reference, samples, sound_of, video_project


@pytest.fixture(scope="module")
def ltx(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ltx")
    project = video_project(folder / "project", "ltx-2", {"pipeline": str(write_ltx(folder / "models"))})
    project.build()
    return project


def assert_same(done, expected_in, folders="*"):
    for clip, expected in reference(expected_in).items():
        files = list(Path(done.location).glob(f"{folders}/{clip}-*.pt"))
        assert len({file.name for file in files}) == 1
        ours = {
            f"{file.parent.name}/{name}": value for file in files for name, value in torch.load(file).items()
        }
        assert ours.keys() == expected.keys()
        for name, value in ours.items():
            if name == "latents/latents" or name.endswith("embeds"):
                assert_rounded(value, expected[name])
            else:
                np.testing.assert_allclose(np.asarray(value), expected[name], rtol=0, atol=1e-4, strict=True)


def test_the_trainer_gets_its_own_tensors(ltx):
    assert_same(done := export(ltx, "ltx"), "ltx-2.3")
    assert f'preprocessed_data_root: "{done.location}"' in done.instructions
    assert "2 of the clips have no sound" in done.instructions


def test_the_first_version_with_short_text_and_no_sound(tmp_path):
    models = {"pipeline": str(write_ltx(tmp_path / "models", first_version=True))}
    project = video_project(tmp_path / "project", "ltx-2", models, text_length=128, audio=False)
    project.build()
    assert_same(done := export(project, "ltx"), "ltx-2.0", "conditions")
    assert not Path(done.location, "audio_latents").exists()
    assert "There are no audio latents" in done.instructions


def test_shards_have_what_our_reader_gives(ltx):
    found, dataset = samples(export(ltx, "webdataset")), VideoGenDataset(ltx.current())
    for item in (dataset[row] for row in range(len(dataset))):
        sample, mask = found[item["meta"]["id"]], item["text_mask"].bool()
        np.testing.assert_array_equal(sample["latent.npy"], item["video_latent"])
        np.testing.assert_array_equal(sample["audio_latent.npy"], item["audio_latent"])
        np.testing.assert_array_equal(sample["text_features.npy"], item["text_features"][mask])
        assert sample["has_audio.npy"] == (item["meta"]["id"] == "wide")


def test_clips_keep_their_sound_in_step(ltx):
    folder = Path(export(ltx, "clips").location)
    with av.open(str(*folder.glob("tall-*.mp4"))) as silent:
        assert not silent.streams.audio
    with av.open(str(*folder.glob("wide-*.mp4"))) as container:
        heard = np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], axis=1)
    source = sound_of()[: 48_000 * 9 // 16].T
    assert 0 <= heard.shape[1] - source.shape[1] < 1024  # AAC fills its last block
    for side, other in zip(heard, source, strict=True):
        assert np.corrcoef(side[: len(other)], other)[0, 1] > 0.95
