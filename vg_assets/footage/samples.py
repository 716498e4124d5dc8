"""What a scan keeps of a video: a few small samples a second, from which everything else is worked out."""

from bisect import bisect_left, bisect_right
from pathlib import Path

import numpy as np

SCAN_VERSION = 1
"""Raise it when a scan changes for any file. Every file is then decoded again."""
ANSWER_VERSION = 2
"""Raise it when the same scan gives other shots, bars or scores. Nothing is decoded for that."""

SIDE = 24
SAMPLES_A_SECOND = 8
SHOT, TRANSITION = 1, 2
ROUNDING_SECONDS = 0.002

SAMPLE = np.dtype(
    [
        ("time", "<f8"),  # seconds from the first picture
        ("begins", "u1"),  # SHOT or TRANSITION on the first frame of one, which is always a sample; else 0
        ("change", "<f4"),  # the luma's mean absolute difference from the sample before, from 0 to 1
        ("luma", "u1", (SIDE, SIDE)),
        ("chroma", "u1", (2,)),  # the means of U and V
        # Only some samples are looked at in full size. The others have NaN here.
        ("sharpness", "<f4"),
        ("margins", "<f4", (4,)),  # the black share of the picture at its left, top, right and bottom
        ("borders", "<f4", (4,)),  # how much of the line inside each margin is lit
    ]
)


def read_samples(file: Path) -> np.ndarray:
    return np.memmap(file, SAMPLE, "r").view(np.ndarray)


def between(samples: np.ndarray, start: float, end: float) -> np.ndarray:
    """The samples of a time span. If it has none, as in a slide show, the one that is on screen."""
    times = samples["time"]  # np.searchsorted would copy all of them
    first, last = bisect_left(times, start - ROUNDING_SECONDS), bisect_left(times, end - ROUNDING_SECONDS)
    if first < last:
        return samples[first:last]
    shown = max(bisect_right(times, start), 1)
    return samples[shown - 1 : shown]


def shots(samples: np.ndarray, start: float, end: float) -> list[tuple[float, float]]:
    """The start and end of each shot, as far as it lies in the span. Fades and dissolves are in no shot."""
    marked = np.flatnonzero(samples["begins"])
    times, kinds = samples["time"][marked].tolist(), samples["begins"][marked].tolist()
    spans = zip(times, [*times[1:], end], kinds, strict=True)
    inside = [(max(first, start), min(last, end)) for first, last, kind in spans if kind == SHOT]
    return [(first, last) for first, last in inside if last - first > ROUNDING_SECONDS]
