"""Faults that users of such pipelines report: bad clips, bad decoders, small GPUs, full disks, damaged files."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from vg_assets import ExtractedVGG
from vg_assets.encoders.spec import TensorSpec
from vg_assets.errors import VgAssetsError
from vg_assets.media.requests import Sound
from vg_assets.media.write import write_video
from vg_assets.store import assembly, blocks, locations
from vg_assets_tests import toys
from vg_assets_tests.project import MEDIA_ASSETS, Project, flip_bit, toy


def test_a_corrupt_clip_shifts_no_row(tmp_path, tiny_models):
    settings = {"encoders": {}, "models": tiny_models, "duration": 1}
    project = Project(tmp_path / "all", **settings)
    project.compute |= {"batch_size": 2, "decode_workers": 2}
    rows = project.add_clips(7)
    # Its packets are whole, so the index passes it, and it drops out of a batch.
    data = bytearray((project.media / "c2.mp4").read_bytes())
    start = data.index(b"mdat") + 4
    end = start + int.from_bytes(data[start - 8 : start - 4]) - 8
    data[(start + end) // 2 : end] = b"\xff" * (end - (start + end) // 2)
    (project.media / "c2.mp4").write_bytes(data)
    project.build()

    assert list(project.rejected()) == ["c2"]
    assert list(map(tuple, project.table().to_numpy())) == rows[:2] + rows[3:]
    for line, number in enumerate([0, 1, 3, 4, 5, 6]):
        alone = Project(tmp_path / str(number), **settings)
        alone.add_clips(1, first=number)
        alone.build()
        for name, value in alone.tensors().items():
            np.testing.assert_allclose(project.tensors()[name][line], value[0], atol=1e-4, err_msg=name)


def test_every_input_row_is_kept_or_rejected_with_its_reason(project):
    project.dataset["max_rejected"] = 0.9
    project.write_clip("exact", 0, seconds=1.0)
    project.write_clip("short", 1, seconds=0.88)
    project.write_clip("mute", 2, sound=False)
    write_video(
        project.media / "silent.mp4", np.zeros((30, 32, 48, 3), np.uint8), 25, np.zeros(50_000, np.float32)
    )
    (project.media / "html.mp4").write_text("<html>")
    names = ["exact", "short", "mute", "silent", "html", "absent", "exact"]
    project.write_captions([*((name, "a caption") for name in names), ("short", "")])
    project.build()

    assert project.table()["id"].tolist() == ["exact"]
    rejected = project.table("rejected.tsv")
    reasons = [
        "too_short",
        "no_audio",
        "silent_audio",
        "unreadable",
        "missing_file",
        "duplicate_row",
        "no_caption",
    ]
    assert rejected["reason"].tolist() == reasons
    assert "0.88 s" in rejected["detail"][0]
    assert project.build() == {}


def test_awkward_text_stays_one_exact_row(project):
    rows = [
        ("00008004", "NA"),
        ("1e5", 'tab\there, "quoted"'),
        ("-x", "two\nlines"),
        ("null", "lone\rreturn"),
    ]
    for seed, (name, _) in enumerate(rows):
        project.write_clip(name, seed)
    lines = [json.dumps({"id": name, "caption": caption, "year": "007"}) for name, caption in rows]
    (project.folder / "train.jsonl").write_text("\n".join(lines))
    project.dataset["splits"] = {"train": "train.jsonl"}
    project.build()

    assert list(map(tuple, project.table().to_numpy())) == [(*row, "007") for row in rows]
    assert len(pd.read_csv(project.current() / "index.tsv", sep="\t")) == 4
    np.testing.assert_array_equal(
        project.tensors()["text_features"], [toys.caption_row(row[1]) for row in rows]
    )


def test_cuts_of_one_file_are_rows_of_their_own(project):
    project.write_clip("long", 0, seconds=4.0)
    (project.folder / "cuts.csv").write_text(
        "file,start,end,caption\nlong.mp4,0,1.5,a\nlong.mp4,2,3.5,b\nlong.mp4,3.6,4,c\n"
    )
    project.dataset["splits"] = {"train": "cuts.csv"}
    assert project.build()["audio_latents"] == 2
    assert list(project.rejected().values()) == ["too_short"]
    assert (np.diff(project.tensors()["clip_features"], axis=0) != 0).any()
    assert project.build() == {}


@pytest.mark.parametrize("change", ["no folder", "empty folder", "all bad"])
def test_nothing_is_published_when_no_row_is_left(project, change):
    project.dataset["max_rejected"] = 1
    project.add_clips(2)
    project.build()
    version = project.version().name
    for file in project.media.iterdir():
        file.write_text("broken") if change == "all bad" else file.rename(file.with_stem("x" + file.stem))
    if change == "no folder":
        shutil.rmtree(project.media)
    message = {
        "no folder": "media",
        "empty folder": "(?s)Sought: 'c0'.*Found: 'xc0.mp4'",
        "all bad": "No row is left",
    }
    with pytest.raises(VgAssetsError, match=message[change]):
        project.build()
    assert project.version().name == version


@dataclass(frozen=True)
class TreacherousSound(Sound):
    """Looked at inside the decoder's process, it hangs there, crashes or raises, for a clip of 2 s."""

    how: str = ""

    def check_length(self, samples, sample_rate):
        super().check_length(samples, sample_rate)
        if (
            sys._getframe(1).f_code.co_name != "check"
            and samples > 1.5 * sample_rate
            and Path(self.how).exists()
        ):
            if self.how.endswith("raise"):
                raise MemoryError
            if self.how.endswith("crash"):
                ctypes.string_at(0)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            ctypes.PyDLL(None).sleep(600)  # holds the GIL


