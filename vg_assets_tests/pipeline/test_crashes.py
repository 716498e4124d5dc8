import json
import signal
import subprocess
import sys
import threading

import dagster as dg
import psutil
import pytest

from vg_assets.defs.scope import GPU_POOL
from vg_assets_tests.project import Project, assert_same_set, is_gone, wait_until


@pytest.mark.parametrize(
    ("scenario", "step", "least"),
    [
        ("addition", 9, {"encoding": 3, "publishing": 8}),
        ("first", 11, {"publishing": 8}),
        ("upkeep", 7, {"packing": 4, "restoring": 8}),
    ],
)
def test_a_kill_at_any_change_to_the_disk_loses_nothing_and_publishes_nothing_by_half(
    tmp_path, scenario, step, least
):
    command = [sys.executable, "-m", "vg_assets_tests.pipeline.kill_points", tmp_path, scenario, str(step)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    stages = json.loads(result.stdout)
    assert all(stages.count(stage) >= count for stage, count in least.items()), stages


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_build_leaves_no_process_or_pool_slot_and_its_shards_are_reused(
    project, fault, cli, number
):
    project.add_clips(12)
    fault("Sync:sleep:0.5")
    with project.popen("build", stderr=subprocess.PIPE) as build:
        wait_until(lambda: list(project.output.glob(".store/features/*/shards/*/mean.memmap")))
        children = psutil.Process(build.pid).children(recursive=True)
        build.send_signal(number)
        assert "Traceback" not in build.communicate()[1]
    assert build.returncode != 0
    assert children
    wait_until(lambda: all(map(is_gone, children)), 30)
    assert not project.current().exists()

    fault("")
    (summary,) = json.loads(cli(project, "build", "--json").out)
    assert summary["reused"]["audio_latents"] > 0
    assert summary["reused"]["audio_latents"] + summary["computed"]["audio_latents"] == summary["rows"] == 12
    with dg.DagsterInstance.from_config(str(project.folder / ".dagster")) as instance:
        assert [run.is_success for run in instance.get_runs() if run.is_finished] == [True, False]
        assert instance.event_log_storage.get_concurrency_info(GPU_POOL).active_slot_count == 0


def test_two_builds_of_one_split_at_once(project, tmp_path, fault):
    (clean := Project(tmp_path / "clean")).add_clips(6)
    clean.build()
    project.add_clips(6)
    fault("Sync:sleep:0.02")
    plans, errors = [project.plan(), project.plan()], []
    project.plan = lambda *_: plans.pop()

    def build():
        try:
            project.build()
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=build) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert errors == []
    assert_same_set(project, clean)
    assert len(list(project.current().resolve().parent.iterdir())) == 1
