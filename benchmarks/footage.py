"""Shots, bars, scores and near-duplicates on real footage, beside PySceneDetect.

    pip install scenedetect-headless
    python -m benchmarks.footage speed|transitions|duplicates FOLDER [SEED]

For `transitions` and `duplicates`, no two videos in the folder may show the same footage.
"""

import json
import sys
import time
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np
import torch

from benchmarks.splices import FPS, f1_scores, read_shots, splice
from vg_assets.footage.bars import find_bars
from vg_assets.footage.duplicates import CELLS, MOMENTS, SIGNATURE, find_duplicates
from vg_assets.footage.samples import shots
from vg_assets.footage.scan import scan
from vg_assets.footage.scores import Scores, score
from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, Probe
from vg_assets.media.write import write_video

ROW_SECONDS = 2.0
FAST = {"preset": "veryfast"}
COPIES = {
    "half size": ("libx264", {"crf": "23"} | FAST, ["scale=trunc(iw/4)*2:trunc(ih/4)*2"]),
    "CRF 35": ("libx264", {"crf": "35"} | FAST, []),
    "MPEG-4 at 320x240": ("mpeg4", {"qmin": "8", "qmax": "8"}, ["scale=320:240", "setsar=1"]),
    "24 fps, letterboxed": (
        "libx264",
        {"crf": "28"} | FAST,
        ["fps=24", "scale=480:270", "pad=480:360:0:45", "setsar=1"],
    ),
}


