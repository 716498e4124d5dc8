"""Toy encoders with all three paths, each slower than the one before, in which a test plants kernel faults."""

import json
import os
import resource
import signal
import time
from dataclasses import dataclass

from vg_assets_tests import toys

FAULTS = "VG_ASSETS_TEST_KERNELS"
"""JSON: for each class, the fault of each path, such as `{"Clip": {"fused": "crash"}}`.

With `crash if WORD`, only a batch with that caption shows it.
"""
SECONDS = {"fused": 0.0, "fp16": 0.015, "float32": 0.03}


def plant(monkeypatch, **faults):
    monkeypatch.setenv(FAULTS, json.dumps(faults))


class WithKernels:
    fast_paths = ("fused", "fp16")

    def encode(self, model, batch):
        import torch

        runtime, _ = model
        path = "fused" if runtime.fused else "fp16" if runtime.reduced else "float32"
        planted = json.loads(os.environ.get(FAULTS, "{}")).get(type(self).__name__, {}).get(path, "")
        fault, _, caption = planted.partition(" if ")
        fault = "" if caption and caption not in batch else fault
        time.sleep({"slow": 0.045, "hang": 600}.get(fault, SECONDS[path]))
        if fault == "no compile":
            from triton.runtime.errors import PTXASError

            raise PTXASError("Feature 'tanh' requires .target sm_75 or higher")
        if fault == "crash":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGSEGV)
        if fault == "memory":
            raise torch.OutOfMemoryError("planted")
        factor = {"wrong": 1.05, "a little wrong": 1.004, "nan": float("nan")}.get(fault, 1)
        return {name: value * factor for name, value in super().encode(model, batch).items()}


@dataclass(frozen=True, kw_only=True)
class Text(WithKernels, toys.Text):
    inputs = "caption"


@dataclass(frozen=True, kw_only=True)
class Audio(WithKernels, toys.Audio):
    pass


@dataclass(frozen=True, kw_only=True)
class Clip(WithKernels, toys.Clip):
    pass


@dataclass(frozen=True, kw_only=True)
class Sync(WithKernels, toys.Sync):
    pass
