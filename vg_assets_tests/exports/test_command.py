from pathlib import Path

import pytest

from vg_assets_tests.exports.sets import contents


def test_the_command_needs_no_model_and_prints_a_lasting_path(wan, cli):
    wan.dataset["models"] = {"pipeline": str(wan.folder / "gone")}
    ran = cli(wan, "export", "vgg", "musubi")
    config = wan.output / "vgg/train/exports/musubi" / wan.version().name / "dataset.toml"
    assert (ran.code, config.is_file()) == (0, True)
    assert f"--dataset_config {config} " in ran.out
    assert cli(wan, "export", "vgg", "clips").code == 0


def test_splits_and_versions(project, cli):
    project.add_clips(1, "val", first=5)
    project.build("val")
    for count in (1, 2):
        project.add_clips(count)
        project.build()
    assert cli(project, "export", "vgg", "webdataset", "--to", "all").code == 0
    assert {name.split("/")[0] for name in contents(project.folder / "all")} == {"train", "val"}
    ran = cli(project, "export", "vgg", "webdataset", "--split", "train", "--version", "v1", "--to", "old")
    assert ": 1 rows in" in ran.out
    assert Path("old/shards.json").is_file()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("musubi", "The format musubi does not suit the recipe mmaudio-16k: it takes wan."),
        ("clips", "A mmaudio-16k set can be exported as: webdataset."),
        ("musubi-tuner", "Did you mean 'musubi'?"),
    ],
)
def test_a_format_is_refused_by_name_before_any_work(project, cli, name, message):
    project.add_clips(1)
    assert message in cli(project, "export", "vgg", name).err
    project.dataset["export"] = [name]
    ran = cli(project, "build")
    assert (ran.code, message in ran.err, project.current().exists()) == (1, True, False)


def test_the_setting_exports_after_each_build(project, cli):
    project.dataset["export"] = "webdataset"
    for count in (1, 2):
        project.add_clips(count)
        ran = cli(project, "build")
        folder = project.output / "vgg/train/exports/webdataset" / project.version().name
        assert (ran.code, (folder / "shards.json").is_file()) == (0, True)
        assert f"root = '{folder}'" in ran.out
    assert cli(project, "gc").code == 0
    assert len(list(folder.parent.glob("v*/rows/*.tar"))) == 3
