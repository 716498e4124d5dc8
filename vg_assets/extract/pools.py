"""Where workers run. The driver sees each through a Handle, and treats all alike."""

import math
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, get_args

from vg_assets.encoders.spec import ComputePath
from vg_assets.errors import VgAssetsError
from vg_assets.extract.child import Child, ChildDied
from vg_assets.extract.compute import Compute
from vg_assets.extract.tasks import WorkerConfig

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


class WorkerLost(Exception):
    """The worker's process or machine is gone. Its open tasks go to another."""


class WorkerRefused(VgAssetsError):
    """The worker would not give the same rows as the driver expects, and gets no work."""


class Handle(Protocol):
    def call(self, method: str, *arguments: Any) -> Any: ...

    def close(self) -> None: ...


class WorkerPool(ABC):
    @abstractmethod
    def size(self) -> int:
        """How many workers can run now, leaving out those that were refused."""

    @abstractmethod
    def start(self, number: int) -> Handle:
        """No two running workers have one number. The handle's first call may wait for a place."""

    def waits_for(self) -> str:
        """Why it may be that no worker has started."""
        return "they are still importing PyTorch"


def usable_cores() -> int:
    """A container sees all of its machine's cores, and may use only its quota of them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup v2, or a quota of "max"
        quota, period = map(int, CPU_QUOTA.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


def worker_config(compute: Compute, output: Path, device: str, cores: int) -> WorkerConfig:
    cores = max(1, cores)
    # One core drives a GPU. Past 32 decoders a worker only uses more memory.
    decoders = compute.decode_workers or max(1, min(32, cores - device.startswith("cuda")))
    paths = tuple(compute.paths or (get_args(ComputePath) if device.startswith("cuda") else ("float32",)))
    return WorkerConfig(
        output, device, cores, decoders, compute.batch_size, compute.decode_timeout_seconds, paths
    )


def local_devices(compute: Compute) -> list[str]:
    """The devices of this machine that the config asks for: by default every visible GPU, else the CPU."""
    if compute.devices and set(compute.devices) == {"cpu"}:
        return compute.devices
    import torch

    visible = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if visible and not torch.cuda.is_available():
        raise VgAssetsError(
            "This machine has a GPU that PyTorch cannot use; check the driver against PyTorch's CUDA version. "
            "To build on the CPU all the same, set `compute: {devices: [cpu]}`."
        )
    named = (
        None if compute.ray else compute.devices
    )  # those are the cluster's, and this machine may have none
    wanted = [each for name in named or () for each in ((visible or [name]) if name == "cuda" else [name])]
    if absent := [name for name in wanted if name not in (*visible, "cpu")]:
        raise VgAssetsError(
            f"compute.devices names {absent[0]}, but the visible GPUs are: {visible or 'none'}."
        )
    return wanted or visible or ["cpu"]


class _InThisProcess:
    def __init__(self, worker: Any) -> None:
        self._worker = worker

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._worker, method)(*arguments)

    def close(self) -> None:
        self._worker.close()


class _InChild(Child):
    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        try:
            return super().call(method, *arguments, **options)
        except ChildDied as died:
            raise WorkerLost(str(died)) from None


class LocalPool(WorkerPool):
    """A worker for each GPU of this machine.

    A lone worker that computes only in float32 runs in this process, which spares a start-up. One that may take
    a fast path never does: a kernel can crash its process, or leave it unable to use the card.
    """

    def __init__(self, worker: Any, compute: Compute, output: Path) -> None:
        devices = local_devices(compute) if worker.uses_gpu else ["cpu"]
        count = (compute.workers or len(devices)) if worker.uses_gpu else 1
        self._worker = worker
        self._configs = [
            worker_config(compute, output, devices[number % len(devices)], usable_cores() // count)
            for number in range(count)
        ]

    def size(self) -> int:
        return len(self._configs)

    def start(self, number: int) -> Handle:
        if len(self._configs) == 1 and not (
            self._worker.uses_gpu and set(self._configs[0].paths) - {"float32"}
        ):
            return _InThisProcess(self._worker(self._configs[0]))
        return _InChild(self._worker, self._configs[number])
