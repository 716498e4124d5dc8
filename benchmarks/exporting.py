"""Tensor exports of a full-size set, beside `cp` of the same bytes. Each reads from the disk and syncs.

The rows are random numbers in the published shapes, and every caption differs.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from vg_assets.config import parse_config
from vg_assets.encoders.spec import TensorSpec
from vg_assets.exports.run import export_version
from vg_assets.stages.split import Split
from vg_assets.store.blocks import record_rows, writing
from vg_assets.store.keys import row_keys
from vg_assets.store.manifest import FORMAT, FeatureEntry, Manifest
from vg_assets.store.version import INDEX, MANIFEST, ROWS, Version

TOKENS = 120
SETS: dict[str, tuple[str, dict, dict]] = {
    "wan": ("81x480x832", dict.fromkeys(("mean", "std"), (16, 21, 60, 104)), {"text_features": (512, 4096)}),
    "ltx-2": (
        "121x512x768",
        {"mean": (128, 16, 16, 24), "audio_mean": (8, 127, 16)},
        {"text_features": (1024, 4096), "audio_text_features": (1024, 2048), "text_mask": (1024,)},
    ),
}
"""By recipe: the bucket, the shapes of a clip's tensors and of a caption's."""
CASES = {"musubi": "wan", "diffsynth": "wan", "ltx": "ltx-2", "webdataset": "wan"}


def open_split(folder: Path, recipe: str) -> Split:
    dataset = {"recipe": recipe, "media": "media", "captions": "media"}
    config = parse_config({"output": recipe, "datasets": {"clips": dataset}}, folder / "vg_assets.yaml")
    return Split.of(config, "clips", "train")


def write_set(split: Split, rows: int) -> Version:
    bucket, clip, text = SETS[split.dataset.recipe]
    channels = clip["mean"][0]

    def entry(asset: str, inputs: str, column: str, shapes: dict[str, tuple[int, ...]]) -> FeatureEntry:
        is_text = inputs == "caption"
        tensors = {
            name: TensorSpec({str(axis): size for axis, size in enumerate(shape)}, zero_padded=is_text)
            for name, shape in shapes.items()
        }
        return FeatureEntry(
            asset=asset,
            inputs=inputs,
            bucket="" if is_text else bucket,
            fingerprint=asset,
            rows=rows,
            folder=f"memmap/{asset}",
            records=f"records/{asset}.npy",
            row_column=column,
            tensors=tensors,
            encoder="",
            code_version=1,
            decoder_version=1,
            settings={},
            input=None,
            weights=[],
            precision="float32",
            weights_source="",
            weights_files=[],
        )

    manifest = Manifest(
        format=FORMAT,
        version="v0001-0",
        recipe=split.dataset.recipe,
        settings=split.dataset.recipe_settings(),
        reader={"shift": [0.1] * channels, "scale": [0.5] * channels, "text_padding": {}}
        | dict.fromkeys(("audio_shift", "audio_scale"), [[0.5] * 16] * 8),
        features=[
            entry("text_latents", "caption", "text_row", text),
            entry("video_latents", "clip", "bucket_row", clip),
        ],
        files={},
    )
    split.folder.create()
    version, random = (
        Version(split.folder.path / "versions" / manifest.version, manifest),
        np.random.default_rng(0),
    )
    for each in manifest.features:
        values = {name: random.standard_normal((1, *spec.shape), "f4") for name, spec in each.tensors.items()}
        for tensor in values.values() if each.inputs == "caption" else ():
            tensor[:, slice(None, -TOKENS) if "text_mask" in text else slice(TOKENS, None)] = 0
        records = []
        with writing(block := version.block(each)) as writer:
            for row in range(rows):
                for tensor in values.values():
                    tensor *= 1.001
                if "text_mask" in values:
                    values["text_mask"][:, -TOKENS:] = 1
                writer.write(row, values)
                records.append(record_rows(row_keys([str(row)]), values, each.tensors, ""))
            writer.end_at(rows)
        block.save_records(np.concatenate(records))
    lines = np.arange(rows)
    index = {"id": lines, "label": "a caption", "bucket": bucket, "bucket_row": lines, "text_row": lines}
    pd.DataFrame(index).to_csv(version.path / INDEX, sep="\t", index=False)
    pd.DataFrame({"sample_rate": [48_000] * rows}).to_parquet(version.path / ROWS)
    (version.path / MANIFEST).write_text(manifest.model_dump_json())
    return version


def cold_seconds(source: Path, action: Callable[[], object]) -> float:
    subprocess.run(["sync", "-f", source], check=True)
    for path in filter(Path.is_file, source.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def copy_seconds(source: Path, target: Path) -> float:
    command = ["sh", "-c", 'cp -r --reflink=never "$0" "$1" && sync -f "$1"', source, target]
    seconds = cold_seconds(source, partial(subprocess.run, command, check=True))
    shutil.rmtree(target)
    return seconds


def peak_mb(folder: Path, recipe: str, name: str) -> int:
    """Of a process that does nothing else."""
    code = (
        "import sys, pathlib; from benchmarks.exporting import *; split = open_split(Path(sys.argv[1]), sys.argv[2]);"
        "export_version(split, split.folder.find('v1'), sys.argv[3]);"
        "print(Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])"
    )
    return int(subprocess.check_output([sys.executable, "-c", code, folder, recipe, name])) // 1000


def measure(folder: Path, name: str, rows: int, rounds: int) -> dict:
    split = open_split(folder, CASES[name])
    version, target = split.folder.find("v1"), folder / "export"
    export, times = partial(export_version, split, version, name, str(target)), []
    for _ in range(rounds):
        shutil.rmtree(target, ignore_errors=True)
        ours = cold_seconds(version.path, export)
        times.append(
            (ours, copy_seconds(target, folder / "copy"), copy_seconds(version.path, folder / "copy"))
        )
    size = export().size_bytes
    shutil.rmtree(target)
    ours, of_export, of_version = map(statistics.median, zip(*times, strict=True))
    return {
        "rows": rows,
        "export_mb": round(size / 1e6),
        "seconds": {
            "export": round(ours, 2),
            "cp_export": round(of_export, 2),
            "cp_version": round(of_version, 2),
        },
        "share_of_cp_export": round(of_export / ours, 2),
        "share_of_cp_version": round(of_version / ours, 2),
    }


def run(rows: int = 96, rounds: int = 3, names: tuple[str, ...] = tuple(CASES)) -> dict:
    """Times are medians, without the imports. Memory is measured at `rows` and at a quarter of it."""
    import torch  # noqa: F401

    results: dict[str, dict] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folders = {count: Path(scratch, str(count)) for count in (rows // 4, rows)}
        for count, folder in folders.items():
            for recipe in {CASES[name] for name in names}:
                write_set(open_split(folder, recipe), count)
        for name in names:
            results[name] = measure(folders[rows], name, rows, rounds)
            results[name]["peak_mb"] = {
                count: peak_mb(folder, CASES[name], name) for count, folder in folders.items()
            }
    return results


if __name__ == "__main__":
    print(json.dumps(run(names=tuple(sys.argv[1:] or CASES)), indent=2))
