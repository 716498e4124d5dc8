"""Runs one encoder's trials anew on one device, and times the stock model beside them."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from random import Random

from vg_assets.doctor.samples import sample_input
from vg_assets.encoders.spec import ComputePath
from vg_assets.extract.choice import PathMemory, Trial, Trials, candidates, fastest
from vg_assets.extract.compare import part_of
from vg_assets.extract.device import Device
from vg_assets.extract.tasks import Feature, WorkerConfig
from vg_assets.extract.trials import Tester, judged


@dataclass
class EncoderReport:
    """The path that a build will take, with its figures for one row. With a `fault`, no path works."""

    asset: str
    card: str
    path: ComputePath | None = None
    error: float | None = None
    seconds: float | None = None
    speedup: float | None = None
    peak_bytes: int | None = None
    fault: str = ""
    trials: Trials = field(default_factory=dict)


def examine_encoder(feature: Feature, config: WorkerConfig) -> EncoderReport:
    """Builds on this store then use these trials, in place of any earlier ones."""
    device, spec = Device(config), feature.spec
    memory, paths = PathMemory.of(feature, device.card), candidates(feature, config.paths)
    rows = device.batch_size((feature,))
    inputs, parts = [sample_input(spec, seed) for seed in range(rows)], 1.0
    # A CPU can take ten minutes for a clip, so it computes a part of each.
    if not device.is_gpu and (excerpt := spec.excerpt(Random(0))):
        length = next(iter(spec.tensors().values())).shape[excerpt.axis]
        inputs = [part_of(each, excerpt) for each in inputs]
        parts = length / len(range(length)[excerpt.outputs])
    with closing(Tester(config)) as tester, memory.alone():
        trials, truth = tester.compare(feature, inputs, rows, paths)
        if trials["float32"].fault:
            return EncoderReport(feature.asset, device.card, fault=trials["float32"].fault)
        memory.save(memory.trials() | trials)
        stock = trials["float32"]
        if device.is_gpu:
            stock = tester.run(feature, inputs, "float32", allow_tf32=True)[1]
        elif feature.precision == "default" and "float32" not in memory.barred():
            tester.close()  # so that the peak memory is this run's
            found, trial = tester.run(feature, inputs, "float32", precision="default")
            trials["float32"] = judged(trial, found, truth, spec.audit_limit)
    for barred, why in memory.barred().items():
        if barred in paths:
            trials[barred] = replace(trials[barred], fault=f"failed in a build: {why}")
    chosen = trials[path := fastest(trials, config.paths)]
    if chosen.fault or chosen.seconds is None:
        return EncoderReport(feature.asset, device.card, fault=chosen.fault)
    speedup = stock.seconds and stock.seconds / chosen.seconds
    trials = {name: _scaled(trial, parts) for name, trial in trials.items()}
    return EncoderReport(
        feature.asset,
        device.card,
        path,
        chosen.error,
        chosen.seconds * parts,
        speedup,
        chosen.peak_bytes,
        "",
        trials,
    )


def _scaled(trial: Trial, parts: float) -> Trial:
    return replace(trial, seconds=trial.seconds and trial.seconds * parts)