def analyse(file: Path, found: Probe | None = None) -> tuple[list[tuple[float, float]], list[Scores]]:
    """A file's shots, and bars and scores for every ROW_SECONDS. Every build has the probe already."""
    found = found or probe(Clip(str(file)))
    samples = np.concatenate(list(scan(str(file), found)))
    bars, starts = find_bars(samples), np.arange(found.video_seconds // ROW_SECONDS) * ROW_SECONDS
    return shots(samples, 0, found.video_seconds), [
        score(samples, at, at + ROW_SECONDS, bars) for at in starts
    ]


def pyscenedetect(file: Path, detector: str = "AdaptiveDetector") -> list[tuple[int, int]]:
    import scenedetect

    scenes = scenedetect.detect(str(file), getattr(scenedetect, detector)())
    return [(start.frame_num, start.frame_num) for start, _ in scenes[1:]]


def cpu_seconds(function: Callable[[Path], Any], file: Path) -> float:
    seconds = []
    for _ in range(5):
        started = time.process_time()
        function(file)
        seconds.append(time.process_time() - started)
    return round(float(np.median(seconds)), 3)


def speed(folder: Path, seed: int) -> dict[str, Any]:
    seconds = {}
    for file in sorted(folder.iterdir()):
        ours = partial(analyse, found=probe(Clip(str(file))))
        seconds[file.name] = [cpu_seconds(way, file) for way in (pyscenedetect, ours)]
    seconds["all"] = np.sum(list(seconds.values()), axis=0).round(3).tolist()
    return {
        name: {"PySceneDetect": a, "ours": b, "ratio": round(a / b, 2)} for name, (a, b) in seconds.items()
    }


def transitions(folder: Path, seed: int) -> dict[str, Any]:
    real, truths = read_shots(folder), []
    found: dict[str, list] = {
        "ours": [],
        "AdaptiveDetector": [],
        "ContentDetector": [],
        "HistogramDetector": [],
    }
    with TemporaryDirectory() as scratch:
        file = Path(scratch) / "splice.mp4"
        for number in range(10):
            frames, truth = splice(real, 40, seed + number)
            write_video(file, frames, FPS)
            truths.append(truth)
            edges = np.round(np.ravel(analyse(file)[0]) * FPS).astype(int)[1:-1]
            found["ours"].append(edges.reshape(-1, 2).tolist())
            for detector in list(found)[1:]:
                found[detector].append(pyscenedetect(file, detector))
    return {"shots": len(real)} | {name: f1_scores(truths, spans) for name, spans in found.items()}


def write_copy(file: Path, copy: Path, codec: str, options: dict[str, str], filters: list[str]) -> None:
    with av.open(file) as source, av.open(copy, "w") as target:
        graph, video, stream = av.filter.Graph(), source.streams.video[0], None
        steps = [graph.add(*step.split("=")) for step in ["crop=trunc(iw/2)*2:trunc(ih/2)*2", *filters]]
        graph.link_nodes(graph.add_buffer(template=video), *steps, graph.add("buffersink")).configure()
        times = sorted(packet.pts for packet in source.demux(video) if packet.pts is not None)
        with av.open(file) as again:
            for frame, pts in zip(again.decode(video=0), times, strict=False):
                frame.pts = pts - times[0]
                graph.push(frame)
                while (out := _pulled(graph)) is not None:
                    if stream is None:
                        stream = target.add_stream(codec, 30, options)
                        stream.codec_context.width, stream.codec_context.height = out.width, out.height
                        stream.codec_context.time_base = Fraction(1, 1000)
                    out.pict_type = 0
                    target.mux(stream.encode(out))
        assert stream
        target.mux(stream.encode())


def _pulled(graph: av.filter.Graph) -> av.VideoFrame | None:
    try:
        return graph.vpull()
    except BlockingIOError:
        return None


def signatures_of(file: Path) -> np.ndarray:
    return np.frombuffer(b"".join(each.signature for each in analyse(file)[1]), SIGNATURE)


def real_signatures(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the rows of each video and of its copies: the signature, the kind, and the number of the original."""
    signatures, kinds, origins = [], [], []
    with TemporaryDirectory() as scratch:
        for file in sorted(folder.iterdir()):
            own, first = signatures_of(file), len(kinds)
            for kind in ["original", *COPIES]:
                if kind in COPIES:
                    write_copy(file, Path(scratch) / "copy.mp4", *COPIES[kind])
                signatures.append(
                    signatures_of(Path(scratch) / "copy.mp4")[: len(own)] if kind in COPIES else own
                )
                kinds += [kind] * len(signatures[-1])
                origins += range(first, first + len(signatures[-1]))
    return np.concatenate(signatures), np.array(kinds), np.array(origins)


def many_signatures(real: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Made-up rows that look real: each is a mix of two real ones, shifted."""
    random = np.random.default_rng(seed)
    cells = real[:, :-2].reshape(-1, MOMENTS, CELLS, CELLS)
    shifted = np.concatenate([np.roll(cells, (y, x), (2, 3)) for y in range(CELLS) for x in range(CELLS)])
    one, other = (shifted[random.integers(len(shifted), size=count)].reshape(count, -1) / 2 for _ in range(2))
    return np.c_[one + other, real[random.integers(len(real), size=count), -2:]]


def duplicates(folder: Path, seed: int) -> dict[str, Any]:
    """The real rows are searched among made-up ones, 200,000 in all."""
    real, kinds, origins = real_signatures(folder)
    everything = np.r_[real, many_signatures(real[kinds == "original"], 200_000 - len(real), seed)]
    started, started_cpu = time.perf_counter(), time.process_time()
    first = find_duplicates(everything)[: len(real)]
    seconds = {"seconds": time.perf_counter() - started, "CPU seconds": time.process_time() - started_cpu}
    is_found, is_original = first == first[origins], kinds == "original"
    return {
        "rows": int(is_original.sum()),
        "false": int((first != origins)[is_original].sum()),
        "copies": int((~is_original).sum()),
        "found": int(is_found[~is_original].sum()),
        **{kind: round(is_found[kinds == kind].mean(), 3) for kind in COPIES},
        **{name: round(value, 1) for name, value in seconds.items()},
    }


if __name__ == "__main__":
    torch.set_num_threads(1)  # as in a decoder process
    name, folder, *seed = sys.argv[1:]
    benchmark = {"speed": speed, "transitions": transitions, "duplicates": duplicates}[name]
    print(json.dumps(benchmark(Path(folder), int(seed[0]) if seed else 0), indent=1))
