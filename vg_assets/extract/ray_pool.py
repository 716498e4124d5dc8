"""The same workers as actors on an existing Ray cluster, which does the placing."""

import functools
import logging
import pickle
import signal
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from vg_assets.errors import VgAssetsError
from vg_assets.extract import ray_actor
from vg_assets.extract.compute import Compute
from vg_assets.extract.pools import Handle, WorkerLost, WorkerPool, WorkerRefused, worker_config
from vg_assets.extract.tasks import Feature, Task
from vg_assets.store.store import Store

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10.0

ray.cloudpickle.register_pickle_by_value(ray_actor)
_ACTOR = ray.remote(ray_actor.Actor)
_driver_version = functools.cache(ray_actor.package_version)


class _RayHandle:
    """Opens on its first call and not before, so that a cancel can reach an actor that waits for a place."""

    def __init__(self, pool: "RayPool", actor: Any, node: str, on_gpu: bool) -> None:
        self._pool, self._actor, self.node, self.on_gpu = pool, actor, node, on_gpu
        self._host = ""
        self._is_set_up = self._sees_media = self.is_closed = False

    def call(self, method: str, *arguments: Any) -> Any:
        if not self._is_set_up:
            self.node, self._host = self._ask("node")
            self._refuse_for(self._ask("fault", *self._pool.terms))
            self._ask("set_up", *self._pool.setup_arguments(self))
            self._is_set_up = True
        if method == "enqueue" and not self._sees_media:
            self._check_media(*arguments)
        return self._ask("call", method, *arguments)

    def _check_media(self, task: Task) -> None:
        """A node without the media would reject its clips, and so fast that it got most of them."""
        if source := getattr(task.jobs[0], "source", None):
            fault = self._ask("source_fault", source.location, source.stamp)
            self._sees_media = not fault
            if fault and not ray_actor.source_fault(source.location, source.stamp):
                self._refuse_for(fault)

    def _refuse_for(self, fault: str) -> None:
        if fault:
            self._pool.refused |= {self.node}
            raise WorkerRefused(f"{self._host} (Ray node {self.node[:8]}) {fault}")

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            return ray.get(getattr(self._actor, method).remote(*arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:  # dead, out of reach, out of memory, or its node gone first
            where = f"on {self._host}, " if self._host else ""
            raise WorkerLost(f"{where}Ray node {self.node[:8] or 'unknown'}: {_summary(error)}") from None

    def close(self) -> None:
        self.is_closed = True
        ray.kill(self._actor)


def _summary(error: Exception) -> str:
    """Ray puts the actor's ids on indented lines, and the cause on the next."""
    lines = [line for line in str(error).splitlines() if line and not line.startswith("\t")]
    return " ".join(lines)[:400]


class RayPool(WorkerPool):
    """An actor for each GPU of the cluster, or for each node where GPUs are absent or not needed."""

    def __init__(
        self, worker: Any, compute: Compute, output: Path, token: Path, features: tuple[Feature, ...]
    ) -> None:
        self._worker, self._compute, self._output = worker, compute, output
        # Plain values, which a node can read whatever it has installed.
        self.terms = (_driver_version(), str(output), str(token), pickle.dumps(features))
        self.refused: frozenset[str] = frozenset()
        self._handles: list[_RayHandle] = []
        self._placing = threading.RLock()
        devices = set(compute.devices or ())
        self._may_use_gpu = worker.uses_gpu and devices != {"cpu"}
        self._on_gpu = self._may_use_gpu and bool(devices or self._room("GPU"))
        if self._may_use_gpu and not self._on_gpu:
            log.warning(
                "The Ray cluster has no GPU, so its CPUs encode until one joins. "
                "To wait for GPUs instead, set `devices: [cuda]` under `compute:`."
            )

    def _room(self, resource: str) -> dict[str, int]:
        """How much of it each living node has, refused or not."""
        return {
            node["NodeID"]: int(amount)
            for node in ray.nodes()
            if node["Alive"] and (amount := node["Resources"].get(resource, 0)) >= 1
        }

    def _open_handles(self) -> list[_RayHandle]:
        with self._placing:
            self._handles = [handle for handle in self._handles if not handle.is_closed]
            return list(self._handles)

    def size(self) -> int:
        if self._may_use_gpu and not self._on_gpu and self._room("GPU"):
            log.warning("A GPU has joined the Ray cluster, so the workers on CPUs are stopped.")
            with self._placing:
                self._on_gpu = True
                for handle in self._open_handles():
                    handle.close()
        room = self._room("GPU" if self._on_gpu else "CPU")
        places = sum(gpus if self._on_gpu else 1 for node, gpus in room.items() if node not in self.refused)
        if room and not places:
            return 0
        # With no node at all, one actor waits: that is what makes an autoscaler start one.
        return (self._worker.uses_gpu and self._compute.workers) or max(1, places)

    def waits_for(self) -> str:
        return f"they need a free {'GPU' if self._on_gpu else 'CPU'} in the Ray cluster, and their weights"

    def start(self, number: int) -> Handle:
        with self._placing:
            node, options = self._placement()
            self._handles.append(_RayHandle(self, _ACTOR.options(**options).remote(), node, self._on_gpu))
            return self._handles[-1]

    def _placement(self) -> tuple[str, dict[str, Any]]:
        refused = self.refused
        elsewhere = {"label_selector": {"ray.io/node-id": f"!in({','.join(refused)})"}} if refused else {}
        if self._on_gpu:
            return "", {"num_cpus": 0, "num_gpus": 1, **elsewhere}
        if not (nodes := [node for node in self._room("CPU") if node not in refused]):
            return "", {"num_cpus": 1, **elsewhere}
        # A worker uses all of a node's cores, and Ray's SPREAD may put two on one node while another is empty.
        node = min(nodes, key=Counter(handle.node for handle in self._open_handles()).__getitem__)
        return node, {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}

    def setup_arguments(self, handle: _RayHandle) -> tuple[Any, ...]:
        """The worker's class and its config, with a share of the cores of the node that it was put on."""
        cpus = self._room("CPU")
        if handle.on_gpu:
            sharing = self._room("GPU").get(handle.node, 1)
        else:
            workers = self._compute.workers if self._worker.uses_gpu else None
            sharing = -(-(workers or 1) // max(1, len(cpus.keys() - self.refused)))
        device, cores = "cuda:0" if handle.on_gpu else "cpu", cpus.get(handle.node, 1) // sharing
        return self._worker, worker_config(self._compute, self._output, device, cores)


def _connect(address: str) -> None:
    """Stays connected for the run's later steps."""
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        if (
            address != "auto"
        ):  # Ray itself tries a dead address for minutes, and takes `local` as a new cluster
            head = urlsplit(f"//{address}")
            if not (head.hostname and head.port):
                raise ValueError("give the head's HOST:PORT, or `auto`")
            socket.create_connection((head.hostname, head.port), CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (OSError, ValueError, RuntimeError) as error:
        raise VgAssetsError(f"Cannot join the Ray cluster at {address}: {error}") from error
    finally:
        # Ray's own handler exits at once, and the run would never be marked as cancelled.
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)


@contextmanager
def ray_pool(
    worker: Any, compute: Compute, store: Store, features: tuple[Feature, ...]
) -> Iterator[WorkerPool]:
    assert compute.ray
    if not ray.is_initialized():
        _connect(compute.ray)
    with store.staging() as token:  # a new folder, which a node sees only if it shares the output folder
        yield RayPool(worker, compute, store.output, token, features)
