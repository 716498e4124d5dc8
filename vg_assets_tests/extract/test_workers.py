"""Several worker processes on one machine."""

import signal
from collections import Counter

import numpy as np
import pytest

from vg_assets.errors import VgAssetsError
from vg_assets.extract import pools
from vg_assets.extract.compute import Compute
from vg_assets.extract.pools import LocalPool
from vg_assets.layouts.layout import TEXT
from vg_assets_tests.extract.stage import (
    ErrandWorker,
    assert_two_workers_match_one,
    errands,
    held_project,
    run_errands,
    stop_command,
)
from vg_assets_tests.project import assert_same_set
from vg_assets_tests.toys import caption_row

TWO = Compute(devices=["cpu"], workers=2)


def test_two_workers_publish_what_one_does(tmp_path, tiny_models, monkeypatch):
    assert_two_workers_match_one(tmp_path, tiny_models, monkeypatch, workers=2)


def test_a_killed_worker_costs_only_its_open_tasks(tmp_path, project, caplog):
    shaken, stage = held_project(tmp_path / "shaken", workers=2)
    build = shaken.plan()
    with stage.running(build.encode, build.split.dataset.media_assets):
        stage.held(2)[0].kill()
    assert build.tally.computed["clip_features"] == 12
    assert "was lost (killed by SIGKILL)" in caplog.text
    assert set(Counter(stage.signed("loaded")).values()) == {1}
    assert len(stage.signed("encoded")) <= 12 + 1

    shaken.compute["workers"] = 1
    assert shaken.build() == {}
    project.add_clips(12)
    project.build()
    assert_same_set(shaken, project)


def test_a_caption_that_keeps_killing_workers_is_rejected(project):
    project.add_clips(5)
    project.dataset["encoders"][TEXT] = {"encoder": "vg_assets_tests.extract.stage:DeadlyText"}
    project.compute["workers"] = 2
    project.plan().encode((TEXT,))

    project.compute["workers"] = 1
    build = project.plan()
    build.encode(build.split.dataset.media_assets)
    build.publish()
    assert project.rejected() == {"c2": "crashed"}
    expected = [caption_row(f"caption {number}") for number in (0, 1, 3, 4)]
    np.testing.assert_array_equal(project.tensors()["text_features"], expected)


def test_a_workers_error_arrives_as_its_message(tmp_path):
    with pytest.raises(VgAssetsError) as raised:
        run_errands(LocalPool(ErrandWorker, TWO, tmp_path), errands(9, faults={4: "The checkpoint is bad."}))
    assert str(raised.value) == "The checkpoint is bad."


@pytest.mark.parametrize(("name", "workers"), [("SIGINT", 1), ("SIGTERM", 2), ("SIGKILL", 2)])
def test_a_stopped_build_leaves_no_process(tmp_path, name, workers):
    project, stage = held_project(tmp_path, workers=workers)
    code, output = stop_command(project, stage, number := signal.Signals[name], workers)
    assert code == (-number if number == signal.SIGKILL else 1)
    assert "Traceback" not in output
    assert not project.current().exists()


@pytest.mark.parametrize(
    ("gpus", "settings", "configs"),
    [
        (4, {}, [(f"cuda:{n}", 7) for n in range(4)]),
        (4, {"workers": 2}, [("cuda:0", 15), ("cuda:1", 15)]),
        (2, {"workers": 4}, [("cuda:0", 7), ("cuda:1", 7)] * 2),
        (4, {"devices": ["cuda:3", "cuda:1"], "decode_workers": 5}, [("cuda:3", 5), ("cuda:1", 5)]),
        (2, {"devices": ["cuda"]}, [("cuda:0", 15), ("cuda:1", 15)]),
        (2, {"devices": ["cpu"], "workers": 2}, [("cpu", 16)] * 2),
        (0, {"workers": 2}, [("cpu", 16)] * 2),
    ],
)
def test_each_gpu_gets_a_worker_and_a_share_of_the_cores(tmp_path, monkeypatch, gpus, settings, configs):
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpus)
    monkeypatch.setattr("torch.cuda.is_available", lambda: gpus > 0)
    monkeypatch.setattr(pools, "usable_cores", lambda: 32)
    monkeypatch.setattr(pools, "_InChild", lambda worker, config: (config.device, config.decoders))
    pool = LocalPool(ErrandWorker, Compute(**settings), tmp_path)
    assert list(map(pool.start, range(pool.size()))) == configs


@pytest.mark.parametrize(
    ("gpus", "usable", "devices", "message"),
    [
        (0, False, ["cuda"], "names cuda, but the visible GPUs are: none"),
        (1, True, ["cuda:1"], "names cuda:1, but"),
        (1, False, None, "a GPU that PyTorch cannot use"),
    ],
)
def test_a_missing_gpu_is_an_error(monkeypatch, gpus, usable, devices, message):
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpus)
    monkeypatch.setattr("torch.cuda.is_available", lambda: usable)
    with pytest.raises(VgAssetsError, match=message):
        pools.local_devices(Compute(devices=devices))


@pytest.mark.parametrize(
    ("quota", "cores"), [("max 100000", 64), ("450000 100000", 5), ("9900000 100000", 64)]
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, quota, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(pools, "CPU_QUOTA", tmp_path / "cpu.max")
    pools.CPU_QUOTA.write_text(f"{quota}\n")
    assert pools.usable_cores() == cores
