"""The built-in scores of a time span, from a scan's samples. Bars do not count, whether or not they are cropped."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vg_assets.footage.bars import Margins, find_bars
from vg_assets.footage.duplicates import CELLS, MOMENTS, SIGNATURE
from vg_assets.footage.samples import SAMPLES_A_SECOND, SIDE, between


class Scores(NamedTuple):
    motion: float
    sharpness: float
    brightness: float
    signature: bytes
    """What `find_duplicates` compares."""


def score(samples: np.ndarray, start: float, end: float, bars_of_file: Margins) -> Scores:
    own = between(samples, start, end)
    left, top, right, bottom = find_bars(own, bars_of_file)
    area, times = (1 - left - right) * (1 - top - bottom), own["time"]
    cells = np.einsum("mt,tyx->myx", _moments(times, start, end), own["luma"])
    cells = _cell_weights(top, bottom) @ cells @ _cell_weights(left, right).T
    chroma = 128 + (own["chroma"].mean(0) - 128) / area
    seconds = max(times[-1] - times[0], end - start - 2 / SAMPLES_A_SECOND, 1 / SAMPLES_A_SECOND)
    return Scores(
        motion=float(own["change"][1:].sum() / area / (seconds * SAMPLES_A_SECOND)),
        sharpness=_sharpness(own, between(samples, start - 1, end)),
        brightness=float(min(cells.mean() / 255, 1)),
        signature=np.r_[cells.ravel(), chroma].astype(SIGNATURE.base).tobytes(),
    )


def _sharpness(own: np.ndarray, with_earlier: np.ndarray) -> float:
    """A span under half a second may have no measured sample, and then takes the last one before it."""
    for values in (own["sharpness"], with_earlier["sharpness"]):
        if len(measured := values[~np.isnan(values)]):
            return float(np.median(measured))
    return np.nan


def _moments(times: np.ndarray, start: float, end: float) -> np.ndarray:
    """(MOMENTS, samples): the weights that average each part of the span, whatever the frame rate."""
    points = 4 * len(times)
    at = start + (np.arange(MOMENTS * points) + 0.5) * (end - start) / (MOMENTS * points)
    places = np.interp(at, times, np.arange(len(times)))
    before, moment = places.astype(int), np.arange(MOMENTS).repeat(points)
    weights = np.zeros((MOMENTS, len(times) + 1), np.float32)
    np.add.at(weights, (moment, before), 1 - places + before)
    np.add.at(weights, (moment, before + 1), places - before)
    return weights[:, :-1] / points


@lru_cache(256)
def _cell_weights(before: float, after: float) -> np.ndarray:
    """(CELLS, SIDE): averages the pixels between two bars. One that is part bar is darker by that part."""
    edges, pixels = np.linspace(before * SIDE, (1 - after) * SIDE, CELLS + 1)[:, None], np.arange(SIDE)
    overlap = (np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)).clip(0)
    return overlap / overlap.sum(0).clip(0.05) / overlap.sum(1, keepdims=True)
