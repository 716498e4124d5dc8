"""Finds cuts, dissolves and fades in a run of tiny frames.

Cheap measures of every frame propose a transition. It counts only if the pictures on its two sides still differ
once motion and exposure are allowed for, which is what rules out pans and flashes.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from vg_assets.footage.samples import SIDE

Span = tuple[int, int]
"""The frames from the first up to the second belong to neither shot. For a cut, the two are equal."""

REACH = 192
"""Whether a frame is in a transition depends on about this many frames on each side."""

_FLASH_SECONDS = 0.25
_BLANK_SECONDS = 1.0  # the longest pause between a fade out and a fade in that is part of them
_HALF_LENGTHS = (2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64)
_OTHER_SCENE, _JUMP = 0.35, 0.15  # values of `_mismatch`
_BLOCK, _SEARCH = 6, 6


def find_transitions(frames: np.ndarray, fps: float) -> list[Span]:
    """`frames` is float32 (T, 3, SIDE, SIDE): Y, U and V from 0 to 255."""
    steps = np.r_[0, _distance(frames[1:], frames[:-1])]
    flash = int(np.clip(round(_FLASH_SECONDS * fps), 1, 15))
    cuts = [(at, at) for at in _cuts(frames, steps, flash)]
    merged: list[Span] = []
    for first, last in sorted([*cuts, *_blends(frames, steps, flash)]):
        if merged and _belong_together(frames, merged[-1], (first, last), fps):
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged


def _distance(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The mean absolute difference, summed over the three planes."""
    return np.abs(some - others).sum((-3, -2, -1)) / SIDE**2


