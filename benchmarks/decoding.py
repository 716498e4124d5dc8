"""CPU seconds to decode a clip for the `mmaudio-*` recipes, beside the usual way.

python -m benchmarks.decoding [FILE ...]

`alone` is the decoding itself. `delivered` is all that it costs, in every process, until the process that feeds the
GPU has read the clip: through a DataLoader's worker for the baseline, and through a decoder process for ours.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from torch.utils.data import DataLoader

from benchmarks.clips import make_clips
from benchmarks.usual_decoding import TO_FLOAT, TO_SIGNED, Clips
from vg_assets.extract.pools import usable_cores
from vg_assets.extract.readers import ReaderPool
from vg_assets.extract.tasks import ClipJob, Source
from vg_assets.media.decode import decode
from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, FramesByTime, Resize, Sound
from vg_assets.sources.files import stamp

CASES = {  # size and seconds
    "360p": ((640, 360), 10),
    "720p": ((1280, 720), 10),
    "1080p": ((1920, 1080), 10),
    "4K": ((3840, 2160), 10),
    "360p, 60 s": ((640, 360), 60),
    "720p, 60 s": ((1280, 720), 60),
}
_REQUESTS = (
    FramesByTime(64, 8, Resize(384, 384, "squash")),
    FramesByTime(200, 25, Resize(224, 224, "cover")),
    Sound(16000, 128_000, normalize=True, slack_samples=512),
)


def _cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    """Of this process and of all that live under it."""

    def spent() -> float:
        children = psutil.Process().children(recursive=True)
        return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)

    start = spent()
    result = work()
    return spent() - start, result


def _alone(path: Path) -> tuple[float, float, float]:
    """The baseline's seconds, ours, and our probe's. Raises if the two give other pixels or sound."""
    probing, found = _cpu_seconds(partial(probe, Clip(str(path))))
    decoding, (*frames, sound) = _cpu_seconds(partial(decode, Clip(str(path)), found, _REQUESTS))
    baseline, expected = _cpu_seconds(lambda: Clips([path])[0])
    for key, array, scale in zip(("clip", "sync"), frames, (TO_FLOAT, TO_SIGNED), strict=True):
        if not torch.equal(scale(torch.from_numpy(array).permute(0, 3, 1, 2)), expected[key]):
            raise AssertionError(f"The {key} frames of {path} differ from the baseline's")
    np.testing.assert_allclose(sound, expected["audio"], atol=1e-5)
    return baseline, decoding, probing


def _job(path: Path) -> ClipJob:
    source = Source(str(path), stamp(str(path)), path.stat().st_size)
    return ClipJob(b"", source, (None, None), 0, probe(Clip(str(path))))


def _through(pool: ReaderPool, jobs: list[ClipJob]) -> Iterator[list[np.ndarray]]:
    waits = [pool.decode([job], _REQUESTS) for job in jobs]
    while waits:
        yield waits.pop(0)(0)[0]


def _read(clips: Iterable[Iterable[Any]]) -> None:
    """Every page of every array, as a copy to the GPU would read it."""
    for arrays in clips:
        for array in arrays:
            np.asarray(array).reshape(-1).view(np.uint8)[::4096].sum()


def _delivered(paths: list[Path]) -> list[float]:
    """The baseline's seconds and ours: the median of three passes, after one that starts the workers."""
    loader, jobs = DataLoader(Clips(paths), num_workers=1, persistent_workers=True), list(map(_job, paths))
    with closing(ReaderPool(1, Path(), 600)) as pool:
        ways = (lambda: _read(batch.values() for batch in loader), lambda: _read(_through(pool, jobs)))
        passes = [[_cpu_seconds(way)[0] / len(paths) for way in ways] for _ in range(4)]
    return np.median(passes[1:], axis=0).tolist()


def compare(paths: list[Path]) -> dict[str, Any]:
    def figures(baseline: float, ours: float) -> dict[str, float]:
        return {"baseline": round(baseline, 2), "ours": round(ours, 2), "ratio": round(baseline / ours, 2)}

    *alone, probing = np.median([_alone(path) for path in paths], axis=0).tolist()
    return {"alone": figures(*alone), "delivered": figures(*_delivered(paths)), "probe": round(probing, 3)}


def clips_a_second(paths: list[Path]) -> dict[str, float]:
    """Ours, with a decoder on every core."""
    cores = usable_cores()
    jobs = [_job(paths[number % len(paths)]) for number in range(12 * cores)]
    with closing(ReaderPool(cores, Path(), 600)) as pool:
        _read(_through(pool, jobs[: 2 * cores]))
        start = time.perf_counter()
        _read(_through(pool, jobs))
        return {"cores": cores, "clips a second": round(len(jobs) / (time.perf_counter() - start), 2)}


def run(cases: Sequence[str] = tuple(CASES), clips: int = 3) -> dict[str, dict[str, Any]]:
    torch.set_num_threads(1)
    figures = {}
    for case in cases:
        size, seconds = CASES[case]
        with tempfile.TemporaryDirectory() as folder:
            paths = make_clips(Path(folder), clips, size=size, seconds=seconds)
            figures[case] = compare(paths)
            if case == "720p":
                figures["720p, every core"] = clips_a_second(paths)
    return figures


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(
        json.dumps({name: compare([Path(name).absolute()] * 5) for name in sys.argv[1:]} or run(), indent=2)
    )
