"""Builds on a Ray cluster. Only test_ray.py runs these, in a network namespace with loopback alone.

The head runs no worker. Node `b` has other files under `Nodes.private` than everyone else, as another machine would.
"""

import os
import shlex
import shutil
import signal
import socket
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import ray
from ray.cluster_utils import Cluster

import vg_assets
from vg_assets.errors import VgAssetsError
from vg_assets.extract.compute import Compute
from vg_assets.extract.dispatch import open_pool
from vg_assets.extract.ray_pool import RayPool
from vg_assets.extract.tasks import Source
from vg_assets.sources.files import stamp
from vg_assets.stages.probe import examine
from vg_assets.store.store import Store
from vg_assets_tests.extract.stage import (
    NODE,
    ErrandWorker,
    Stage,
    assert_two_workers_match_one,
    errands,
    held_project,
    is_gone,
    run_errands,
    stop_command,
    wait_until,
    watch_traffic,
)
from vg_assets_tests.footage.films import scene, write
from vg_assets_tests.footage.server import endpoint
from vg_assets_tests.project import Project, assert_same_set, toy

QUICK_TO_MISS_A_NODE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 3,
}


class Nodes:
    def __init__(self, folder):
        self.private, self.private_of_b = folder / "private", folder / "private_of_b"
        self.private.mkdir()
        self.private_of_b.mkdir()
        self._launcher = folder / "raylet"
        head = {"num_cpus": 0, "include_dashboard": False, "_system_config": QUICK_TO_MISS_A_NODE}
        self.cluster = Cluster(initialize_head=True, head_node_args=head)
        self.address, self._nodes = self.cluster.address, {}

    def add(self, name, **resources):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(NODE, name)
            patch.setenv("PYTHONPATH", str(self.private), prepend=os.pathsep)
            if name == "b":
                mount = shlex.join(["mount", "--bind", str(self.private_of_b), str(self.private)])
                script = f'{mount} && exec {shlex.quote(ray._private.services.RAYLET_EXECUTABLE)} "$@"'
                self._launcher.write_text(
                    f'#!/bin/sh\nexec unshare --mount sh -c {shlex.quote(script)} sh "$@"\n'
                )
                self._launcher.chmod(0o755)
                patch.setattr(ray._private.services, "RAYLET_EXECUTABLE", str(self._launcher))
            self._nodes[name] = self.cluster.add_node(**resources)

    def kill(self, name):
        self.cluster.remove_node(self._nodes.pop(name), allow_graceful=False)

    def keep_only(self, *names):
        for name in self._nodes.keys() - set(names):
            self.kill(name)
        if ray.is_initialized():
            wait_until(lambda: sum(node["Alive"] for node in ray.nodes()) == 1 + len(self._nodes))
        for name in set(names) - self._nodes.keys():
            self.add(name)

    def named(self, name):
        return f"{socket.gethostname()} (Ray node {self._nodes[name].node_id[:8]})"

    def pool(self, output, features=(), **settings):
        return open_pool(ErrandWorker, Compute(ray=self.address, **settings), Store(output), features)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if [name for _, name in socket.if_nameindex()] != ["lo"] or "RAY_TMPDIR" not in os.environ:
        pytest.fail("Run these through test_ray.py, which keeps Ray off the network.")
    usage_mock = HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler)
    threading.Thread(target=usage_mock.serve_forever, daemon=True).start()
    os.environ["RAY_USAGE_STATS_REPORT_URL"] = f"http://127.0.0.1:{usage_mock.server_port}"
    yield (started := Nodes(tmp_path_factory.mktemp("nodes")))
    ray.shutdown()
    started.cluster.shutdown()


@pytest.fixture
def nodes(cluster):
    cluster.keep_only("a", "b")
    yield cluster
    for folder in (cluster.private, cluster.private_of_b):
        for entry in folder.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


@pytest.mark.parametrize("address", ["127.0.0.1:1", "local", "127.0.0.1:port"])
def test_a_wrong_address_is_an_error(cluster, tmp_path, address):
    with (
        pytest.raises(VgAssetsError, match=f"Cannot join the Ray cluster at {address}"),
        open_pool(ErrandWorker, Compute(ray=address), Store(tmp_path)),
    ):
        pass


