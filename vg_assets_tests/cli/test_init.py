import re

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vg_assets.config import load_config
from vg_assets.demo.clips import write_sound
from vg_assets.media.write import write_video
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.owner import claim
from vg_assets.pipeline.survey.config_text import with_dataset
from vg_assets.pipeline.survey.footage import CAPTIONER
from vg_assets.recipes.lengths import frame_counts, one_duration
from vg_assets_tests.project import Project


def written(project, name="vgg"):
    return yaml.safe_load(project.config_file.read_text())["datasets"][name]


def selected(config_file, name="vgg"):
    return Build.of(load_config(config_file), name, "train").tables.selected


def add_clip(project, name, **options):
    project.write_clip(name, 0, **options)
    (project.media / f"{name}.txt").write_text("a sidecar")


def test_init_writes_a_config_that_builds(project, cli, tiny_models):
    project.write_captions(
        [*project.add_clips(3), *[("c0", f"again {n}") for n in range(7)], ("absent", "x")]
    )
    project.add_clips(2, "my-val", first=3)
    ran = cli(project.folder, "init", "media", "train.tsv", "my-val.tsv")
    assert "train: 10 of 11 rows can be used.\n  1 missing_file (such as absent" in ran.out
    assert (ran.code, ran.out.splitlines()[-1]) == (0, "Wrote vg_assets.yaml. Next: vg-assets build")
    assert written(project) == {
        "recipe": "mmaudio-16k",
        "media": "media",
        "splits": {"train": "train.tsv", "val": "my-val.tsv"},
        "duration": 1,
    }
    again = Project(project.folder, **written(project), encoders={}, models=tiny_models, max_rejected=0.1)
    assert again.build()["sync_features"] == 3


def test_silent_footage_and_stills_get_wan_at_their_own_lengths(project, cli):
    add_clip(project, "a", seconds=4, sound=False)
    assert cli(project.folder, "init", "media").code == 0
    assert written(project) == {"recipe": "wan", "media": "media", "splits": {"train": "media"}, "frames": 61}

    project.config_file.unlink()
    add_clip(project, "b", sound=False)
    Image.new("RGB", (90, 160)).save(project.media / "c.png")
    (project.media / "c.txt").write_text("a still")
    assert cli(project.folder, "init", "media").code == 0
    assert selected(project.config_file).rows["bucket"].tolist() == ["61x480x832", "17x480x832", "1x832x480"]


def test_a_silent_track_counts_as_no_sound(project, cli):
    write_video(
        project.media / "a.mp4", np.zeros((30, 32, 48, 3), np.uint8), 25, np.zeros(20000, "f4"), 16000
    )
    ran = cli(project.folder, "init", "media", "--recipe", "mmaudio-16k")
    assert (ran.code, project.config_file.exists()) == (1, False)
    assert "1 silent_audio" in ran.out
    assert "With --recipe wan" in ran.err
    assert cli(project.folder, "init", "media").code == 0
    assert written(project)["recipe"] == "wan"


def test_sound_files_with_covers_and_named_columns(project, cli):
    write_sound(project.media / "00008004.flac", 0, seconds=8.2, sample_rate=8000)
    Image.new("RGB", (8, 8)).save(project.media / "00008004.jpg")
    (project.folder / "list.csv").write_text("key,words,notes\n00008004,a tune,none\n")
    assert re.search("(?s)'key'.*--column", cli(project.folder, "init", "media", "list.csv").err)
    columns = "--column", "id=key", "--column", "caption=words"
    assert cli(project.folder, "init", "media", "list.csv", *columns).code == 0
    assert written(project)["recipe"] == "mmaudio-audio-16k"


