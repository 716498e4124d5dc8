"""Divides a shot, or a whole file, into rows of the lengths that a recipe takes."""

import math
from collections.abc import Sequence


def divide(start: float, end: float, lengths: Sequence[float], fps: float) -> list[tuple[float, float]]:
    """The start and end of each row, to the millisecond. They do not overlap, and each starts on a frame.

    As many as fit have the longest of `lengths`, and what is left goes to the shorter ones. The time that remains is
    shared out between the rows: 12 s in rows of 5 s gives 0 to 5 and 6 to 11. `fps` is 0 for sound alone.
    """
    rate = fps or 1000.0
    spare = math.floor((end - start + 0.001) * rate)  # some formats round their times to the millisecond
    rows: list[tuple[float, int]] = []
    for seconds in sorted(lengths, reverse=True):
        frames = max(1, math.ceil(seconds * rate - 1e-6))
        count, spare = divmod(spare, frames)
        rows += [(seconds, frames)] * count
    spans, used = [], 0
    for number, (seconds, frames) in enumerate(rows):
        first = math.floor((start + (used + spare * number // len(rows)) / rate) * 1000 + 1e-6)
        spans.append((first / 1000, (first + math.ceil(seconds * 1000 - 1e-6)) / 1000))
        used += frames
    return spans
