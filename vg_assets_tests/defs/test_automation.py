import os
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import psutil
import pytest
from dagster_graphql import DagsterGraphQLClient

from vg_assets import build_definitions
from vg_assets_tests import toys
from vg_assets_tests.project import is_gone, wait_until
from vg_assets_tests.ui import running_ui


@pytest.fixture
def tick(project):
    """One tick of the watch sensor; gives the splits that it asks for."""
    project.add_clips(2)
    project.add_clips(1, "val", first=2)
    project.dataset["watch"] = True
    definitions, cursor = build_definitions(project.save()), None

    def run():
        nonlocal cursor
        context = dg.build_sensor_context(run.instance, cursor, definitions=definitions)
        result = definitions.resolve_sensor_def("watch_vgg").evaluate_tick(context)
        cursor, run.said = result.cursor, result.skip_message
        return [request.partition_key for request in result.run_requests]

    run.instance = dg.DagsterInstance.ephemeral()
    run.job = definitions.resolve_job_def("build_vgg")
    return run


def test_the_sensor_asks_once_for_the_split_that_changed_when_it_is_at_rest(project, tick):
    project.build()
    assert [tick(), tick(), tick()] == [[], ["val"], []]
    for seed in (5, 6):
        project.write_clip("c0", seed)
        assert tick() == []
    assert [tick(), tick()] == [["train"], []]
    project.write_clip("unlisted", 7)
    assert [tick(), tick()] == [[], []]


def test_the_sensor_says_that_a_split_is_not_built_and_tries_again_with_a_new_config(project, tick):
    project.build("val")
    project.dataset["data_dim"] = {"latent_dim": 20}
    project.save()
    assert [tick(), tick(), tick(), tick()] == [[], ["train"], [], []]
    assert tick.said.startswith("train: not built")
    del project.dataset["data_dim"]
    project.save()
    assert [tick(), tick(), tick()] == [[], ["train"], []]
    project.build()
    assert (tick(), tick.said) == ([], "Nothing has changed.")

    (project.folder / "train.tsv").write_text("id\tlabel\tsplit\nc0\ta\tval\n")
    for _ in range(4):
        assert tick() == []
    assert "no row of 'train'" in tick.said


def test_the_sensor_does_not_pile_up_runs(tick):
    tags = {"dagster/partition": "train"}
    run = tick.instance.create_run_for_job(tick.job, status=dg.DagsterRunStatus.STARTED, tags=tags)
    assert [tick(), tick(), tick()] == [[], ["val"], []]
    tick.instance.report_run_failed(run)
    assert tick() == ["train"]


def test_the_schedule_skips_a_split_that_is_being_built(project):
    project.add_clips(1)
    project.add_clips(1, "val")
    project.dataset["schedule"] = "0 2 * * *"
    definitions, instance = build_definitions(project.save()), dg.DagsterInstance.ephemeral()
    training_set, start, cursor, asked = (
        dg.AssetKey(["vgg", "training_set"]),
        datetime(2030, 1, 1, 1, tzinfo=UTC),
        None,
        [],
    )
    for hours in (0, 2, 3, 26):
        if hours == 26:
            job, tags = definitions.resolve_job_def("build_vgg"), {"dagster/partition": "train"}
            instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags=tags)
        result = dg.evaluate_automation_conditions(
            definitions, instance, cursor=cursor, evaluation_time=start + timedelta(hours=hours)
        )
        cursor = result.cursor
        asked.append(sorted(result.get_requested_partitions(training_set)))
    assert asked == [[], ["train", "val"], [], ["val"]]


@dataclass(frozen=True, kw_only=True)
class Endless(toys.Sync):
    sign: str

    def encode(self, model, batch):
        Path(self.sign).write_text(str(os.getpid()))
        time.sleep(3600)


def test_a_real_daemon_cancels_a_run_and_runs_a_scheduled_backfill_and_the_sensor(project):
    project.add_clips(2)
    project.add_clips(1, "val", first=2)
    project.dataset["preview_rows"] = 0
    project.other_datasets["watched"] = project.dataset | {
        "watch": True,
        "watch_seconds": 1,
        "splits": {"only": "val.tsv"},
    }
    endless = {"sync_features": {"encoder": f"{__name__}:Endless", "sign": str(project.folder / "started")}}
    project.other_datasets["endless"] = project.dataset | {"encoders": project.dataset["encoders"] | endless}
    project.dataset["schedule"] = "* * * * *"
    with running_ui(project) as url:
        client = DagsterGraphQLClient(url.removeprefix("http://"))
        cancelled = client.submit_job_execution("build_endless", tags={"dagster/partition": "train"})
        wait_until(lambda: (sign := project.folder / "started").exists() and sign.read_text())
        process = psutil.Process(int((project.folder / "started").read_text()))
        processes = [process, *process.children(recursive=True)]
        client.terminate_run(cancelled)
        wait_until(lambda: all(map(is_gone, processes)))
        assert client.get_run_status(cancelled) == dg.DagsterRunStatus.CANCELED

        # The runs below need the pool's one slot, which the cancelled run held.
        wait_until(lambda: project.current("only", "watched").exists())
        with dg.DagsterInstance.from_config(str(project.folder / ".dagster")) as instance:
            wait_until(lambda: any(b.status.value == "COMPLETED_SUCCESS" for b in instance.get_backfills()))
            backfill = instance.get_backfills()[-1]
            runs = instance.get_runs(dg.RunsFilter(tags={"dagster/backfill": backfill.backfill_id}))
            assert sorted(run.tags["dagster/partition"] for run in runs) == ["train", "val"]
            assert all(run.is_success for run in runs)
            assert instance.get_materialized_partitions(dg.AssetKey(["vgg", "previews"])) == {"train", "val"}
            assert [len(project.table(split=split)) for split in ("train", "val")] == [2, 1]
            assert len(instance.get_runs(dg.RunsFilter(job_name="build_watched"))) == 1