@pytest.mark.parametrize(
    ("bad", "found"),
    [
        ("absent", "missing_file"),
        ("mute", "no_audio"),
        ("brief", "too_short"),
        ("blank", "no_caption"),
        ("still", "still.png is a still image"),
    ],
)
def test_each_remedy_makes_the_config_build(project, cli, bad, found):
    project.write_clip("mute", 0, sound=False)
    project.write_clip("brief", 0, seconds=0.4)
    project.write_clip("blank", 0)
    Image.new("RGB", (8, 8)).save(project.media / "still.png")
    project.write_captions([*project.add_clips(1), (bad, "" if bad == "blank" else "x")])
    ran = cli(project.folder, "init", "media", "train.tsv", "--recipe", "mmaudio-16k")
    assert ran.code == 1
    assert found in ran.out
    assert "Next:" not in ran.out + ran.err
    assert "max_rejected" not in written(project)
    with project.config_file.open("a") as file:
        file.write(f"    {re.search('`(filter: .*?)`', ran.err)[1]}\n")
    table = selected(project.config_file)
    assert (table.rows["reason"].tolist(), table.rejected_share) == (["", "filtered"], 0)


def test_a_file_that_is_already_cut_is_usable(project, cli):
    project.write_clip("a", 0, seconds=4, sound=False)
    write_sound(project.media / "tune.flac", 0, seconds=1)
    (project.folder / "cuts.csv").write_text("id,caption,start,end\na,x,30,34\n")
    ran = cli(project.folder, "init", "media", "cuts.csv")
    assert "1 of 1 rows can be used" in ran.out
    assert "wan uses no files of these kinds: tune.flac" in ran.out


def test_stills_are_named_where_the_recipe_takes_none(project, cli):
    Image.new("RGB", (8, 8)).save(project.media / "a.png")
    ran = cli(project.folder, "init", "media", "--recipe", "mmaudio-16k")
    assert "still images, which mmaudio-16k cannot use. Try --recipe wan" in ran.err


def test_a_folder_without_captions(project, cli):
    project.write_clip("my_cat/a", 0, sound=False)
    assert "the folder's name, 'my cat'" in cli(project.folder, "init", "media/my_cat").out
    assert written(project)["default_caption"] == "my cat"
    assert written(project)["captioner"] == {"model": CAPTIONER}
    assert "clips" not in written(project)

    project.config_file.unlink()
    (project.media / "labels.csv").write_text("id,label\na,a cat\n")
    assert "contains labels.csv" in cli(project.folder, "init", "media").err
    assert cli(project.folder, "init", "media", "--default-caption", "no: 1").code == 0
    assert selected(project.config_file).rows["caption"].tolist() == ["no: 1"]


def test_raw_footage_is_cut_scored_and_captioned(project, cli):
    project.write_clip("a", 0, seconds=16)
    assert "1 of 1 files can be used" in cli(project.folder, "init", "media").out
    found = written(project)
    assert (found["recipe"], found["clips"], found["crop_bars"]) == ("wan", "shots", True)
    assert {"scores", "captioner"} <= found.keys()

    project.config_file.unlink()
    (project.media / "a.txt").write_text("a sidecar")
    assert cli(project.folder, "init", "media").code == 0
    assert written(project).keys() == {"recipe", "media", "splits"}

    project.config_file.unlink()
    add_clip(project, "a", seconds=31)
    project.write_clip("b", 1, seconds=9)
    assert cli(project.folder, "init", "media").code == 0
    assert written(project).keys() == {
        "recipe",
        "media",
        "splits",
        "clips",
        "crop_bars",
        "scores",
        "captioner",
    }


def test_a_second_dataset_goes_with_the_first(project, cli):
    (project.folder / "my sounds").mkdir()
    write_sound(project.folder / "my sounds/a.flac", 0, seconds=8.2, sample_rate=8000)
    before = (
        "# mine\ndatasets:\n  vgg:\n    recipe: mmaudio-44k  # fine\n    media: media\n    captions: a.tsv\n"
    )
    before += "    models: {clip: ./clip, sync: ./sync}\n"
    project.config_file.write_text(before)
    project.config_file.chmod(0o640)
    assert "Next: vg-assets build my_sounds" in cli(project.folder, "init", "my sounds").out
    assert project.config_file.read_text().startswith(before)
    assert project.config_file.stat().st_mode & 0o777 == 0o640
    added = written(project, "my_sounds")
    assert (added["recipe"], added["models"]) == ("mmaudio-audio-44k", {"clip": "./clip"})
    assert "exists already" in cli(project.folder, "init", "my sounds").err
    assert "Choose another with --name" in cli(project.folder, "init", "my sounds", "--name", "vgg").err


