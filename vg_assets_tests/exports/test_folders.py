"""What every export promises: distinct names, little work the second time, and nothing half written or lost."""

import errno
import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vg_assets.errors import VgAssetsError
from vg_assets.exports import musubi
from vg_assets.exports.names import file_stems
from vg_assets_tests.exports.sets import CAPTIONS, contents, copy_of, export, frames_of, write_lossless
from vg_assets_tests.project import flip_bit


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(scope="module")
def change(built_wan, tmp_path_factory):
    """Gives a project its next version: `tall` goes, `new` comes, and `wide` gets another caption."""

    def edit(project):
        write_lossless(project.media / "new.mov", frames_of(7, (9, 32, 64)))
        project.write_captions([("new", "Rain"), ("wide", "Snow"), ("still", CAPTIONS["still"])])

    edit(built := copy_of(built_wan, tmp_path_factory.mktemp("changed")))
    built.dataset["max_shrink"] = 1
    built.build()

    def change(project):
        edit(project)
        project.current().unlink()
        shutil.copytree(built.output, project.output, symlinks=True, dirs_exist_ok=True)

    return change


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("aA_-./ é猫1", max_size=3) | st.text(), max_size=30))
@example(["a/b", "a_b", "a.b", "A/b", "a/b", "", "..", "latent_1", "x" * 300, "y" + "x" * 300])
def test_names_are_distinct_and_plain(ids):
    stems = file_stems(ids)
    assert len(set(stems)) == len(ids)
    assert all(re.fullmatch("[a-z0-9][a-z0-9-]{,99}", stem) for stem in stems)
    for id_ in ids:
        assert file_stems([id_]) == [stems[ids.index(id_)]]


@pytest.mark.parametrize(("name", "written"), [("musubi", 3), ("diffsynth", 2), ("clips", 4)])
def test_a_new_version_writes_only_its_changes(wan, change, name, written):
    first = export(wan, name)
    before = contents(first.location)
    assert export(wan, name).written == 0
    change(wan)
    second = export(wan, name)
    assert second.written == written
    assert contents(first.location) == before
    assert "current" not in Path(second.location).parts
    incremental = contents(second.location)
    shutil.rmtree(Path(second.location).parent)
    assert contents(export(wan, name).location).keys() == incremental.keys()
    if name == "diffsynth":  # neither safetensors nor x264 gives the same bytes twice
        assert contents(second.location) == incremental


def test_a_folder_is_brought_up_to_date_and_keeps_the_users_files(wan, change, tmp_path):
    export(wan, "clips", folder := tmp_path / "out")
    (video,), (still,), (caption,) = (
        list(folder.glob(each)) for each in ("wide*.mp4", "still*.txt", "wide*.txt")
    )
    inode = video.stat().st_ino
    (folder / "cache").mkdir()
    (folder / "cache" / "mine.bin").write_text("a trainer's")
    still.write_text("my edit")
    caption.write_text("my other edit")
    change(wan)
    export(wan, "clips", folder)
    assert video.stat().st_ino == inode
    assert not list(folder.glob("tall*"))
    assert (folder / "cache" / "mine.bin").read_text() == "a trainer's"
    assert (still.read_text(), caption.read_text()) == ("my edit", "Snow")
    assert [file.read_text() for file in folder.glob("*.edited-*")] == ["my other edit"]
    assert names(tmp_path) == ["out", "project"]


def test_lost_and_changed_files_are_written_again(wan):
    whole = contents(folder := Path(export(wan, "diffsynth").location))
    lost, changed, _ = folder.glob("*.pth")
    lost.unlink()
    flip_bit(changed, 900)
    assert export(wan, "diffsynth").written == 2
    assert contents(folder) == whole


def test_a_full_disk_leaves_the_old_export(wan, change, tmp_path, monkeypatch):
    export(wan, "musubi", folder := tmp_path / "out")
    before = contents(folder)
    change(wan)

    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(musubi, "_save", full)
    for target in (folder, tmp_path / "new"):
        with pytest.raises(VgAssetsError, match=r"No space left on device\. Free some space"):
            export(wan, "musubi", target)
    assert contents(folder) == before
    assert names(tmp_path) == ["out", "project"]


def test_a_kill_between_the_two_renames_loses_nothing(wan, tmp_path):
    export(wan, "diffsynth", folder := tmp_path / "out")
    (folder / "notes").write_text("mine")
    shutil.copytree(folder, tmp_path / f".out.partial-{'0' * 24}")
    folder.rename(tmp_path / ".out.replaced")
    assert export(wan, "diffsynth", folder).written == 0
    assert (folder / "notes").read_text() == "mine"
    assert names(tmp_path) == ["out", "project"]


def test_without_hard_links_files_are_copied(wan, change, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EPERM, "")

    export(wan, "musubi")
    change(wan)
    monkeypatch.setattr(os, "link", refuse)
    done = export(wan, "musubi")
    assert (done.written, len(contents(done.location))) == (3, 7)


def test_other_folders_are_refused(wan, tmp_path, monkeypatch):
    media = contents(wan.media)
    with pytest.raises(VgAssetsError, match="is not empty, and is not an export"):
        export(wan, "musubi", wan.media)
    assert contents(wan.media) == media
    export(wan, "musubi", tmp_path / "out")
    with pytest.raises(VgAssetsError, match="contains the export vgg/train musubi, not vgg/train diffsynth"):
        export(wan, "diffsynth", tmp_path / "out")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    with pytest.raises(VgAssetsError, match="contains the working folder"):
        export(wan, "musubi", ".")
    with pytest.raises(VgAssetsError, match="Only webdataset goes to a URL"):
        export(wan, "musubi", "s3://bucket/set")


def test_a_damaged_row_is_not_exported(wan, tmp_path):
    flip_bit(wan.current() / "memmap/9x64x32/mean.memmap", 5)
    with pytest.raises(VgAssetsError, match=r"video_latents in vgg/train v0001-\w+ is damaged"):
        export(wan, "musubi", tmp_path / "out")
    assert names(tmp_path) == ["project"]
