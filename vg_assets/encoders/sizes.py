"""The sizes of a model and of its inputs, worked out without torch."""

import math
from fractions import Fraction

from vg_assets.encoders.model_config import read_json
from vg_assets.encoders.weights import Weights, architecture_file
from vg_assets.errors import VgAssetsError


def read_sizes(published: dict[str, int], weights: Weights) -> dict[str, int]:
    """The published model's sizes, with those that the checkpoint's sidecar overrides."""
    sidecar = architecture_file(weights.path)
    given = read_json(sidecar) if sidecar in weights.files else {}
    for name, size in given.items():
        if name not in published:
            raise VgAssetsError(f"{sidecar} has the size {name!r}. The choices are: {', '.join(published)}.")
        if type(size) is not int or size < 1:
            raise VgAssetsError(f"{sidecar}: {name} must be a whole number above 0, not {size!r}.")
    return published | given


def ticks(duration_seconds: float, rate: int) -> Fraction:
    """Duration times rate, for the duration as typed: 1.16 s at 25 is 29, where floats give 28.99..."""
    return Fraction(str(duration_seconds)) * rate


def frame_count(duration_seconds: float, fps: int, *, least: int, model: str) -> int:
    """The whole frames in a duration, of which the model needs `least`."""
    count = math.floor(ticks(duration_seconds, fps))
    if count < least:
        raise VgAssetsError(
            f"A duration of {duration_seconds} s is too short for {model}: give {least / fps} s or more."
        )
    return count
