"""Tries an encoder's paths on a device. That happens in a child process, since a kernel can crash or hang."""

import math
import resource
import sys
import time
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch

from vg_assets.encoders.spec import ComputePath, Precision
from vg_assets.errors import VgAssetsError
from vg_assets.extract.child import Child, ChildDied
from vg_assets.extract.choice import Trial, Trials
from vg_assets.extract.compare import relative_error
from vg_assets.extract.device import Device
from vg_assets.extract.tasks import Feature, WorkerConfig
from vg_assets.extract.tf32 import tf32
from vg_assets.store.blocks import Rows

TIMING_SECONDS = 0.5
MOST_TIMINGS = 5
LONG_BATCH_SECONDS = 20.0
"""A first batch that takes this long in float32 is not repeated: its start-up is then a small part of it."""
HANG_SECONDS = 600.0
HANG_RATIO = 20
"""A fast path hangs if it takes HANG_SECONDS, and this many times as long as the trial of float32."""
SHARE_OF_LIMIT = 0.5
"""Of the audit's limit. Other rows will round worse than those of the trial."""
KERNEL_ERROR_RATIO, KERNEL_ERROR_FLOOR = 4, 2e-3
"""The fused path rounds as plain fp16 does. An error far above that path's shows a wrong kernel."""


class _Bench:
    """What runs in the child."""

    def __init__(self, config: WorkerConfig) -> None:
        self._device = Device(config)

    def run(
        self, feature: Feature, inputs: list[Any], precision: Precision, path: ComputePath, allow_tf32: bool
    ) -> tuple[Rows, Trial]:
        device = self._device

        def timed() -> tuple[list[Rows], float]:
            started = time.perf_counter()
            parts = [batch.wait()[0] for batch in device.encode(feature, inputs, precision, path)]
            return parts, time.perf_counter() - started

        with device.active(), tf32(allowed=allow_tf32), device.briefly():
            if device.is_gpu:
                torch.cuda.reset_peak_memory_stats()
            device.model(feature, precision, path)
            parts, first = timed()  # this one compiles the kernels
            times = [first] if path == "float32" and first > LONG_BATCH_SECONDS else []
            fewest = 1 if path == "float32" else 2  # one slow moment must not cost a fast path its place
            while len(times) < fewest or (sum(times) < TIMING_SECONDS and len(times) < MOST_TIMINGS):
                parts, seconds = timed()
                times.append(seconds)
            peak = torch.cuda.max_memory_allocated() if device.is_gpu else _peak_host_bytes()
        rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return rows, Trial(seconds=min(times) / len(inputs), peak_bytes=peak)


def _peak_host_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Tester:
    """Keeps its child from one trial to the next, until one fails or it is closed."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._child: Child | None = None

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()

    def compare(
        self, feature: Feature, inputs: list[Any], rows: int, paths: list[ComputePath]
    ) -> tuple[Trials, Rows]:
        """Run float32 and then each of `paths` on a batch of `rows`, which repeats `inputs` as needed.

        Gives the trials and float32's rows. If float32 gives nothing to compare with, that is the only trial.
        """
        inputs = list(islice(cycle(inputs), rows))
        started = time.monotonic()
        truth, reference = self.run(feature, inputs, "float32")
        if not (reference.fault or all(np.isfinite(value).all() for value in truth.values())):
            reference = replace(reference, fault="gives values that are not finite")
        if reference.fault:
            return {"float32": replace(reference, transient=True)}, {}
        deadline = max(HANG_SECONDS, HANG_RATIO * (time.monotonic() - started))
        trials: Trials = {"float32": replace(reference, error=0.0)}
        limit = SHARE_OF_LIMIT * feature.spec.audit_limit
        for path in sorted(paths, key=lambda path: path == "fused"):
            found, trial = self.run(feature, inputs, path, seconds=deadline)
            trials[path] = trial = judged(trial, found, truth, limit)
            if trial.error is not None:
                limit = min(limit, max(KERNEL_ERROR_RATIO * trial.error, KERNEL_ERROR_FLOOR))
        return trials, truth

    def run(
        self,
        feature: Feature,
        inputs: list[Any],
        path: ComputePath,
        *,
        precision: Precision | None = None,
        allow_tf32: bool = False,
        seconds: float = 0,
    ) -> tuple[Rows, Trial]:
        """One path's rows and time, or its fault. By default, float32 is the audit's reference."""
        precision = precision or ("float32" if path == "float32" else "default")
        child = self._child = self._child or Child(_Bench, self._config)
        try:
            return child.call("run", feature, inputs, precision, path, allow_tf32, seconds=seconds)
        except ChildDied as died:
            fault = "hangs" if died.timed_out else f"crashes its process ({died})"
            trial = Trial(fault=fault, transient=died.killed)
        except VgAssetsError as error:  # the weights or the card's free memory, and not the path
            trial = Trial(fault=f"fails ({str(error).rstrip('.')})", transient=True)
        except Exception as error:
            trial = Trial(fault=f"fails ({describe(error)})")
        self.close()  # after an error in a kernel, the process cannot use the card again
        return {}, trial


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def judged(trial: Trial, found: Rows, truth: Rows, limit: float) -> Trial:
    def row(rows: Rows, number: int) -> Rows:
        return {name: value[number] for name, value in rows.items()}

    if trial.fault:
        return trial
    if any(name not in found or found[name].shape != value.shape for name, value in truth.items()):
        return replace(trial, fault="gives tensors of other shapes than float32 does")
    count = len(next(iter(truth.values())))
    error = max(relative_error(row(found, number), row(truth, number)) for number in range(count))
    if math.isinf(error):
        return replace(trial, fault="gives values that are not finite")
    fault = f"is {error:.1e} from float32, and the limit is {limit:.1e}" if error > limit else ""
    return replace(trial, error=error, fault=fault)
