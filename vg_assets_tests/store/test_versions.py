"""A version costs only its change, and never changes afterwards."""

import os
import random
import shutil
from dataclasses import dataclass

import datasets
import numpy as np
import pandas as pd
import pytest
from tensordict import TensorDict

from vg_assets.encoders.spec import TensorSpec
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.verify import byte_faults
from vg_assets.stages.audit.stage import AuditFailed
from vg_assets.stages.stats import latent_stats
from vg_assets.store.blocks import BlockWriter
from vg_assets.store.gc import collect_garbage, forgetting
from vg_assets.store.packing import make_whole
from vg_assets.store.store import Store
from vg_assets_tests import toys
from vg_assets_tests.pipeline.test_faults import with_wide_text
from vg_assets_tests.project import Project, assert_same_set, toy

BUCKETED = {"recipe": "vg_assets_tests.toy_family:Toy", "encoders": {}}
LAYOUTS = pytest.mark.parametrize("settings", [{}, BUCKETED], ids=["flat", "buckets"])


@pytest.fixture
def written(monkeypatch):
    """The rows written to any tensor file, shards included, by tensor."""
    counts, write = {}, BlockWriter.write

    def counting(writer, first, rows):
        for name, value in rows.items():
            counts[name] = counts.get(name, 0) + len(value)
        write(writer, first, rows)

    monkeypatch.setattr(BlockWriter, "write", counting)
    return counts


def plainly(version):
    """As another project's reader sees it."""
    tensors = TensorDict.load_memmap(version.path / "memmap").flatten_keys("/")
    index = pd.read_csv(version.path / "index.tsv", sep="\t")
    return index.to_dict("list"), {name: value.tolist() for name, value in tensors.items()}


def by_plain_line(version):
    """Rows that no line uses are no part of a version."""
    index, tensors = plainly(version)
    for name, rows in tensors.items():
        if folder := name.rpartition("/")[0]:
            tensors[name] = [rows[row] for row in index.get(f"{folder}_row", index["bucket_row"])]
    return index, tensors


def disk_bytes(folder):
    return sum({(s := file.stat()).st_ino: s.st_blocks * 512 for file in folder.rglob("*.memmap")}.values())


@LAYOUTS
def test_an_added_clip_writes_only_its_rows_wherever_its_line_stands(tmp_path, written, settings):
    project = Project(tmp_path, **settings)
    rows = project.add_clips(5)
    project.build()
    seen = {project.version().path: plainly(project.version())}
    for number, line in ((5, 0), (6, 3)):
        written.clear()
        project.write_clip(f"c{number}", number)
        rows.insert(line, (f"c{number}", f"caption {number}"))
        project.write_captions(rows)
        project.build()
        assert set(written.values()) == {2}  # to a shard, and to the version
        seen[project.version().path] = plainly(project.version())

    assert project.table()["id"].tolist() == [f"c{number}" for number in range(7)]
    versions = project.plan().split.folder.versions()
    assert {version.path: plainly(version) for version in versions} == seen
    assert [byte_faults(version) for version in versions] == [[]] * 3
    assert len({file.stat().st_ino for file in project.output.rglob("mean.memmap")}) == 1


def test_a_bucketed_set_drops_edits_and_takes_back_rows_without_a_copy(tmp_path, written):
    project = Project(tmp_path, **BUCKETED)
    rows = project.add_clips(6)
    project.build()
    written.clear()
    project.write_captions([rows[0], ("c2", "edited"), *rows[4:]])
    project.build()
    assert written == {"text_features": 2, "pooled": 2}
    assert project.table()["bucket_row"].tolist() == ["0", "2", "4", "5"]
    stats = latent_stats(project.plan().split.folder, project.version())
    used = project.tensors()["9x16x24/mean"][[0, 2, 4, 5]].astype(np.float64)
    np.testing.assert_allclose(stats["mean"], used.mean((0, 2, 3, 4)))
    assert {each["row"] for each in stats["furthest"]} == {0, 2, 4, 5}

    written.clear()
    project.write_captions([*rows[:2], ("c2", "edited"), *rows[4:]])
    assert (project.build(), written) == ({}, {})


def test_a_small_split_does_not_link_a_large_one(tmp_path):
    project = Project(tmp_path, **BUCKETED)
    project.write_captions(project.add_clips(6)[5:], "val")
    project.build()
    assert project.build("val") == {}
    assert len(project.tensors("val")["9x16x24/mean"]) == 1


def test_a_first_build_needs_little_more_than_the_set(project, monkeypatch):
    with_wide_text(project, 60)
    peaks, sync = [], BlockWriter.sync
    monkeypatch.setattr(
        BlockWriter, "sync", lambda writer: (sync(writer), peaks.append(disk_bytes(project.output)))
    )
    project.build()
    assert len(peaks) >= 20
    assert max(peaks) < 1.1 * disk_bytes(project.current().resolve())


