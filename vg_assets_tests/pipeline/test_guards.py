"""A wrong set must not become `current`."""

import os
import shutil
import signal
import subprocess

import pytest

from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.build import Build
from vg_assets_tests.defs.runs import failed_checks, materialize, materialized
from vg_assets_tests.project import Project, toy, wait_until
from vg_assets_tests.sources.servers import site

__all__ = ["site"]


@pytest.fixture
def forty(project):
    project.add_clips(2)
    project.rows = project.write_captions([(f"c{number % 2}", f"caption {number}") for number in range(40)])
    project.build()
    return project


def test_a_caption_file_that_is_cut_off_stops_the_build_before_it_encodes(forty, cli):
    version = forty.version().name
    forty.write_captions([*forty.rows[:3], ("c1", "capti")])
    result = materialize(forty)
    assert "36 of the 40 rows of v0001" in failed_checks(result)["select.shrink"]
    assert "36 no longer in the caption files (c0, c1)" in failed_checks(result)["select.shrink"]
    assert "text_latents" not in materialized(result)
    assert "--allow-shrink" in cli(forty, "status").out
    with pytest.raises(VgAssetsError, match="--allow-shrink"):
        forty.build()
    assert forty.version().name == version

    assert cli(forty, "build", "--allow-shrink").code == 0
    assert len(forty.table()) == 4
    assert forty.build() == {}


@pytest.mark.parametrize(
    ("settings", "keep", "rows"),
    [({}, 30, 30), ({"max_shrink": 0.9}, 4, 4), ({"use_num": 5}, 40, 5), ({"filter": "id = 'c0'"}, 40, 20)],
)
def test_a_loss_that_is_small_or_asked_for_is_published(forty, settings, keep, rows):
    forty.write_captions(forty.rows[:keep])
    forty.dataset |= settings
    forty.build()
    assert len(forty.table()) == rows


def test_new_ids_and_captions_lose_no_row_but_missing_files_do(forty):
    (forty.media / "c1.mp4").rename(forty.media / "moved.mp4")
    with pytest.raises(VgAssetsError, match=r"20 of the 40 rows .* 20 missing_file \(c1\)"):
        forty.build()
    forty.write_captions([(name.replace("c1", "moved"), f"new {caption}") for name, caption in forty.rows])
    forty.build()
    assert len(forty.table()) == 40


def test_a_server_that_refuses_files_for_a_while_removes_no_stored_row(project, tmp_path, site):
    rows = project.add_clips(4)
    for file in project.media.iterdir():
        site.put(f"media/{file.name}", file.read_bytes())
    remote = Project(tmp_path / "remote", media=f"{site.url}/media")
    remote.write_captions(rows[:3])
    remote.build()
    site.refused = {"/media/c1.mp4": 403, "/media/c3.mp4": 403}
    remote.write_captions(rows)
    assert remote.build() == {}
    assert (remote.table()["id"].tolist(), remote.rejected()) == (["c0", "c1", "c2"], {"c3": "read_error"})

    # Without what the store remembers of the file, its row cannot be kept, and so the build stops.
    shutil.rmtree(remote.output / ".store/ledgers")
    with pytest.raises(VgAssetsError, match=r"a fault that may pass: 1 read_error \(c1\)"):
        remote.build()
    site.refused = {}
    remote.build()
    assert len(remote.table()) == 4


@pytest.mark.parametrize("other_file", ["all.csv", "copy.csv"])
def test_one_splits_rows_do_not_fill_another(project, other_file):
    project.add_clips(1)
    for name in ("all.csv", "copy.csv"):
        (project.folder / name).write_text("id,caption,split\nc0,a,train\n")
    project.dataset["splits"] = {"train": "all.csv", "val": other_file}
    project.build()
    with pytest.raises(VgAssetsError, match="split column with train, and no row of 'val'"):
        project.build("val")
    project.dataset["splits"] = {"val": other_file}
    assert project.build("val") == {}