@dataclass(frozen=True, kw_only=True)
class Treacherous(toys.Audio):
    how: str

    def request(self):
        return TreacherousSound(**vars(super().request()), how=self.how)


@pytest.mark.parametrize(("how", "reason"), [("hang", "timeout"), ("crash", "crashed"), ("raise", "crashed")])
def test_a_decoder_that_hangs_or_crashes_costs_one_clip_until_the_next_build(project, how, reason):
    (switch := project.folder / how).touch()
    project.dataset["encoders"]["audio_latents"] = {"encoder": f"{__name__}:Treacherous", "how": str(switch)}
    project.add_clips(3)
    project.write_clip("c1", 1, seconds=2.0)
    if how == "hang":
        project.plan().tables.selected  # noqa: B018 - the short deadline is for the decode alone
        project.compute["decode_timeout_seconds"] = 6
    project.build()
    assert project.rejected() == {"c1": reason}
    assert project.table()["id"].tolist() == ["c0", "c2"]

    switch.unlink()
    assert project.build() == dict.fromkeys(MEDIA_ASSETS, 1)
    assert project.rejected() == {}


def test_a_file_that_changes_during_a_build_is_not_stored_under_its_old_content(project):
    project.add_clips(2)
    build = project.plan()
    build.tables.selected  # noqa: B018
    time.sleep(0.02)
    project.write_clip("c1", 7)
    project.plan = lambda *_: build
    project.build()
    assert project.rejected() == {"c1": "read_error"}


def test_weights_that_change_during_a_build_are_not_used_under_their_old_hash(project):
    (weights := project.folder / "gain.txt").write_text("2")
    project.dataset["encoders"]["clip_features"] = toy("clip_features", weights="gain.txt")
    project.add_clips(1)
    (build := project.plan()).features.get("clip_features")
    weights.write_text("30")
    with pytest.raises(VgAssetsError, match=r"gain\.txt changed during the build"):
        build.encode(("clip_features",))
    assert not list(project.output.rglob("*.memmap"))


def test_running_out_of_gpu_memory_shrinks_the_batch(project, tmp_path, fault, caplog):
    clean = Project(tmp_path / "clean")
    for each in (clean, project):
        each.compute["batch_size"] = 7
        each.add_clips(7)
    clean.build()
    fault("Sync:memory:2")
    project.build()
    assert "sync_features ran out of GPU memory" in caplog.text
    np.testing.assert_array_equal(project.tensors()["sync_features"], clean.tensors()["sync_features"])


def test_no_memory_for_even_one_row_is_a_clear_error(project, fault):
    project.add_clips(1)
    fault("Sync:memory:0")
    with pytest.raises(VgAssetsError, match="sync_features does not fit in the memory of cpu"):
        project.build()


@dataclass(frozen=True, kw_only=True)
class WideText(toys.Text):
    """256 kB a row."""

    def tensors(self):
        return {"text_features": TensorSpec({"text_seq_len": 3, "text_dim": 21_844})}

    def compute(self, batch):
        return {"text_features": super().compute(batch)["text_features"].repeat(1, 1, 5461)}


def with_wide_text(project, captions):
    project.dataset["encoders"]["text_latents"] = {"encoder": f"{__name__}:WideText"}
    project.write_clip("c0", 0)
    project.write_captions([("c0", f"caption {number}") for number in range(captions)])


def test_publishing_ten_times_the_rows_takes_the_same_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(locations, "THREADS", 1)  # so that the peak does not depend on how threads interleave
    monkeypatch.setattr(assembly, "GATHER_STEPS", 2)  # so that the smaller set fills a chunk too
    peaks = []
    for rows in (70, 700):
        with_wide_text(project := Project(tmp_path / str(rows)), rows)
        build = project.encode()
        tracemalloc.start()
        build.publish()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        shutil.rmtree(project.folder)
    assert blocks.CHUNK_BYTES / 2 < peaks[1] < 1.2 * peaks[0]


