"""No row is computed twice, and none is served stale."""

import os
import random

import pytest

from vg_assets.extract.device import Device
from vg_assets.extract.readers import ReaderPool
from vg_assets.store.gc import collect_garbage
from vg_assets.store.store import Store
from vg_assets_tests.project import MEDIA_ASSETS, Project, assert_same_set, clip_bytes, toy

ONE_CLIP = dict.fromkeys(MEDIA_ASSETS, 1)


@pytest.fixture
def built(project, monkeypatch):
    monkeypatch.setattr("vg_assets.extract.index_worker.is_settled", lambda stamp: True)
    project.rows = project.add_clips(3)
    assert project.build() == {"text_latents": 4, **dict.fromkeys(MEDIA_ASSETS, 3)}  # with the empty prompt
    return project


def test_an_idle_build_opens_no_file_loads_no_model_and_makes_no_version(built, monkeypatch):
    built.write_clip("silent", 7, sound=False)
    built.write_captions([*built.rows, ("silent", "caption 0"), ("absent", "caption 0")])
    built.build()
    version = built.version().name
    monkeypatch.delattr(ReaderPool, "submit")
    monkeypatch.delattr(Device, "model")
    assert built.build() == {}
    assert built.version().name == version


def test_adding_a_clip_encodes_only_that_clip(built):
    built.add_clips(4)
    assert built.build() == {"text_latents": 1, **ONE_CLIP}


def test_a_caption_edit_encodes_one_text_and_decodes_nothing(built, monkeypatch):
    monkeypatch.delattr(ReaderPool, "submit")
    built.write_captions([built.rows[0], ("c1", "edited"), built.rows[2]])
    assert built.build() == {"text_latents": 1}
    assert built.table()["label"].tolist() == ["caption 0", "edited", "caption 2"]


def test_moved_files_cost_nothing(built):
    version = built.version().name
    built.media.rename(built.folder / "elsewhere")
    built.dataset["media"] = "elsewhere"
    assert built.build() == {}
    assert built.version().name == version


def test_a_replaced_file_is_noticed_with_its_old_size_and_mtime(built):
    size = max(len(clip_bytes(seed)) for seed in (1, 8)) + 16
    file = built.media / "c1.mp4"
    for seed in (1, 8):
        before = file.stat()
        padding = size - len(clip_bytes(seed))
        file.write_bytes(clip_bytes(seed) + padding.to_bytes(4) + b"free" + bytes(padding - 8))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert built.build() == ONE_CLIP
    assert (file.stat().st_size, file.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)


def test_new_weights_or_settings_recompute_only_their_feature_and_going_back_is_free(built):
    first, encoders = built.version().name, dict(built.dataset["encoders"])
    (weights := built.folder / "gain.txt").write_text("2")
    built.dataset["encoders"]["sync_features"] = toy("sync_features", weights="gain.txt")
    assert built.build() == {"sync_features": 3}
    weights.write_text("3")
    assert built.build() == {"sync_features": 3}
    built.dataset["encoders"]["audio_latents"] = toy("audio_latents", seconds=0.5)
    assert built.build() == {"audio_latents": 3}
    built.dataset["encoders"] = encoders
    assert built.build() == {}
    assert built.version().name == first


def test_precision_is_part_of_a_key_and_batch_size_is_not(built):
    built.compute |= {"batch_size": 2, "decode_workers": 2}
    assert built.build() == {}
    built.compute["precision"] = "float32"
    assert built.build() == {"text_latents": 4, **dict.fromkeys(MEDIA_ASSETS, 3)}


def test_each_setting_of_the_real_recipe_touches_its_own_features(tmp_path, tiny_models):
    project = Project(tmp_path, encoders={}, models=tiny_models, duration=1)
    rows = project.add_clips(2)
    project.build()
    project.write_captions(rows, "val")
    assert project.build("val") == {"audio_latents": 2}  # val is not normalized
    project.dataset["normalize_audio"] = False
    assert project.build() == {}
    project.dataset["duration"] = 0.75
    assert project.build() == dict.fromkeys(MEDIA_ASSETS, 2)


def test_splits_and_datasets_share_rows(built):
    built.write_captions(built.rows[1:], "val")
    assert built.build("val") == {}
    built.other_datasets["other"] = built.dataset | {"max_rejected": 0}
    assert built.build("train", "other") == {}


def test_equal_captions_and_equal_files_are_computed_once(project):
    for name, seed in {"a/1": 0, "b/1": 1, "copy": 1}.items():
        project.write_clip(name, seed)
    project.write_captions([("a/1", "same"), ("a/1", "second"), ("b/1", "same"), ("copy", "same")])
    assert project.build() == {"text_latents": 3, **dict.fromkeys(MEDIA_ASSETS, 2)}
    mean = project.tensors()["mean"]
    assert (mean[0] == mean[1]).all() and (mean[2] == mean[3]).all() and (mean[1] != mean[2]).any()


def test_fewer_rows_leave_none_of_the_old(built):
    built.write_captions(built.rows[:2])
    assert built.build() == {}
    assert {len(built.table()), *map(len, built.tensors().values())} == {2}


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_edits_and_builds_equals_one_clean_build(tmp_path, seed):
    choose, project = random.Random(seed), Project(tmp_path / "edited", max_rejected=1)
    rows = project.add_clips(4)[1:]  # c0 always stays, so that a row is left

    def any_clip():
        return f"c{choose.randint(1, 6)}"

    def set_gain():
        asset = choose.choice(list(project.dataset["encoders"]))
        project.dataset["encoders"][asset] = toy(asset, gain=choose.choice([1.0, 2.0]))

    def shorten_a_file():
        for file in choose.sample(files := sorted(project.output.rglob("*.memmap")), min(1, len(files))):
            file.chmod(0o644)
            os.truncate(file, file.stat().st_size // 2)

    edits = [
        lambda: rows.insert(choose.randint(0, len(rows)), (any_clip(), f"caption {choose.randint(0, 5)}")),
        lambda: rows and rows.pop(choose.randrange(len(rows))),
        lambda: choose.shuffle(rows),
        lambda: project.write_clip(any_clip(), choose.randint(0, 6)),
        lambda: project.write_clip(any_clip(), 0, seconds=0.4),
        lambda: (project.media / f"{any_clip()}.mp4").write_text("not a video"),
        lambda: (project.media / f"{any_clip()}.mp4").unlink(missing_ok=True),
        set_gain,
        shorten_a_file,
        lambda: collect_garbage(Store(project.output)),
    ]
    for _ in range(7):
        for edit in choose.choices(edits, k=3):
            edit()
        project.write_captions([("c0", "always"), *rows])
        choose.choice([project.build, project.build, project.encode])()
    project.build()

    clean = Project(project.folder, **project.dataset)
    clean.output = tmp_path / "clean"
    clean.build()
    assert_same_set(project, clean)
