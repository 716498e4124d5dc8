"""A simulation: the real driver, worker processes, decoders and store, with encoders that only wait.

It shows what handing out, recording and the uneven end of a build cost. It says nothing of real GPUs,
of decoding real clips, or of a shared file system.

python -m benchmarks.scaling [--workers N] [--clips-a-worker N] [--captions N]
"""

import argparse
import json
import os
import struct
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vg_assets.config import parse_config
from vg_assets.demo.clips import write_clip
from vg_assets.encoders.spec import EncoderSpec, Runtime, TensorSpec
from vg_assets.layouts.layout import TEXT
from vg_assets.media.requests import FramesByTime, Request, Resize
from vg_assets.pipeline.build import Build
from vg_assets.stages.encode.stage import TEXTS_A_WORKER

CLIP_SECONDS = 0.15
"""About what MMAudio's encoders take for a clip on one GPU."""
MEDIA_ASSETS = ("audio_latents", "clip_features", "sync_features")
WIDTH = 256


@dataclass(frozen=True, kw_only=True)
class Wait(EncoderSpec):
    """Loading ends once every worker has left a file in `ready`, so that start-up can be told apart."""

    name: str
    seconds_a_row: float
    ready: str
    workers: int

    def request(self) -> Request | None:
        return None if self.name == TEXT else FramesByTime(1, 1, Resize(8, 8, "squash"))

    def tensors(self) -> dict[str, TensorSpec]:
        return {self.name: TensorSpec({"width": WIDTH})}

    def load(self, runtime: Runtime) -> None:
        if not (mark := Path(self.ready, str(os.getpid()))).exists():  # an early audit loads again
            mark.write_text(repr(time.time()))
        while len(list(Path(self.ready).iterdir())) < self.workers:
            time.sleep(0.02)

    def encode(self, model: None, batch: Any) -> dict[str, Any]:
        import torch

        time.sleep(self.seconds_a_row * len(batch))
        return {self.name: torch.ones(len(batch), WIDTH)}


def _write_sources(folder: Path, clips: int, rows: int) -> None:
    """Each file ends in a padding box with its number, so that no two are the same clip to the store."""
    write_clip(folder / "clip.mp4", 0, seconds=1.2, size=(32, 32), fps=5, sound=False)
    clip = (folder / "clip.mp4").read_bytes()
    (folder / "media").mkdir()
    for number in range(clips):
        (folder / "media" / f"c{number}.mp4").write_bytes(clip + struct.pack(">I4sQ", 16, b"free", number))
    lines = (f"c{row % clips}\tcaption number {row}\n" for row in range(rows))
    (folder / "train.tsv").write_text("id\tlabel\n" + "".join(lines))


def _measure(workers: int, clips: int, rows: int, assets: tuple[str, ...], seconds_a_row: float) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_sources(folder, clips, rows)
        (ready := folder / "ready").mkdir()
        shared = {"seconds_a_row": seconds_a_row / len(assets), "ready": str(ready), "workers": workers}
        encoders = {
            name: {"encoder": "benchmarks.scaling:Wait", "name": name, **shared}
            for name in (TEXT, *MEDIA_ASSETS)
        }
        dataset = {"recipe": "mmaudio-16k", "media": "media", "splits": {"train": "train.tsv"}}
        compute = {"devices": ["cpu"], "workers": workers, "decode_workers": 1}
        document = {"compute": compute, "datasets": {"vgg": dataset | {"encoders": encoders}}}
        build = Build.of(parse_config(document, folder / "vg_assets.yaml"), "vgg", "train")
        build.features.required(build.tables.selected, assets[0])  # reads and indexes the split
        started, cpu_started = time.time(), time.process_time()
        build.encode(assets)
        ended, cpu_seconds = time.time(), time.process_time() - cpu_started
        all_ready = max(float(file.read_text()) for file in ready.iterdir())
    expected = rows + (assets == (TEXT,))  # the empty prompt
    if any(build.tally.computed[asset] != expected for asset in assets):
        raise AssertionError(f"{dict(build.tally.computed)} were encoded, of {expected} rows")
    figures = {
        "rows": rows,
        "start_up_seconds": all_ready - started,
        "rows_a_second": rows / (ended - all_ready),
    }
    if workers > 1:  # a lone worker runs in the driver's process
        figures["rows_a_driver_cpu_second"] = rows / cpu_seconds
    return {"workers": workers} | {name: round(value, 2) for name, value in figures.items()}


def run(workers: int = 8, clips_a_worker: int = 200, captions: int = 200_000) -> dict[str, Any]:
    """Rates run from when the last worker is ready until the step ends. For `captions`, encoders do not wait."""
    if clips_a_worker < 2 or captions < TEXTS_A_WORKER * workers:
        raise ValueError(f"Every worker needs work: 2 clips and {TEXTS_A_WORKER} captions at least.")
    one, many = (
        _measure(count, count * clips_a_worker, count * clips_a_worker, MEDIA_ASSETS, CLIP_SECONDS)
        for count in (1, workers)
    )
    return {
        "kind": "simulation: the encoders only wait",
        "one_worker": one,
        "many_workers": many,
        "scaling": round(many["rows_a_second"] / (workers * one["rows_a_second"]), 3),
        "captions": _measure(workers, 100, captions, (TEXT,), 0),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--clips-a-worker", type=int, default=200)
    parser.add_argument("--captions", type=int, default=200_000)
    print(json.dumps(run(**vars(parser.parse_args())), indent=2))