@pytest.fixture
def small_disk(project):
    project.output.mkdir()
    mount = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", project.output], capture_output=True
    )
    if mount.returncode:
        pytest.skip("mounting a small tmpfs needs root")
    yield
    subprocess.run(["umount", "--lazy", project.output], check=True)


@pytest.mark.parametrize("foreseen", [True, False])
def test_a_full_disk_is_a_clear_error_and_the_last_version_stays_whole(
    project, small_disk, monkeypatch, foreseen
):
    with_wide_text(project, 2)
    project.build()
    version, tensors = project.version().name, project.tensors()
    with_wide_text(project, 20)
    if not foreseen:  # as when another program fills the disk during the build
        monkeypatch.setattr("vg_assets.store.store.Store.require_space", lambda *_: None)
    with pytest.raises(VgAssetsError, match=r"needs .* \(\d+ bytes\)" if foreseen else "is full"):
        project.build()
    assert project.version().name == version
    np.testing.assert_array_equal(project.tensors()["text_features"], tensors["text_features"])

    subprocess.run(["mount", "-o", "remount,size=32m", project.output], check=True)
    assert project.build() == ({"text_latents": 18} if foreseen else {})


@pytest.mark.parametrize(
    ("name", "keep_bytes", "computed"),
    [
        ("memmap/std.memmap", None, {"audio_latents": 3}),
        ("memmap/clip_features.memmap", 200, {"clip_features": 1}),
        ("memmap/meta.json", None, {}),
        ("index.tsv", 12, {}),
        ("empty_string.pth", None, {}),
        ("records/sync_features.npy", 10, {"sync_features": 3}),
    ],
)
def test_a_missing_or_shortened_file_is_named_by_the_reader_and_repaired(project, name, keep_bytes, computed):
    project.add_clips(3)
    project.build()
    current, tensors, data_dim = project.current(), project.tensors(), project.version().manifest.data_dim
    (current / name).chmod(0o644)
    os.truncate(current / name, keep_bytes) if keep_bytes else (current / name).unlink()
    with pytest.raises(VgAssetsError, match=name):
        ExtractedVGG(current / "index.tsv", premade_mmap_dir=current / "memmap", data_dim=data_dim)

    assert project.build() == computed
    assert (
        len(ExtractedVGG(current / "index.tsv", premade_mmap_dir=current / "memmap", data_dim=data_dim)) == 3
    )
    for tensor, value in project.tensors().items():
        np.testing.assert_array_equal(value, tensors[tensor])


def test_a_damaged_row_is_not_copied_into_a_new_version(project):
    project.add_clips(3)
    project.build()
    right = project.tensors()["mean"]
    flip_bit(project.current() / "memmap/mean.memmap", 90)
    project.add_clips(4)
    assert project.build()["audio_latents"] == 2
    np.testing.assert_array_equal(project.tensors()["mean"][:3], right)


LOAD_ELSEWHERE = """
import os, sys
sys.modules["vg_assets"] = None
import pandas as pd, torch
from tensordict import TensorDict

def load(folder):
    tensors = TensorDict.load_memmap(f"{folder}/memmap")
    empty = torch.load(f"{folder}/empty_string.pth", weights_only=True)
    return pd.read_csv(f"{folder}/index.tsv", sep="\\t"), tensors, empty

os.chdir(sys.argv[1])
load(".")  # finishes the imports, which another user may not be able to read
if os.geteuid() == 0:  # root may write to anything
    os.setuid(65534)
index, tensors, empty = load(".")
print(list(index), len(index), list(empty.shape), tensors["mean"].sum().item())
print({name: list(value.shape) for name, value in sorted(tensors.items())})
"""


def test_plain_pandas_and_tensordict_load_a_read_only_set(project):
    project.add_clips(3)
    project.build()
    subprocess.run(["chmod", "-R", "a=rX", project.current().resolve()], check=True)
    command = [sys.executable, "-W", "error::UserWarning", "-c", LOAD_ELSEWHERE, project.current()]
    lines = subprocess.run(command, capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", project.current().resolve()], check=True)

    assert lines.returncode == 0, lines.stderr
    summary, shapes = lines.stdout.splitlines()
    assert summary.startswith("['id', 'label'] 3 [1, 3, 4] ")
    assert float(summary.split()[-1]) == pytest.approx(project.tensors()["mean"].sum(), rel=1e-5)
    assert shapes == str({name: list(value.shape) for name, value in sorted(project.tensors().items())})
