import errno
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from vg_assets.doctor import file_system
from vg_assets.doctor.datasets import hours
from vg_assets.doctor.encoders import EncoderReport
from vg_assets.doctor.file_system import examine_file_system
from vg_assets.doctor.samples import sample_input
from vg_assets.encoders.pixels import Pixels
from vg_assets.extract.choice import PathMemory
from vg_assets.media.requests import FramesByStride, FramesByTime, Resize
from vg_assets.recipes import RECIPES
from vg_assets.recipes.opensora.stand_ins import write_clip_text
from vg_assets_tests.extract.kernels import plant
from vg_assets_tests.project import TOYS

WITHOUT_DAGSTER = "import sys; sys.modules['dagster'] = None; from vg_assets.cli import main; main()"


def test_each_asset_has_its_figures_without_dagster_or_readable_media(project):
    project.add_clips(3)
    for clip in project.media.iterdir():
        clip.write_bytes(b"not a video")
    command = [sys.executable, "-c", WITHOUT_DAGSTER, "doctor", "--json"]
    (report,) = json.loads(subprocess.check_output(command, cwd=project.save().parent))

    assert [each["asset"] for each in report["assets"]] == list(TOYS)
    for each in report["assets"]:
        assert (each["path"], each["error"]) == ("float32", 0)
        assert each["seconds"] > 0 and each["speedup"] > 0 and each["peak_bytes"] > 1e7
    assert report["rows"] == 3
    assert report["hours"] == pytest.approx(3 * sum(each["seconds"] for each in report["assets"]) / 3600)
    assert report["file_system"]["faults"] == []


def test_it_names_a_failed_path_and_tries_it_anew_for_the_next_build(project, cli, monkeypatch):
    project.add_clips(1)
    project.compute["paths"] = ["fused"]
    project.dataset["encoders"]["text_latents"] = {"encoder": "vg_assets_tests.extract.kernels:Text"}
    plant(monkeypatch, Text={"fused": "crash"})
    ran = cli(project, "doctor")
    assert ran.code == 0
    assert "the fused path crashes its process (killed by SIGSEGV)" in ran.out

    plant(monkeypatch)
    assert "text_latents   fused" in cli(project, "doctor", "vgg").out
    build = project.plan()
    assert not PathMemory.of(build.features.get("text_latents"), "CPU").trials()["fused"].fault


def test_a_broken_encoder_or_caption_file_does_not_hide_the_rest(project, cli):
    project.add_clips(1)
    (project.folder / "train.tsv").unlink()
    project.dataset["encoders"]["clip_features"]["weights"] = "./absent.txt"
    ran = cli(project, "doctor")
    assert ran.code == 1
    assert "clip_features  cannot run: The checkpoint" in ran.out and "sync_features  float32" in ran.out
    assert "The rows could not be counted" in ran.out and "will take" not in ran.out


def test_without_a_config_it_tries_a_recipe(tmp_path, cli, monkeypatch):
    (folder := tmp_path / "empty").mkdir()
    assert "name it: mmaudio-16k" in cli(folder, "doctor").err
    monkeypatch.setitem(
        RECIPES["opensora-text"].default_models, "text", str(write_clip_text(tmp_path / "clip"))
    )
    ran = cli(folder, "doctor", "opensora-text")
    assert ran.code == 0 and "100,000 rows will take" in ran.out
    assert not list(folder.iterdir())


def test_unlike_cards_share_the_rows_by_their_speed():
    assets = [EncoderReport("video", "fast", seconds=1), EncoderReport("video", "slow", seconds=4)]
    assert hours(assets, {"video": 3600 * 9}, {"fast": 2, "slow": 1}) == pytest.approx(4)
    assert hours(assets, {"video": 0}, {"fast": 2, "slow": 1}) == 0


@pytest.mark.parametrize("kind", [FramesByTime, FramesByStride])
def test_sample_frames_fill_the_request_and_differ(kind):
    resize = Resize(6, 10, "cover")
    frames = FramesByTime(9, 8, resize) if kind is FramesByTime else FramesByStride(49, resize, 3, 2, keep=9)
    one, other = (sample_input(Pixels(name="v", frames=frames, frame_count=9), seed) for seed in (0, 1))
    assert (one.shape, one.dtype) == ((9, 6, 10, 3), np.uint8)
    assert one.std() > 5 and (one != other).mean() > 0.9


@pytest.mark.parametrize(
    ("function", "kind", "text"),
    [
        ("fcntl.flock", "faults", "File locks do not work"),
        ("os.symlink", "faults", "Symbolic links do not work"),
        ("os.rename", "faults", "A folder cannot be renamed"),
        ("os.fsync", "faults", "Cannot write to it"),
        ("os.link", "warnings", "Hard links do not work"),
    ],
)
def test_what_a_file_system_lacks_is_named(tmp_path, monkeypatch, function, kind, text):
    def refuse(*_, **__):
        raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))

    monkeypatch.setattr(function, refuse)
    (found,) = getattr(examine_file_system(tmp_path), kind)
    assert found.startswith(text)
    assert not list(tmp_path.iterdir())


def test_locks_that_do_nothing_or_stay_on_one_machine_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(file_system, "MOUNTS", mounts := tmp_path / "mounts")
    mounts.write_text(
        f"a / ext4 rw 0 0\nb {tmp_path}/my\\040disk nfs4 rw,nolock 0 0\nc {tmp_path}/my xfs rw 0 0\n"
    )
    monkeypatch.setattr("fcntl.flock", lambda *_: None)
    report = examine_file_system(tmp_path / "my disk/features")
    assert report.kind == "nfs4" and "mounted with `nolock`" in report.warnings[-1]
    assert report.faults == ["File locks do not work, so builds and gc cannot keep apart."]
