import os
import subprocess
import sys
from pathlib import Path

import dagster as dg
import numpy as np
import pytest

from vg_assets import build_definitions
from vg_assets.config import load_config
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.selection import choose_splits
from vg_assets_tests.defs.runs import materialize, materialized
from vg_assets_tests.project import MEDIA_ASSETS, toy

GRAPH = {
    "captions": set(),
    "clip_index": {"captions"},
    "select": {"clip_index"},
    **{asset: {"select"} for asset in ("text_latents", *MEDIA_ASSETS)},
    "training_set": {"inputs", "select", "text_latents", *MEDIA_ASSETS},
    "latent_stats": {"training_set"},
    "previews": {"training_set"},
}


def specs(project):
    return {spec.key.path[1]: spec for spec in build_definitions(project.save()).resolve_all_asset_specs()}


def test_the_graph(project):
    project.add_clips(1)
    project.add_clips(1, "val")
    found = specs(project)
    assert found.pop("inputs").partitions_def.get_partition_keys() == ["train", "val"]
    assert {name: {dep.asset_key.path[1] for dep in spec.deps} for name, spec in found.items()} == GRAPH
    for spec in found.values():
        assert spec.description.startswith("One row is")
        assert spec.partitions_def.get_partition_keys() == ["train", "val"]
        assert spec.automation_condition is None
    assert [sensor.name for sensor in build_definitions(project.save()).sensors] == ["look_vgg"]


def test_several_datasets_merge_into_a_users_project(project):
    @dg.asset(deps=[dg.AssetKey(["vgg", "training_set"])])
    def model():
        pass

    project.add_clips(1)
    project.other_datasets["video"] = {
        "recipe": "wan",
        "media": "media",
        "captions": "train.tsv",
        "watch": True,
    }
    theirs = dg.Definitions(assets=[model], executor=dg.multiprocess_executor)
    merged = dg.Definitions.merge(theirs, build_definitions(project.save()))
    dg.Definitions.validate_loadable(merged)
    assert dg.AssetKey(["video", "video_latents"]) in {spec.key for spec in merged.resolve_all_asset_specs()}


def test_every_materialization_says_what_it_holds(project):
    project.add_clips(3)
    result = materialize(project)
    assert result.success
    found = materialized(result)
    assert found.keys() == GRAPH.keys()
    for name, event in found.items():
        assert event.metadata["dagster/column_schema"].schema.columns, name
        assert event.metadata["dagster/partition_row_count"].value > 0, name
        assert (project.output / event.metadata["path"].path).exists(), name
    assert project.version().manifest.dagster_run == result.run_id

    mean = project.tensors()["mean"].astype(np.float64)
    channels = [record.data for record in found["latent_stats"].metadata["by channel"].records]
    np.testing.assert_allclose([each["mean"] for each in channels], mean.mean((0, 1)), rtol=1e-12)
    np.testing.assert_allclose([each["std"] for each in channels], mean.std((0, 1), ddof=1), rtol=1e-12)

    project.dataset["encoders"]["sync_features"] = toy("sync_features", gain=2.0)
    again = materialized(materialize(project))
    shown = {name: value.value for name, value in again["sync_features"].metadata.items()}
    assert (shown["computed"], shown["reused"]) == (3, 0)
    assert shown["changed since the current version"] == "gain: 1.0 -> 2.0"
    assert (
        again["training_set"].metadata["changed"].value
        == "- sync_features recomputed (gain: 1.0 -> 2.0): c0, c1, c2"
    )
    versions = [
        {name: event.tags["dagster/data_version"] for name, event in run.items()} for run in (found, again)
    ]
    assert {name for name in GRAPH if versions[0][name] != versions[1][name]} - {"previews"} == {
        "sync_features",
        "training_set",
    }