def test_two_nodes_publish_what_one_worker_does(nodes, tmp_path, tiny_models, monkeypatch):
    assert_two_workers_match_one(tmp_path, tiny_models, monkeypatch, ray=nodes.address)


def test_indexing_is_spread_over_the_nodes(nodes, project, monkeypatch):
    project.add_clips(20)
    project.compute["ray"] = nodes.address
    monkeypatch.setattr(examine, "FILES_A_WORKER", 1)
    started, setup_arguments = [], RayPool.setup_arguments

    def together(pool, handle):
        started.append(handle.node)
        wait_until(lambda: len(started) == 2)
        return setup_arguments(pool, handle)

    monkeypatch.setattr(RayPool, "setup_arguments", together)
    traffic = watch_traffic(monkeypatch)
    assert project.plan().tables.selected.rows["frames"].tolist() == [30] * 20
    assert len(set(started)) == len({worker for worker, _, _ in traffic}) == 2


def test_raw_footage_is_scanned_scored_and_captioned_on_the_nodes(nodes, project, monkeypatch):
    for number in range(2):
        write(project.media / f"{number}.mp4", scene(number, 30), scene(9, 30), sound_seconds=2.5)
    project.compute["ray"] = nodes.address
    traffic = watch_traffic(monkeypatch)
    with endpoint() as server:
        scores = ["near_duplicate", "vg_assets_tests.footage.films:MeanRed"]
        project.dataset |= {
            "clips": "shots",
            "scores": scores,
            "captioner": {"url": server.url, "model": "vlm"},
        }
        rows = project.plan().tables.selected.rows
    assert rows["near_duplicate"].tolist() == ["", "", "", "0_00001250"]
    assert rows["caption"].str.startswith("Level").all()
    assert rows["mean_red"].between(0.3, 0.7).all()
    assert traffic


def test_a_workers_error_arrives_as_its_message(nodes, tmp_path):
    with pytest.raises(VgAssetsError) as raised, nodes.pool(tmp_path) as pool:
        run_errands(pool, errands(9, faults={4: "The checkpoint is bad."}))
    assert str(raised.value) == "The checkpoint is bad."


def hide_the_output(nodes, project):
    project.output = nodes.private / "features"
    return f"cannot see the output folder {project.output}"


def hide_the_media(nodes, project):
    project.media = nodes.private
    return f"cannot see the media: Cannot read {nodes.private / 'c0.mp4'}"


def install_another_version(nodes, project):
    """One so different that it could unpickle neither the features nor the worker."""
    (package := nodes.private_of_b / "vg_assets").mkdir()
    (package / "__init__.py").write_text('__version__ = "0.0.1"\n')
    return "has vg_assets 0.0.1+"


def edit_the_source(nodes, project):
    package = Path(shutil.copytree(Path(vg_assets.__file__).parent, nodes.private_of_b / "vg_assets"))
    (package / "media" / "resize.py").write_text("")
    return f"has vg_assets {vg_assets.__version__}+"


def hide_an_encoder(nodes, project):
    (nodes.private / "own.py").write_text("from vg_assets_tests import toys\nclass Clip(toys.Clip): pass\n")
    project.dataset["encoders"]["clip_features"] = {"encoder": "own:Clip"}
    return "cannot import an encoder: ModuleNotFoundError: No module named 'own'"


def change_the_weights(nodes, project):
    (nodes.private / "gain.txt").write_text("2")
    (nodes.private_of_b / "gain.txt").write_text("3.5")
    project.dataset["encoders"]["clip_features"] = toy(
        "clip_features", weights=str(nodes.private / "gain.txt")
    )
    return f"has other weights for clip_features in {nodes.private / 'gain.txt'}"


