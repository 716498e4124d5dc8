"""The ways in from Python."""

import shutil
import subprocess
import sys

import dagster as dg
import pytest
import yaml

import vg_assets
from vg_assets.errors import VgAssetsError
from vg_assets_tests.project import flip_bit, toy

SCRIPT = """
import vg_assets

(built,) = vg_assets.build("vg_assets.yaml", "vgg", "val")
print(built["rows"], built["path"])
"""


def test_build_runs_from_a_script_with_no_main_guard(project):
    project.add_clips(2)
    project.add_clips(1, "val")
    (project.save().parent / "script.py").write_text(SCRIPT)
    ran = subprocess.run([sys.executable, "script.py"], cwd=project.folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout == f"1 {project.version('val').path}\n"
    assert not project.current().exists()


def test_build_raises_with_the_cause(project, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    project.write_captions([("absent", "caption")])
    with pytest.raises(VgAssetsError, match=r"vgg/train failed. None of the 1 rows matches"):
        vg_assets.build(project.save())


def test_the_component_loads_from_a_defs_file(project, tmp_path, monkeypatch):
    project.add_clips(1)
    project.save()
    (folder := tmp_path / "mine/defs/features").mkdir(parents=True)
    (folder / "defs.yaml").write_text(
        "type: vg_assets.VgAssetsComponent\nattributes:\n  config: ../../../project/vg_assets.yaml\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    for package in ("mine", "mine/defs"):
        (tmp_path / package / "__init__.py").touch()
    (tmp_path / "pyproject.toml").write_text(
        '[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "mine"\n'
    )
    definitions = dg.load_from_defs_folder(path_within_project=tmp_path / "mine")
    assert definitions.resolve_job_def("build_vgg").execute_in_process(partition_key="train").success
    assert len(project.table()) == 1


def test_loading_the_definitions_reads_no_caption_file_and_no_checkpoint(project):
    project.add_clips(1)
    (project.folder / "gain.txt").write_text("2")
    project.dataset["encoders"]["clip_features"] = toy("clip_features", weights="gain.txt")
    project.dataset |= {"splits": {}, "captions": "train.tsv"}
    config, opened = project.save(), []
    sys.addaudithook(
        lambda event, given: event == "open" and opened is not None and opened.append(str(given[0]))
    )
    vg_assets.build_definitions(config)
    names, opened = {name.rpartition("/")[2] for name in opened}, None
    assert names & {"vg_assets.yaml", "train.tsv", "gain.txt"} == {"vg_assets.yaml"}


def test_a_copied_version_has_its_config_and_is_verified_without_one(project, cli, tmp_path):
    project.add_clips(2)
    project.dataset["filter"] = "fps > 1"
    project.build()
    copy = shutil.copytree(project.current(), tmp_path / "elsewhere/copy")
    dataset = yaml.safe_load((copy / "config.yaml").read_text())["datasets"]["vgg"]
    assert (dataset["filter"], dataset["media"]) == ("fps > 1", str(project.media))
    project.config_file.unlink()
    assert "up to date" in cli(tmp_path, "status", "--config", copy / "config.yaml").out

    shutil.rmtree(project.folder)
    assert cli(copy.parent, "verify", "copy").code == 0
    flip_bit(copy / "memmap/mean.memmap", 81)
    assert "audio_latents does not match its checksums at c1" in cli(copy, "verify", ".").err