def test_a_versions_event_names_what_it_was_made_from(project):
    rows = project.add_clips(2)
    (project.folder / "gain.txt").write_text("2")
    project.dataset["encoders"]["clip_features"]["weights"] = "./gain.txt"
    project.build()
    project.write_clip("![a](b)", 5)
    project.write_captions([rows[0], ("c1", "edited"), ("![a](b)", "new")])
    found = materialized(materialize(project))
    shown, version = {name: v.value for name, v in found["training_set"].metadata.items()}, project.version()
    assert shown["path"] == str(project.output / "vgg/train/versions" / version.name)
    assert (shown["caption files"], shown["media"]) == (str(project.folder / "train.tsv"), str(project.media))
    assert f"clip_features: {project.folder / 'gain.txt'} (SHA-256 " in shown["weights"]
    assert shown["config"]["datasets"]["vgg"]["max_rejected"] == 0.5
    assert shown["compare versions"] == "/explore/vgg/train"
    assert shown["explore the rows"] == f"/explore/vgg/train/{version.name}"
    assert shown["changed"].split("\n") == [
        "- ` added: ![a](b) `",
        "- text_latents recomputed (caption changed): c1",
    ]
    seconds = [value for name, value in shown.items() if name.startswith("seconds")]
    assert seconds
    assert seconds == [float(f"{value:.3g}") for value in seconds]
    assert "spread by position" not in found["latent_stats"].metadata


def test_any_selection_can_be_materialized(project):
    project.add_clips(2)
    assert list(materialized(materialize(project, only=["clip_features"]))) == ["clip_features"]
    (failure,) = materialize(project, only=["training_set"]).get_step_failure_events()
    assert "Materialize text_latents first" in failure.step_failure_data.user_failure_data.description
    assert materialize(
        project, only=["text_latents", "audio_latents", "sync_features", "training_set"]
    ).success
    assert len(project.table()) == 2
    assert project.build() == {}


def test_code_versions_follow_weights_and_settings(project):
    project.add_clips(1)
    (weights := project.folder / "gain.txt").write_text("2")
    project.dataset["encoders"]["clip_features"] = toy("clip_features", weights="gain.txt")
    before = specs(project)
    weights.write_text("3")
    project.dataset["encoders"]["audio_latents"] = toy("audio_latents", seconds=0.5)
    changed = {
        name for name, spec in specs(project).items() if spec.code_version != before[name].code_version
    }
    assert changed == {"clip_features", "audio_latents"}


def test_progress_is_in_the_run_log(project):
    project.add_clips(2)
    instance = dg.DagsterInstance.ephemeral()
    result = materialize(project, only=["captions", "text_latents"], instance=instance)
    lines = [entry.user_message for entry in instance.all_logs(result.run_id)]
    assert any("3 of 3 captions" in line and "a second" in line and "left" in line for line in lines)


def test_splits_come_from_a_split_column(project):
    project.add_clips(4)
    (project.folder / "all.csv").write_text("id,caption,split\nc0,a,Train\nc1,b,test\nc2,c,train\nc3,d,\n")
    project.dataset |= {"splits": {}, "captions": "all.csv"}
    assert materialize(project, only=["captions"]).success  # loading the definitions reads no caption file
    assert specs(project)["captions"].partitions_def.get_partition_keys() == ["train", "test"]
    for split, ids, rejected in (("train", ["c0", "c2"], {"c3": "bad_row"}), ("test", ["c1"], {})):
        project.build(split)
        assert (project.table(split=split)["id"].tolist(), project.rejected(split)) == (ids, rejected)

    (project.folder / "all.csv").write_text("id,caption,split\nc0,a,../../outside\n")
    with pytest.raises(VgAssetsError, match="cannot name a folder"):
        choose_splits(load_config(project.save()), None, None)


def test_a_bad_schedule_is_named(project):
    project.add_clips(1)
    project.dataset["schedule"] = "nightly"
    with pytest.raises(VgAssetsError, match="schedule 'nightly'"):
        specs(project)


def test_only_the_changed_split_shows_as_unsynced(project, tmp_path):
    """Asked as the UI asks it."""
    rows = project.add_clips(2)
    project.add_clips(1, "val")
    query = """{ assetNodeOrError(assetKey: {path: ["vgg", "text_latents"]}) {
        ... on AssetNode { staleStatusByPartition(partitions: ["train", "val"]) } } }"""
    with dg.DagsterInstance.local_temp(str(tmp_path), {"telemetry": {"enabled": False}}) as instance:
        for split in ("train", "val"):
            materialize(project, split, ["captions", "clip_index", "select", "text_latents"], instance)
        project.write_captions([rows[0], ("c1", "edited")])
        for split in ("train", "val"):
            materialize(project, split, ["captions", "clip_index", "select"], instance)
    command = [Path(sys.executable).with_name("dagster-graphql"), "-m", "vg_assets.definitions", "-t", query]
    environment = os.environ | {"DAGSTER_HOME": str(tmp_path), "VG_ASSETS_CONFIG": str(project.config_file)}
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    answer = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert '["STALE", "FRESH"]' in answer.stdout, answer
