"""What the UI is told between runs, and by which events."""

from types import SimpleNamespace

import dagster as dg
import pytest

from vg_assets import build_definitions
from vg_assets.defs import freshness
from vg_assets.defs.launch import QUIET
from vg_assets_tests.defs.runs import materialize, materialized

TRAINING_SET = dg.AssetKey(["vgg", "training_set"])
FRESH = "Every split is up to date."


@pytest.fixture
def instance():
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        yield instance


@pytest.fixture
def look(project, instance, monkeypatch):
    """One tick, a minute after the last. Gives what the check `up_to_date` then says."""
    project.add_clips(2)
    project.add_clips(1, "val", first=2)
    (project.folder / "gain.txt").write_text("1")
    project.dataset["encoders"]["clip_features"]["weights"] = "./gain.txt"
    project.dataset["preview_rows"] = 0
    clock = SimpleNamespace(now=0.0, time=lambda: clock.now)
    monkeypatch.setattr(freshness, "time", clock)
    sensor, cursor = None, None

    def tick():
        nonlocal sensor, cursor
        clock.now += 60
        sensor = sensor or build_definitions(project.save()).resolve_sensor_def("look_vgg")
        project.save()
        result = sensor.evaluate_tick(dg.build_sensor_context(instance, cursor))
        assert not result.run_requests
        cursor = result.cursor
        for event in result.asset_events:
            instance.report_runless_asset_event(event)
        return last_result(instance, "training_set", "up_to_date").description

    return tick


def last_result(instance, asset, name):
    key = dg.AssetCheckKey(dg.AssetKey(["vgg", asset]), name)
    return instance.event_log_storage.get_latest_asset_check_execution_by_key([key])[key].evaluation


def unsynced(project, instance):
    """By the code that answers the UI."""
    from dagster._core.definitions.data_version import CachingStaleStatusResolver
    from dagster._core.loader import LoadingContextForTest

    graph = build_definitions(project.save()).resolve_asset_graph()
    resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    return [split for split in ("train", "val") if resolver.get_status(TRAINING_SET, split).value == "STALE"]


def test_only_the_changed_split_is_out_of_date_until_it_is_built(project, instance, look):
    for split in ("train", "val"):
        materialize(project, split, instance=instance)
    assert (look(), unsynced(project, instance)) == (FRESH, [])

    project.write_clip("c9", 9)
    project.write_captions([("c0", "caption 0"), ("c1", "edited"), ("c9", "new")])
    stored = sorted(project.output.rglob("*"))
    assert look() == "- train is out of date: new rows: c9; edited captions: c1."
    assert unsynced(project, instance) == ["train"]
    assert sorted(project.output.rglob("*")) == stored

    materialize(project, instance=instance)
    assert unsynced(project, instance) == []
    assert (look(), unsynced(project, instance)) == (FRESH, [])

    (project.folder / "gain.txt").write_text("2")
    assert look().count("differ in the weights of clip_features.") == 2
    assert unsynced(project, instance) == ["train", "val"]


def test_each_kind_of_change_is_named_and_is_gone_when_undone(project, look):
    for split in ("train", "val"):
        assert f"{split} is out of date: not built." in look()
        project.build(split)
    (excluded := project.folder / "vgg.excluded.txt").write_text("c2\nunknown\n")
    assert look() == "- val is out of date: edits in vgg.excluded.txt: c2."
    excluded.unlink()
    project.write_captions([("c0", "caption 0")])
    assert look() == "- train is out of date: removed rows: c1."
    project.write_captions([("c0", "caption 0"), ("c1", "caption 1")])
    project.dataset["filter"] = "width > 1"
    assert look().count("differ in the setting filter.") == 2
    project.dataset["filter"] = None
    project.dataset["max_rejected"] = 0.4
    project.write_clip("unlisted", 7)
    assert look() == FRESH
    project.write_clip("c2", 8)
    assert look() == "- val is out of date: changed files: c2."
    project.dataset["durration"] = 1
    assert "unknown setting" in look()


def test_an_edit_counts_on_its_own_side_of_a_holdout(project, look):
    rows = project.add_clips(6)
    project.dataset |= {"splits": {"train": "train.tsv"}, "holdout": {"val": 0.5}}
    for split in ("train", "val"):
        project.build(split)
    held = project.table(split="val")["id"][0]
    project.write_captions([(name, "edited" if name == held else caption) for name, caption in rows])
    assert look() == f"- val is out of date: edited captions: {held}."


def test_an_idle_look_reads_no_caption_and_adds_no_event(project, instance, look, monkeypatch):
    project.build()
    look()
    last = instance.event_log_storage.get_maximum_record_id()
    monkeypatch.setattr(freshness, "source_changes", None)
    look()
    assert instance.event_log_storage.get_maximum_record_id() == last


def test_remote_sources_get_no_request(project, look, monkeypatch):
    project.build()
    project.dataset["media"] = "memory://clips"
    monkeypatch.setattr(freshness, "listing_stamp", None)
    assert freshness.REMOTE in look()


def test_a_restored_version_and_other_weights_show_as_they_are(project, instance, look, cli):
    first = materialized(materialize(project, instance=instance))["training_set"].metadata
    (project.folder / "other.txt").write_text("2")
    sources = {"vgg.encoders.clip_features": str(project.folder / "other.txt")}
    second = materialized(materialize(project, instance=instance, vg_models={"sources": sources}))
    assert "other.txt" in second["training_set"].metadata["weights"].value
    assert "the weights of clip_features." in look()
    assert unsynced(project, instance) == ["train"]

    assert cli(project, "restore", "vgg", "train", "v1").code == 0
    assert f"{first['version'].value} was restored" in look()
    shown = instance.get_latest_materialization_event(TRAINING_SET).asset_materialization
    for name in ("version", "path", "weights", "config"):
        assert shown.metadata[name] == first[name]
    assert unsynced(project, instance) == ["train"]


def test_a_failure_stays_the_last_result_when_another_split_passes(project, instance, look):
    project.write_captions([("c0", "a"), ("absent", "b"), ("gone", "c")])
    for split in ("train", "val"):
        materialize(project, split, ["captions", "clip_index"], instance)
    look()
    shown = last_result(instance, "clip_index", "share_rejected")
    assert not shown.passed
    assert shown.description.startswith("- train: 66.7% of the rows are rejected")

    project.add_clips(2)
    materialize(project, "train", ["captions", "clip_index"], instance)
    look()
    assert last_result(instance, "clip_index", "share_rejected").passed


def test_execute_all_checks_every_split(project, instance):
    project.write_captions([*project.add_clips(2), ("absent", "b")])
    project.add_clips(1, "val", first=2)
    for split in ("train", "val"):
        materialize(project, split, ["captions", "clip_index"], instance)
    key = dg.AssetCheckKey(dg.AssetKey(["vgg", "clip_index"]), "share_rejected")

    def execute():
        job = build_definitions(project.save()).resolve_job_def("build_vgg")
        job = job.get_subset(asset_selection=set(), asset_check_selection={key})
        result = job.execute_in_process(QUIET, instance, raise_on_error=False)
        infos = instance.event_log_storage.get_asset_check_partition_info([key], None, ["train", "val"])
        assert all(info.is_current for info in infos)
        return result.success, {info.partition_key: info.latest_execution_status.value for info in infos}

    assert execute() == (True, {"train": "SUCCEEDED", "val": "SUCCEEDED"})
    project.dataset["max_rejected"] = 0.1
    assert execute() == (False, {"train": "FAILED", "val": "SUCCEEDED"})
