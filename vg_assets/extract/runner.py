"""Runs each encoder of a worker on the path that is best on its card, and tells when a path is at fault."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from random import Random
from typing import Any

from vg_assets.encoders.spec import ComputePath, Precision
from vg_assets.errors import VgAssetsError
from vg_assets.extract.choice import PathMemory, Trials, candidates, fastest
from vg_assets.extract.compare import is_wrong, part_of, relative_error
from vg_assets.extract.device import Device, Encoded, Wait
from vg_assets.extract.pools import WorkerLost
from vg_assets.extract.producers import read_producers
from vg_assets.extract.tasks import Feature, Finding, Producer, WorkerConfig
from vg_assets.extract.trials import HANG_SECONDS, Tester, describe
from vg_assets.store.blocks import Rows
from vg_assets.store.locations import RowLocations

RECHECK_AFTER_LOSSES = (1, 3)
"""After its first loss a task shows a fault that all its rows share. At the third it was one row, alone."""


class Runner:
    def __init__(self, config: WorkerConfig, device: Device) -> None:
        self._config, self._device, self._tester = config, device, Tester(config)
        self._trials: dict[str, Trials] = {}

    def close(self) -> None:
        self._tester.close()

    def choose(
        self, features: tuple[Feature, ...], inputs: list[list[Any]], losses: int = 0
    ) -> list[Producer]:
        """Each feature's path. Paths that this card has not tried yet are tried on the feature's `inputs`."""
        started = time.perf_counter()
        with closing(self._tester):
            chosen = list(
                map(partial(self._choose, recheck=losses in RECHECK_AFTER_LOSSES), features, inputs)
            )
        self._device.seconds["load"] += time.perf_counter() - started
        return chosen

    def encode(self, feature: Feature, inputs: list[Any], producer: Producer) -> list[Encoded]:
        """An error on a fast path counts as the loss of the worker. The next one checks that path again."""

        def guarded(wait: Wait) -> tuple[Rows, float]:
            with _losing_worker(feature, producer):
                return wait()

        with _losing_worker(feature, producer):
            batches = self._device.encode(feature, inputs, self._precision(feature, producer), producer.path)
        return [Encoded(batch.span, partial(guarded, batch.wait)) for batch in batches]

    def audit(self, feature: Feature, key: bytes, value: Any, row: RowLocations) -> Finding:
        """Compute a stored row again in the float32 reference, and compare."""
        stored, excerpt = row.read(), feature.spec.excerpt(Random(key))
        truth = self._device.encode(feature, [part_of(value, excerpt)], "float32")[0].wait()[0]
        error = relative_error(stored, truth, excerpt)
        if not is_wrong(feature, stored, truth, excerpt) or is_wrong(feature, truth, truth):
            return Finding(key, error)
        (own,) = self.choose((feature,), [[value]])
        producer = read_producers(feature.stored).get(row.records["origin"][0], own)
        if producer != own:  # this worker cannot repeat what that card did
            return Finding(key, error, None if producer.path == "float32" else producer)
        if self._precision(feature, own) == "float32":
            return Finding(key, error)
        # A wrong row that its path gives again is the fault of that path. Any other was misplaced or stale.
        again = self.encode(feature, [value], own)[0].wait()[0]
        return Finding(key, error, own if is_wrong(feature, again, truth, excerpt) else None)

    def _precision(self, feature: Feature, producer: Producer) -> Precision:
        """On a CPU, float32 may take a network's faster arrangement. On a GPU that would use TF32."""
        barred = PathMemory(feature.stored.store, producer.setup).barred
        is_reference = producer.path == "float32" and (self._device.is_gpu or "float32" in barred())
        return "float32" if is_reference else feature.precision

    def _choose(self, feature: Feature, inputs: list[Any], *, recheck: bool) -> Producer:
        memory = PathMemory.of(feature, self._device.card)
        paths = [path for path in candidates(feature, self._config.paths) if path not in memory.barred()]
        if paths and memory.setup not in self._trials:
            self._trials[memory.setup] = self._recall_or_try(feature, inputs, memory, paths)
        while True:
            trials = self._trials[memory.setup] if paths else {}
            path = fastest(trials, self._config.paths, memory.barred())
            if path == "float32" or not recheck or not (fault := self._fault_on(feature, inputs, path)):
                return Producer(path, self._device.card, memory.setup)
            memory.bar(path, fault)
            self._note(feature, path, f"{fault} on some rows")

    def _recall_or_try(
        self, feature: Feature, inputs: list[Any], memory: PathMemory, paths: list[ComputePath]
    ) -> Trials:
        with memory.alone():
            if set(paths) <= (trials := memory.trials()).keys():
                return trials
            self._device.unload()  # the trials need the card's memory
            trials |= self._tester.compare(feature, inputs, self._device.batch_size((feature,)), paths)[0]
            memory.save(trials)
        for path, trial in trials.items():
            if trial.fault:
                self._note(feature, path, trial.fault)
        return trials

    def _fault_on(self, feature: Feature, inputs: list[Any], path: ComputePath) -> str:
        """How the path fails on these inputs, if float32 does not."""
        self._device.unload()
        trial = self._tester.run(feature, inputs, path, seconds=HANG_SECONDS)[1]
        if not trial.fault or trial.transient or self._tester.run(feature, inputs, "float32")[1].fault:
            return ""
        return trial.fault

    def _note(self, feature: Feature, path: ComputePath, fault: str) -> None:
        outcome = "no faster path could be checked" if path == "float32" else "it is not used"
        self._device.notes.append(
            f"{feature.asset}: the {path} path {fault} on {self._device.card}, so {outcome}. "
            "`vg-assets doctor` shows each path."
        )


@contextmanager
def _losing_worker(feature: Feature, producer: Producer) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if producer.path == "float32" or isinstance(error, VgAssetsError):
            raise
        raise WorkerLost(f"the {producer.path} path of {feature.asset} raised {describe(error)}") from None
