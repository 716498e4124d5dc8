"""`gc` loses nothing unless it is told to."""

import io
import json
import os
import shutil

import numpy as np
import pytest

from vg_assets import ExtractedVGG
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.build import Build
from vg_assets.store.gc import collect_garbage
from vg_assets.store.store import Store
from vg_assets_tests.defs.runs import materialize
from vg_assets_tests.project import read_tensors
from vg_assets_tests.store.test_upkeep import build_versions, names, stored_rows


@pytest.fixture
def two(project):
    """v1 has c0 to c3. v2 lacks c1, and so has files of its own."""
    rows = project.add_clips(4)
    project.build()
    project.first, project.first_tensors = project.version(), project.tensors()
    project.write_captions([rows[0], *rows[2:]])
    project.build()
    return project


def assert_first_is_back(project):
    for name, value in read_tensors(project.first).items():
        np.testing.assert_array_equal(value, project.first_tensors[name])


def test_a_packed_version_keeps_only_its_own_rows_and_needs_nothing_else_to_come_back(two, cli, monkeypatch):
    assert stored_rows(two, "mean", 80) == 7
    assert f"Packed vgg/train {two.first.name}" in cli(two, "gc").out
    assert stored_rows(two, "mean", 80) == 4
    with pytest.raises(VgAssetsError, match=r"is packed. `vg-assets pin vgg train v0001"):
        ExtractedVGG(two.first.path / "index.tsv", premade_mmap_dir=two.first.path / "memmap", data_dim={})

    shutil.rmtree(two.media)
    (two.folder / "train.tsv").unlink()
    two.dataset["encoders"] = {}
    assert str(two.first.path) in cli(two, "restore", "vgg", "train", "v1").out
    assert_first_is_back(two)
    assert stored_rows(two, "mean", 80) == 7
    assert cli(two, "verify", two.first.path).code == 0


def test_a_build_reuses_the_rows_of_a_packed_version(two):
    collect_garbage(Store(two.output))
    two.add_clips(4)
    assert two.build() == {}


def test_packing_does_not_trust_a_copy_that_has_rotted(two, cli):
    file = two.current() / "memmap/mean.memmap"
    before = file.stat()
    file.write_bytes(bytes(before.st_size))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    collect_garbage(Store(two.output))
    assert cli(two, "pin", "vgg", "train", "v1").code == 0
    assert_first_is_back(two)


def test_forget_lists_the_loss_and_asks_and_leaves_the_lineage(two, cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    ran = cli(two, "gc", "--forget", "v1")
    assert ran.code == 1
    assert "1 rows of Audio (160 B) that no other version has" in ran.out
    assert stored_rows(two, "mean", 80) == 7

    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert cli(two, "gc", "--forget", "v1").code == 0
    assert stored_rows(two, "mean", 80) == 3
    assert "removed, 1: c1" in cli(two, "diff", "vgg", "train").out
    assert [each["forgotten"] for each in json.loads(cli(two, "versions", "--json").out)] == [True, False]
    assert "deleted them" in cli(two, "restore", "vgg", "train", "v1").err


def test_forget_refuses_what_is_in_use_or_unclear(two, cli):
    two.add_clips(1, "val")
    two.build("val")
    cli(two, "pin", "vgg", "train", "v1")
    for name, message in (
        ("v2", "is current"),
        ("vgg/train/v1", "is pinned"),
        ("v1", "could mean vgg/train/v0001-"),
        ("v9", "has no version 'v9'"),
    ):
        assert message in cli(two, "gc", "--forget", name, "--yes").err
    assert "after --forget" in cli(two, "gc", "v1").err


def test_without_the_current_link_nothing_is_packed_and_a_build_keeps_the_order(two):
    two.current().unlink()
    assert "`current` is missing" in collect_garbage(Store(two.output)).notes[0]
    assert names(two) == ["v0001", "v0002"]
    two.write_captions([("c3", "caption 3"), ("c2", "caption 2"), ("c0", "caption 0")])
    assert two.build() == {}
    assert two.table()["id"].tolist() == ["c0", "c2", "c3"]


def test_versions_after_a_restored_one_stay(two, cli):
    cli(two, "restore", "vgg", "train", "v1")
    cli(two, "gc")
    assert names(two) == ["v0001", "v0002"]


@pytest.mark.parametrize("damage", [lambda file: os.truncate(file, 200), lambda file: file.unlink()])
def test_a_damaged_manifest_costs_no_version_and_no_row(project, damage):
    build_versions(project, 2)
    damage(project.current() / "manifest.json")
    assert collect_garbage(Store(project.output)).packed == []
    assert project.build() == {}
    assert (project.version().damage(), len(project.table())) == ([], 2)


def test_gc_cannot_come_between_two_steps_of_a_run(project, monkeypatch):
    project.add_clips(1)
    publish, refusals = Build.publish, []

    def gc_first(build):
        with pytest.raises(VgAssetsError, match="A build is using") as refusal:
            collect_garbage(Store(project.output))
        refusals.append(refusal)
        return publish(build)

    monkeypatch.setattr(Build, "publish", gc_first)
    assert materialize(
        project, only=["text_latents", "audio_latents", "clip_features", "sync_features", "training_set"]
    ).success
    assert refusals
    assert collect_garbage(Store(project.output)).packed == []


def test_keep_versions_packs_after_each_build(project):
    project.dataset["keep_versions"] = 2
    folder = build_versions(project, 4)
    assert [version.state for version in folder.versions()] == ["packed", "packed", "whole", "whole"]
    assert stored_rows(project, "mean", 80) == 4
