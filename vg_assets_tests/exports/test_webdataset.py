import json
from pathlib import Path

import numpy as np
import pytest

from vg_assets import VideoGenDataset
from vg_assets.errors import VgAssetsError
from vg_assets.exports import webdataset
from vg_assets.sources import remote
from vg_assets_tests.exports.sets import CAPTIONS, export, reference, samples, video_project
from vg_assets_tests.stand_ins import write_pipeline


def shards(done):
    return json.loads(Path(done.location, "shards.json").read_text())["shards"]


def keys(bucket):
    return {each["Key"] for each in bucket.client.list_objects_v2(Bucket=bucket.url[5:]).get("Contents", ())}


def test_video_samples_are_ready_for_training(wan):
    found = samples(done := export(wan, "webdataset"))
    stored, scale = wan.tensors(), np.reshape(wan.version().manifest.reader["scale"], (-1, 1, 1, 1))
    for clip, expected in reference("musubi").items():
        sample = found[clip]
        bucket = sample["json"]["bucket"]
        assert (sample["txt"], Path(sample["__url__"]).parent.name) == (CAPTIONS[clip], bucket)
        latent, condition, text = (expected[name] for name in sorted(expected))
        for name, theirs in {"latent": latent, "image_latent": condition, "text_features": text}.items():
            np.testing.assert_allclose(sample[f"{name}.npy"], theirs, rtol=0, atol=2e-5, strict=True)
        np.testing.assert_allclose(sample["latent_std.npy"], stored[f"{bucket}/std"][0] * scale, rtol=1e-6)
    empty = np.load(Path(done.location, "empty_prompt.npz"))["text_features"]
    np.testing.assert_array_equal(
        empty, VideoGenDataset(wan.current(), p_zero=1)[0]["text_features"][:1], strict=True
    )


def test_sound_samples_are_the_stored_rows(project):
    project.add_clips(3)
    project.build()
    found = samples(done := export(project, "webdataset"))
    for name, tensor in project.tensors().items():
        np.testing.assert_array_equal([found[f"c{row}"][f"{name}.npy"] for row in range(3)], tensor)
    assert (
        Path(done.location, "empty_string.pth").read_bytes()
        == (project.current() / "empty_string.pth").read_bytes()
    )


def test_only_shards_with_changes_are_written(project, monkeypatch):
    monkeypatch.setattr(webdataset, "SHARD_ROWS", 3)
    monkeypatch.setattr(webdataset, "MOST_SMALL_SHARDS", 1)
    rows = project.add_clips(9)
    sizes = []
    for count in (6, 7, 8, 9):
        project.write_captions(rows[:count])
        project.build()
        done = export(project, "webdataset")
        sizes.append((sorted(shard["rows"] for shard in shards(done)), done.written))
    assert sizes == [([3, 3], 4), ([1, 3, 3], 2), ([1, 1, 3, 3], 2), ([3, 3, 3], 2)]
    project.write_captions([("c0", "edited"), *rows[1:]])
    project.build()
    done = export(project, "webdataset")
    assert done.written == 2
    assert samples(done)["c0"]["txt"] == "edited"


def test_a_bucket_gets_a_whole_export_or_keeps_the_last(project, bucket, monkeypatch):
    monkeypatch.setattr(webdataset, "SHARD_ROWS", 2)
    rows, url = project.add_clips(4), f"{bucket.url}/sets/one"
    project.build()
    first = export(project, "webdataset", url)
    assert samples(first).keys() == {"c0", "c1", "c2", "c3"}
    assert export(project, "webdataset", url).written == 0

    project.write_captions([("c0", "edited"), *rows[1:]])
    project.build()
    send = remote.upload

    def fail_at_the_list(file, address):
        if address.endswith("shards.json"):
            raise OSError(5, "The link broke")
        send(file, address)

    monkeypatch.setattr(remote, "upload", fail_at_the_list)
    with pytest.raises(VgAssetsError, match=f"Cannot export to {url}: The link broke"):
        export(project, "webdataset", url)
    assert samples(first)["c0"]["txt"] == "caption 0"

    monkeypatch.setattr(remote, "upload", send)
    second = export(project, "webdataset", url)
    assert (second.written, samples(second)["c0"]["txt"]) == (1, "edited")
    assert sum(key.endswith(".tar") for key in keys(bucket)) == 2


def test_other_objects_are_left_alone(project, bucket):
    project.add_clips(1)
    project.build()
    bucket.client.put_object(Bucket=bucket.url[5:], Key="media/a.mp4", Body=b"mine")
    with pytest.raises(VgAssetsError, match="is not empty, and is not an export"):
        export(project, "webdataset", f"{bucket.url}/media")
    with pytest.raises(VgAssetsError, match="Cannot export to"):
        export(project, "webdataset", f"{bucket.url}-missing/set")
    with pytest.raises(VgAssetsError, match="credentials in the environment") as refusal:
        export(project, "webdataset", bucket.url.replace("//", "//me:secret@"))
    assert "secret" not in str(refusal.value)
    assert keys(bucket) == {"media/a.mp4"}


def test_latent_frames_come_in_pairs_for_cogvideox_1_5(tmp_path):
    config = write_pipeline(tmp_path / "models", "cogvideox") / "vae/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"invert_scale_latents": True}))
    project = video_project(
        tmp_path / "project", "cogvideox", {"pipeline": str(tmp_path / "models")}, task="i2v"
    )
    project.build()
    sample, item = samples(export(project, "webdataset"))["wide"], VideoGenDataset(project.current())[0]
    latent, stored = sample["latent.npy"], project.tensors()["9x32x64/mean"][0]
    assert latent.shape == sample["latent_std.npy"].shape == item["video_latent"].shape
    scale = project.version().manifest.reader["scale"][0]
    np.testing.assert_allclose(latent, stored[:, [0, 0, 1, 2]] * scale, rtol=1e-6)
    np.testing.assert_array_equal(sample["image_latent.npy"] == 0, item["image_latent"] == 0)