@pytest.mark.parametrize(
    "spoil",
    [
        hide_the_output,
        hide_the_media,
        install_another_version,
        edit_the_source,
        hide_an_encoder,
        change_the_weights,
    ],
)
def test_an_unfit_node_is_refused_by_name_and_the_other_does_the_work(
    nodes, project, caplog, monkeypatch, spoil
):
    refusal = f"Refused: {nodes.named('b')} {spoil(nodes, project)}"
    monkeypatch.syspath_prepend(nodes.private)
    project.add_clips(1)
    build, stage, clip = project.plan(), Stage(project.folder), str(project.media / "c0.mp4")
    with (
        nodes.pool(project.output, (build.features.get("clip_features"),)) as pool,
        stage.running(run_errands, pool, errands(20, stage, Source(clip, stamp(clip), 0))) as ran,
    ):
        wait_until(lambda: "Refused" in caplog.text)
    assert refusal in caplog.text
    assert Counter(each.node for each in ran.result()[0]) == {"a": 20}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_a_stopped_build_leaves_no_actor(nodes, tmp_path, number):
    project, stage = held_project(tmp_path, ray=nodes.address)
    code, output = stop_command(project, stage, number, workers=2)
    assert code == (-number if number == signal.SIGKILL else 1)
    assert "Traceback" not in output


def test_a_node_is_killed_and_another_joins(nodes, tmp_path, project, caplog):
    shaken, stage = held_project(tmp_path / "shaken", clips=16, ray=nodes.address)
    build = shaken.plan()
    with stage.running(build.encode, build.split.dataset.media_assets):
        (doomed,) = (worker for worker in stage.held(2) if worker.environ()[NODE] == "a")
        family = [doomed, *doomed.children(recursive=True)]
        nodes.kill("a")
        wait_until(lambda: all(map(is_gone, family)))
        nodes.add("c")
        assert stage.held(1, after=2)[0].environ()[NODE] == "c"
    assert build.tally.computed["clip_features"] == 16
    assert "was lost" in caplog.text
    assert list(Counter(stage.signed("loaded")).values()) == [1, 1, 1]

    del shaken.compute["ray"]
    assert shaken.build() == {}
    project.add_clips(16)
    project.build()
    assert_same_set(shaken, project)


def test_with_every_node_refused_the_build_fails_and_writes_no_row(cluster, tmp_path):
    cluster.keep_only("b")
    project = Project(tmp_path)
    project.add_clips(2)
    project.compute |= {"ray": cluster.address, "workers": 2}
    fault = hide_the_output(cluster, project)
    with pytest.raises(VgAssetsError) as raised:
        project.build()
    assert str(raised.value) == f"No worker can take part: {cluster.named('b')} {fault}."
    assert list(project.output.rglob("*.memmap")) == list(cluster.private_of_b.iterdir()) == []


def test_gpus_are_waited_for_where_the_config_names_them(cluster, tmp_path, caplog, monkeypatch):
    cluster.keep_only("b")
    monkeypatch.setattr("vg_assets.extract.dispatch.REMIND_SECONDS", 0)
    with (
        cluster.pool(tmp_path, devices=["cuda"], workers=3) as pool,
        Stage(tmp_path).running(run_errands, pool, errands(20)) as ran,
    ):
        wait_until(lambda: "they need a free GPU" in caplog.text)
        cluster.add("g", num_gpus=1)
    done, _ = ran.result()
    assert {(each.node, each.config.device) for each in done} == {("g", "cuda:0")}
    wait_until(lambda: ray.available_resources().get("GPU") == 1)


def test_gpus_that_join_take_over_from_cpus(cluster, tmp_path, caplog):
    """The GPUs are only declared to Ray; these workers never open one."""
    cluster.keep_only("b")
    stage = Stage(tmp_path)
    with cluster.pool(tmp_path) as pool, stage.running(run_errands, pool, errands(20, stage)) as ran:
        (on_cpu,) = stage.held(1)
        cluster.add("g", num_cpus=4, num_gpus=2)
        stage.held(2, after=1)
        wait_until(lambda: is_gone(on_cpu))
    done, _ = ran.result()
    assert "The Ray cluster has no GPU" in caplog.text
    assert {(each.node, each.config.device, each.config.cores) for each in done} == {("g", "cuda:0", 2)}
    assert len({each.pid for each in done}) == 2