def test_two_configs_do_not_share_a_dataset_but_one_may_move(project, cli):
    project.add_clips(1)
    project.build()
    other = shutil.copy(project.config_file, project.folder / "other.yaml")
    for arguments in (["build"], ["status"], ["restore", "vgg", "train", "v1"]):
        assert f"is built by {project.config_file}" in cli(project.folder, *arguments, "--config", other).err
    project.config_file.unlink()
    assert "computed nothing" in cli(project.folder, "build", "--config", other).out

    copy = Project(
        shutil.copytree(project.folder, project.folder.with_name("copy"), symlinks=True), **project.dataset
    )
    assert copy.build() == {}


@pytest.mark.parametrize(("cut", "overlaps"), [("0,3", True), (",", True), ("1.4,3", True), ("1.5,3", False)])
def test_cuts_of_one_file_overlap_where_their_times_do(project, cut, overlaps):
    project.write_clip("long", 0, seconds=4.0)
    project.dataset["splits"] = {"train": "train.csv", "val": "val.csv"}
    (project.folder / "train.csv").write_text("file,start,end,caption\nlong.mp4,0,1.5,a\n")
    (project.folder / "val.csv").write_text(f"file,start,end,caption\nlong.mp4,{cut},b\n")
    assert (
        "clip_index.split_overlap" in failed_checks(materialize(project, only=["clip_index"]))
    ) == overlaps


def test_overlap_is_checked_against_the_other_split_as_it_is_now(project):
    rows = project.add_clips(2)
    project.add_clips(1, "val", first=5)
    assert failed_checks(materialize(project, "val", ["clip_index"])) == {}
    project.write_captions(rows[:1], "val")
    assert (
        "in val too: c0"
        in failed_checks(materialize(project, only=["clip_index"]))["clip_index.split_overlap"]
    )


def test_rejected_rows_say_where_they_came_from_as_it_is_now(project):
    rows = project.add_clips(2)
    project.write_clip("short", 5, seconds=0.4)

    def rejected():
        project.build()
        return project.table("rejected.tsv").iloc[0]

    project.write_captions([*rows, ("short", "a")])
    assert rejected()[["caption_file", "line", "file"]].tolist() == [
        str(project.folder / "train.tsv"),
        "4",
        str(project.media / "short.mp4"),
    ]
    project.write_captions([("short", "a"), *rows])
    assert rejected()["line"] == "2"
    project.write_clip("short", 5, seconds=0.6)
    assert "0.60 s" in rejected()["detail"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_the_first_split_stops_the_second_too(project, fault, number):
    project.add_clips(8)
    project.add_clips(1, "val")
    fault("Sync:sleep:0.5")
    with project.popen("build", stderr=subprocess.PIPE) as build:
        wait_until(lambda: list(project.output.glob(".store/features/*/shards/*/mean.memmap")))
        build.send_signal(number)
        assert "interrupted" in build.communicate()[1]
    assert build.returncode == 1
    assert not project.current("val").exists()


def test_a_signal_that_comes_too_late_for_its_run_still_stops_the_next(project, cli, monkeypatch):
    project.add_clips(1)
    project.add_clips(1, "val")
    monkeypatch.setattr("vg_assets.defs.launch.run_split", lambda *_: swallowed())

    def swallowed():
        before = signal.signal(signal.SIGINT, lambda *_: None)
        os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, before)
        runs.append(1)
        raise VgAssetsError("ended")

    runs = []
    assert "interrupted" in cli(project, "build").err
    assert runs == [1]


def test_ids_that_mmaudios_reader_takes_for_numbers_are_named_before_encoding(project, caplog, monkeypatch):
    project.write_clip("001", 0)
    project.write_captions([("001", "a")])
    project.dataset["encoders"]["text_latents"] = toy("text_latents", weights="./absent")
    with pytest.raises(VgAssetsError, match="absent does not exist"):
        Build.run(project.plan())
    assert "Every id is a number" in caplog.text
    assert "evaluation cache" in caplog.text
