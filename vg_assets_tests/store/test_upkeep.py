import gc

import pytest
import torch

from vg_assets import ExtractedVGG
from vg_assets.errors import VgAssetsError
from vg_assets.store.gc import collect_garbage, forgetting
from vg_assets.store.store import Store, size_text
from vg_assets_tests.project import toy


def names(project):
    return [
        version.name[:5] for version in project.plan().split.folder.versions() if version.state == "whole"
    ]


def build_versions(project, count):
    for clips in range(1, count + 1):
        project.add_clips(clips)
        project.build()
    return project.plan().split.folder


def stored_rows(project, tensor, row_bytes):
    return (
        sum(
            {
                file.stat().st_ino: file.stat().st_size for file in project.output.rglob(f"{tensor}.memmap")
            }.values()
        )
        // row_bytes
    )


def test_rows_rest_on_disk_once(project):
    rows = project.add_clips(6)
    project.write_clip("c2", 2, seconds=0.4)
    project.build()
    assert stored_rows(project, "mean", 80) == 5
    assert stored_rows(project, "text_features", 48) == 5 + 1  # with the empty prompt

    project.write_captions([("c0", "another caption"), *rows[1:]])
    project.build()
    assert len(names(project)) == 2
    assert stored_rows(project, "mean", 80) == 5


def test_versions_share_a_tensor_that_repeats_rows(project):
    project.add_clips(3)
    project.write_captions([("c0", "same"), ("c1", "same"), ("c2", "other")])
    project.build()
    project.write_clip("c1", 9)
    project.build()
    assert (project.current() / "memmap/text_features.memmap").stat().st_nlink == 2


def test_gc_keeps_current_and_pinned_versions_and_what_it_did_not_write(project):
    folder = build_versions(project, 4)
    folder.set_pinned(folder.find("1"), True)
    (note := folder.find("2").path / "memmap/notes.txt").write_text("mine")
    (copy := folder.path / "versions/v0003-copy").mkdir()
    (copy / "manifest.json").write_bytes((folder.find("3").path / "manifest.json").read_bytes())
    before = sorted(project.output.rglob("*"))

    planned = collect_garbage(Store(project.output), dry_run=True)
    assert sorted(project.output.rglob("*")) == before
    assert collect_garbage(Store(project.output)) == planned
    assert [label[10:15] for label in planned.packed] == ["v0002", "v0003"]
    assert names(project) == ["v0001", "v0004"]
    assert [file for file in note.parent.rglob("*") if file.is_file()] == [note]
    assert (copy / "manifest.json").exists()
    assert project.build() == {}


def test_gc_can_keep_the_newest(project):
    build_versions(project, 4)
    collect_garbage(Store(project.output), keep=1)
    assert names(project) == ["v0003", "v0004"]


def test_gc_keeps_the_rows_of_an_unfinished_build_and_forgets_those_of_abandoned_settings_on_request(project):
    project.add_clips(2)
    project.encode()
    project.dataset["encoders"]["audio_latents"] = toy("audio_latents", gain=2.0)
    project.encode()
    assert stored_rows(project, "mean", 80) == 4
    assert "2 stored rows are in no version" in collect_garbage(Store(project.output)).notes[0]
    assert stored_rows(project, "mean", 80) == 4
    with forgetting(Store(project.output), [], unused=True) as plan:
        plan.apply()
    assert stored_rows(project, "mean", 80) == 2
    assert project.build() == {}


def test_gc_waits_for_no_build(project):
    build_versions(project, 2)
    with Store(project.output).in_use(), pytest.raises(VgAssetsError, match="A build is using"):
        collect_garbage(Store(project.output))
    assert len(names(project)) == 2


def test_a_reader_is_disturbed_by_neither_a_publish_nor_gc(project):
    build_versions(project, 1)
    current, expected = project.current(), torch.from_numpy(project.tensors()["mean"][0])
    reader = ExtractedVGG(
        current / "index.tsv",
        premade_mmap_dir=current / "memmap",
        data_dim=project.version().manifest.data_dim,
    )
    project.write_clip("c0", 5)
    project.build()
    collect_garbage(Store(project.output))
    assert names(project) == ["v0001", "v0002"]
    assert torch.equal(reader[0]["a_mean"], expected)

    del reader
    gc.collect()
    collect_garbage(Store(project.output))
    assert names(project) == ["v0002"]


@pytest.mark.parametrize(
    ("count", "text"),
    [
        (0, "0 B"),
        (999, "999 B"),
        (999_700, "1 MB"),
        (241.4e9, "241 GB"),
        (999.6e9, "1.0 TB"),
        (2e15, "2,000.0 TB"),
    ],
)
def test_sizes_are_written_without_an_exponent(count, text):
    assert size_text(count) == text
