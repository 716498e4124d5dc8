"""Times a whole build, from files to a published and audited set, beside the usual way.

Every contestant starts in a process of its own, with empty compile caches. Dagster is left out: its share is a
constant, which benchmarks.commands measures.
"""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from benchmarks.workloads import VIDEO_SHAPES, Workload

GPU_MEMORY_BYTES = 23e9
"""What a 24 GB card has left beside its CUDA context. Our builds run under this cap; the baselines do not."""
WARM_FILES = 16


def apart(function: str, *arguments: Any, **options: Any) -> Any:
    """Call `module:function` in a new process, which imports it itself."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_call, function, arguments, options).result()


def _call(function: str, arguments: tuple, options: dict) -> Any:
    return resolve_name(function)(*arguments, **options)


def ours(started: float, document: dict[str, Any], path: Path) -> dict[str, Any]:
    from vg_assets.config import parse_config
    from vg_assets.extract import child, progress
    from vg_assets.pipeline.build import Build

    child.warm_up()
    import torch

    if torch.cuda.is_available():
        share = GPU_MEMORY_BYTES / torch.cuda.get_device_properties(0).total_memory
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = (
            f"per_process_memory_fraction:{min(1.0, share):.3f}"  # for the workers
        )
    build = Build.of(parse_config(document, path), "bench", "train")
    clips = build.tables.selected.rows["clip_key"].nunique()
    if build.split.dataset.text_assets:
        build.encode(build.split.dataset.text_assets)
    marks, advance = [], progress.Progress.advance

    def marking(self: progress.Progress, count: int) -> None:
        advance(self, count)
        busy = sum(build.tally.seconds[asset] for asset in build.split.dataset.media_assets)
        marks.append((time.time(), count + (marks[-1][1] if marks else 0), busy))

    progress.Progress.advance = marking
    if build.split.dataset.media_assets:
        build.encode(build.split.dataset.media_assets)
    version = build.publish().version
    figures: dict[str, Any] = {
        "clips": clips,
        "whole_seconds": time.time() - started,
        "notes": build.tally.notes,
    }
    assert version.manifest.rejected == 0
    assert all(build.tally.computed[asset] == clips for asset in build.split.dataset.media_assets), (
        build.tally.computed
    )
    if marks:
        figures["first_row_seconds"] = marks[0][0] - started
    if len(marks) > 1:
        seconds, done, busy = np.subtract(marks[-1], marks[0])
        figures |= {"seconds_a_clip": seconds / done, "device_busy": busy / seconds}
    figures["paths"] = {entry.asset: entry.paths for entry in version.manifest.features}
    rows = {}
    for entry in version.manifest.features:
        rows |= version.block(entry).read(0, min(2, entry.rows))
    return figures | {
        "seconds": dict(build.tally.seconds),
        "audit": version.manifest.model_dump()["audit"],
        "rows": rows,
    }


def _errors(rows: dict[str, np.ndarray], truth: dict[str, np.ndarray]) -> dict[str, float]:
    return {
        name: float(
            np.linalg.norm(rows[name][: len(value), : value.shape[1]] - value) / np.linalg.norm(value)
        )
        for name, value in truth.items()
    }


def run(load: Workload) -> dict[str, Any]:
    """`errors` are those of a contestant's first rows, against the stock models in strict float32."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as threads:
        folder = Path(scratch)
        os.environ.update(TRITON_CACHE_DIR=f"{scratch}/triton", TORCHINDUCTOR_CACHE_DIR=f"{scratch}/inductor")
        making = threads.submit(apart, "benchmarks.workloads:write_media", load, folder / "media")
        models = apart("benchmarks.workloads:write_models", load, folder / "models")
        files = making.result()
        lines = [
            f"{file.stem}\t{text}"
            for file, texts in zip(files, load.captions(), strict=True)
            for text in texts
        ]
        (folder / "train.tsv").write_text("\n".join(["id\tlabel", *lines]))
        dataset = {"media": "media", "splits": {"train": "train.tsv"}, **load.settings(models)}

        def build(output: str, **settings: Any) -> dict[str, Any]:
            document = {"output": output, "datasets": {"bench": dataset | settings}}
            return apart("benchmarks.extraction:ours", time.time(), document, folder / "vg_assets.yaml")

        job = "video" if load.recipe in VIDEO_SHAPES else load.recipe.partition("-")[0]
        inputs = (load, models, files[: load.baseline_files])

        def usual(output: str, **options: Any) -> dict[str, Any]:
            return apart(f"benchmarks.baselines:{job}", time.time(), *inputs, folder / output, **options)

        results = {"ours": build("features"), "baseline": usual("usual")}
        if load.skilled:
            results["bfloat16, compiled"] = usual("skilled", skilled=True)
        if "peak_gpu_gb" in results["ours"]:
            results["ours, warm caches"] = _warm(build, folder, min(WARM_FILES, load.files))
        truth = apart(f"benchmarks.baselines:{job}_truth", *inputs)
    for figures in results.values():
        figures["errors"] = _errors(figures.pop("rows"), truth)
    return results | _ratios(results["ours"], results["baseline"])


def _ratios(own: dict[str, Any], other: dict[str, Any]) -> dict[str, float]:
    """The baseline's own start-up and steady rate are carried on to as many clips as ours built."""
    carried = other["whole_seconds"] + (own["clips"] - other["clips"]) * other["seconds_a_clip"]
    ratios = {"baseline_whole_seconds": carried, "whole_ratio": carried / own["whole_seconds"]}
    if "seconds_a_clip" in own:
        ratios["steady_ratio"] = other["seconds_a_clip"] / own["seconds_a_clip"]
    return ratios


def _warm(build: Callable[..., dict[str, Any]], folder: Path, rows: int) -> dict[str, Any]:
    """A new output folder that knows the weights' hashes, as a later build's does."""
    (folder / "again/.store/ledgers").mkdir(parents=True)
    (folder / "features/.store/ledgers/weights").rename(folder / "again/.store/ledgers/weights")
    return build("again", use_num=rows)