def test_short_sounds_get_a_duration_unless_another_dataset_fixes_it(project, cli):
    write_sound(project.media / "a.flac", 0, seconds=5, sample_rate=8000)
    assert cli(project.folder, "init", "media").code == 0
    assert (written(project)["duration"], selected(project.config_file).good.all()) == (4, True)

    project.config_file.write_text("datasets:\n  vgg: {recipe: mmaudio-16k, media: v, captions: v.tsv}\n")
    ran = cli(project.folder, "init", "media")
    assert (ran.code, "`duration: 4` would fit these clips" in ran.out) == (1, True)


def test_a_second_config_takes_no_name_of_the_first(project, cli):
    add_clip(project, "a", sound=False)
    for file, name in (("vg_assets.yaml", "vgg"), ("other.yaml", "media"), ("third.yml", "media_2")):
        assert cli(project.folder, "init", "media", "--config", file).code == 0
        assert list(load_config(file).datasets) == [name]
    for file in project.folder.glob("*.y*ml"):
        claim(Build.of(config := load_config(file), *config.datasets, "train").split)
    elsewhere = project.folder / "sub/vg_assets.yaml"
    elsewhere.parent.mkdir()
    elsewhere.write_text("output: ../features\ndatasets:\n  own: {recipe: wan, media: a, captions: a.csv}\n")
    assert "Added media_3" in cli(elsewhere.parent, "init", "../media").out


@pytest.mark.parametrize(
    ("head", "added", "tail"),
    [
        ("datasets:\n  a:\n    x: 1  # why\n    # y: 2\n", "  b:\n    x: 'no'\n", "\n# cards\ncompute: {}\n"),
        ("datasets:\n    a:\n        x: 1", "\n    b:\n        x: 'no'\n", ""),
        ("\ufeff# é\r\ndatasets:\r\n  a: {x: 1}\r\n", "  b:\r\n    x: 'no'\r\n", "output: o\r\n"),
        ("---\ndatasets:\n  a: &a\n    x: >\n      text\n  c: *a\n", "  b:\n    x: 'no'\n", "...\n"),
        ("datasets: {", '"b": {"x": "no"}, ', "a: {x: 1}}  # short\n"),
    ],
)
def test_only_the_new_lines_are_added(head, added, tail):
    assert with_dataset((head + tail).encode(), "b", {"x": "no"}).decode() == head + added + tail


def test_a_config_that_would_change_its_meaning_is_left():
    assert with_dataset(b"datasets:\n  a:\n    x: |+\n      text\n\noutput: o\n", "b", {"x": 1}) is None


@settings(derandomize=True, max_examples=50, database=None, deadline=None)
@given(st.lists(st.integers(9, 200), min_size=1), st.sampled_from([4, 8]))
def test_chosen_frame_counts_take_every_clip(available, step):
    counts = frame_counts(available, 81, step)
    assert counts[-1] <= min(available)
    assert len(counts) <= 4
    assert all(count % step == 1 and count <= 81 for count in counts)
    assert (81 in counts) == (max(available) >= 81)


@pytest.mark.parametrize(
    ("seconds", "duration"),
    [([10] * 99 + [2], 8), ([10] * 7 + [5.5] * 3, 5), ([10] * 8 + [1.2] * 2, 8), ([0.3], 8), ([], 8)],
)
def test_a_few_short_clips_do_not_shorten_the_rest(seconds, duration):
    assert one_duration(seconds, 8.0, 0.05) == duration