def _mismatch(one: np.ndarray, other: np.ndarray) -> float:
    """How badly each block of one frame matches the other frame nearby, in standard deviations of the luma."""
    pair = [(luma - luma.mean()) / (luma.std() + 2) for luma in (one[0], other[0])]
    errors = []
    for luma, searched in (pair, pair[::-1]):
        shifted = sliding_window_view(np.pad(searched, _SEARCH, "edge"), luma.shape)
        rows = np.abs(shifted - luma).reshape(-1, SIDE // _BLOCK, _BLOCK, SIDE).sum(2)
        blocks = rows.reshape(len(rows), -1, _BLOCK) @ np.ones(_BLOCK, np.float32)
        errors.append(blocks.min(0).mean() / _BLOCK**2)
    return float(max(errors))


def _nearest_pair(frames: np.ndarray, span: Span, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The most alike of the frames just before and just after. Around a flash, these are the two without it."""
    before, after = frames[max(0, span[0] - reach) : span[0]], frames[span[1] : span[1] + reach]
    one, other = divmod(int(_distance(before[:, None], after[None]).argmin()), len(after))
    return before[one], after[other]


def _usual_step(steps: np.ndarray, reach: int) -> np.ndarray:
    """The second largest step on the busier side of each frame. The largest may be another cut."""
    sides = np.sort(sliding_window_view(np.pad(steps, reach), reach))[:, -2]
    return np.maximum(sides[: len(steps)], sides[reach + 1 :]) + 1


def _cuts(frames: np.ndarray, steps: np.ndarray, flash: int) -> Iterator[int]:
    # A jump cut changes little, so it must stand far out, even from a video that repeats its frames.
    alone = steps > 6 * _usual_step(steps, 15)
    for at in np.flatnonzero((steps > 8) & (steps > 2 * _usual_step(steps, 6))).tolist():
        one, other = _nearest_pair(frames, (at, at), flash)
        if _distance(one, other) < 0.6 * steps[at]:
            continue
        recoloured = np.abs((one[1:] - other[1:]).mean((1, 2))).sum() > 24
        repainted = max(one[0].std(), other[0].std()) < 2  # two plain frames have no blocks to match
        if recoloured or repainted or _mismatch(one, other) > (_JUMP if alone[at] else _OTHER_SCENE):
            yield at


def _blends(frames: np.ndarray, steps: np.ndarray, flash: int) -> Iterator[Span]:
    """Runs of frames that are mixes of the run's two ends. In a fade, one end is blank."""
    luma = frames[:, 0]
    edges = np.concatenate([np.diff(luma, axis=axis).reshape(len(luma), -1) for axis in (1, 2)], axis=1)
    tensor = torch.from_numpy(edges)  # numpy's BLAS would spin on every core
    products = (tensor @ tensor.T).numpy() / SIDE**2
    runs = sorted(run for half in _HALF_LENGTHS for run in _mixed_runs(products, half))
    taken = np.zeros(len(frames), bool)
    for _, start, end in runs:
        if taken[start : end + 1].any():
            continue
        change = _distance(frames[start], frames[end])
        if steps[start + 1 : end + 1].max() > change * (0.25 + 1.2 / (end - start)):
            continue
        if (
            _mismatch(*_nearest_pair(frames, (start + 1, end), flash if end - start <= flash else 1))
            > _OTHER_SCENE
        ):
            taken[start : end + 1] = True
            yield _widened(products, steps, start, end)


def _mixed_runs(products: np.ndarray, half: int) -> Iterator[tuple[float, int, int]]:
    """The error, first and last frame of each run whose edges behave as in a blend.

    Mixing two unrelated pictures weakens their edges by a known amount, however they move. Motion does not.
    """
    start = np.arange(len(products) - 2 * half)
    end = start + 2 * half
    first, last, shared = products[start, start], products[end, end], products[start, end]
    apart = first + last - 2 * shared + 1e-3
    misfit, dips = np.zeros(len(start)), []
    for offset in (half // 2, half, 2 * half - half // 2):
        at, share = start + offset, offset / (2 * half)
        unmixed = (1 - share) * first + share * last
        mixed = unmixed - share * (1 - share) * apart
        along = (1 - share) * products[at, start] + share * products[at, end]
        misfit += (products[at, at] + mixed - 2 * along) / apart / 3
        dips.append((unmixed - products[at, at]) / (unmixed - mixed + 1e-3))
    error = np.sqrt(misfit.clip(0)) + 0.5 * np.abs(np.array(dips) - 1).mean(0)
    passing = (apart > 16) & (apart > 0.6 * (first + last)) & (error < 0.67)
    return zip(error[passing].tolist(), start[passing].tolist(), end[passing].tolist(), strict=True)


def _widened(products: np.ndarray, steps: np.ndarray, start: int, end: int) -> Span:
    """Follow the blend outwards while the picture keeps changing in the same way, then add a margin."""
    length = end - start
    progress = products[end] - products[start]
    detail = np.sqrt(products.diagonal())
    pace = (progress[end] - progress[start]) / length
    sudden = 3 * steps[start + 1 : end + 1].max()

    def follow(at: int, way: int) -> int:
        for _ in range(2 * length):
            if not 0 <= at + way < len(steps) or steps[max(at, at + way)] > sudden:
                break
            ahead = int(np.clip(at + 2 * way, 0, len(steps) - 1))
            goes_on = way * (progress[ahead] - progress[at]) > 0.3 * pace
            sharpens = detail[ahead] - detail[at] > 0.2 * detail[at] / length
            if not (goes_on or sharpens):
                break
            at += way
        return at

    margin = 1 + length // 8
    return max(0, follow(start, -1) - margin), min(len(steps), follow(end, 1) + 1 + margin)


def _belong_together(frames: np.ndarray, one: Span, other: Span, fps: float) -> bool:
    """Whether the frames between two transitions are too few to be a shot, or a fade's blank."""
    if len(between := frames[one[1] : other[0]]) <= 2:
        return True
    has_fade = one[0] < one[1] or other[0] < other[1]
    return has_fade and len(between) <= _BLANK_SECONDS * fps and bool(between[:, 0].std((1, 2)).max() < 3)