def test_a_failed_audit_takes_back_what_it_added(project, fault):
    project.compute["batch_size"] = 8
    project.add_clips(2)
    project.build()
    sizes = {file: file.stat().st_size for file in project.current().resolve().rglob("*.memmap")}
    project.add_clips(5)
    fault("Sync:shift")
    with pytest.raises(AuditFailed):
        project.build()
    assert {file: file.stat().st_size for file in sizes} == sizes


def test_a_write_through_a_trainers_map_is_found_by_the_next_build(project):
    project.add_clips(3)
    project.build()
    right = project.tensors()["mean"]
    TensorDict.load_memmap(project.current() / "memmap")["mean"][1] += 1
    assert project.build() == {"audio_latents": 1}
    np.testing.assert_array_equal(project.tensors()["mean"], right)


def test_a_shortened_file_is_not_grown_into_another_versions_rows(tmp_path):
    project = Project(tmp_path, **BUCKETED)
    rows = project.add_clips(2)
    project.build()
    sizes = {file: file.stat().st_size for file in project.current().resolve().rglob("*.memmap")}
    project.add_clips(3)
    project.build()
    second = project.version()
    for file, size in sizes.items():
        os.truncate(file, size)
    project.write_clip("c9", 9)
    project.write_captions([*rows, ("c9", "another")])
    project.build()
    assert byte_faults(project.version()) == []
    assert second.damage()


@dataclass(frozen=True, kw_only=True)
class States(toys.Text):
    def tensors(self):
        return {
            "text_latent_states": TensorSpec({"tokens": 3, "width": toys.WIDTH}),
            "length": TensorSpec({}, "int64"),
        }

    def encode(self, model, batch):
        states = self.compute(batch)["text_features"]
        return {"text_latent_states": states, "length": states.new_full((len(batch),), 2).long()}


def test_open_sora_parts_keep_their_data_files(tmp_path):
    encoders = {"text_latents": {"encoder": f"{__name__}:States"}}
    project = Project(tmp_path, recipe="opensora-text", parts=2, encoders=encoders)
    rows = project.add_clips(3)
    project.build()
    first = project.version()
    project.write_clip("new", 9)
    project.write_captions([("new", "a"), ("c0", "b"), *rows])
    project.build()

    parts = [datasets.load_from_disk(part) for part in sorted(project.current().glob("part-*"))]
    assert [[name[:-4] for name in part["video_file"]] for part in parts] == [
        ["c0", "c1", "c0"],
        ["c2", "new"],
    ]
    np.testing.assert_array_equal(parts[0][2]["text_latent_states"], toys.caption_row("b")[:2])
    assert {file.stat().st_nlink for file in first.path.glob("part-*/*.arrow")} == {2}
    assert byte_faults(first) == byte_faults(project.version()) == []


@LAYOUTS
@pytest.mark.parametrize("seed", range(2))
def test_any_history_keeps_every_version(tmp_path, settings, seed):
    """Whatever is built, restored, packed, forgotten or copied, each version comes back as it was published."""
    choose, project = random.Random(seed), Project(tmp_path / "project", **settings)
    rows, store, seen = project.add_clips(9)[:4], Store(project.output), {}

    def versions():
        return [each for each in store.split("vgg", "train").versions() if each.state != "forgotten"]

    def restore():
        with store.publishing():
            make_whole(store, version := choose.choice(versions()))
            store.split("vgg", "train").make_current(version)

    def forget():
        if others := [each for each in versions() if each != project.version()]:
            with forgetting(store, [choose.choice(others)], unused=True) as plan:
                plan.apply()

    def copy_without_hard_links():
        shutil.copytree(project.output.rename(tmp_path / "old"), project.output, symlinks=True)
        shutil.rmtree(tmp_path / "old")

    def set_weights():
        if not settings:
            project.dataset["encoders"]["sync_features"] = toy(
                "sync_features", gain=choose.choice([1.0, 2.0])
            )

    def add():
        rows.insert(
            choose.randint(0, len(rows)), (f"c{choose.randrange(9)}", f"caption {choose.randrange(12)}")
        )

    edits = [add, add, add, lambda: len(rows) > 1 and rows.pop(choose.randrange(len(rows))), set_weights]
    upkeep = [restore, restore, forget, copy_without_hard_links, *[lambda: collect_garbage(store)] * 3]
    for _ in range(8):
        project.write_captions(rows)
        project.build()
        lines = by_plain_line(project.version())
        assert seen.setdefault(project.version().name, lines) == lines
        for step in (*choose.choices(edits, k=2), choose.choice(upkeep)):
            step()
    project.write_captions(rows)
    project.build()
    (clean := Project(project.folder, **project.dataset)).output = tmp_path / "clean"
    clean.build()
    assert_same_set(project, clean)

    shutil.rmtree(project.media)
    collect_garbage(store)
    for version in [each for each in versions() if each.name in seen]:
        with store.publishing():
            make_whole(store, version)
        assert (by_plain_line(version), byte_faults(version)) == (seen[version.name], [])
    for version in store.split("vgg", "train").versions():
        if version.state == "forgotten":
            with pytest.raises(VgAssetsError, match="deleted them"):
                version.require_whole()
