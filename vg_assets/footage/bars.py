"""Tells letterbox and pillarbox bars from a dark scene.

Bars are pure black in every frame, come in pairs of about one size, and end in a straight line.
"""

import numpy as np

Margins = tuple[float, float, float, float]
"""Shares of the picture at its left, top, right and bottom."""
NO_BARS: Margins = (0.0, 0.0, 0.0, 0.0)

_BLACK_MEAN, _BLACK_PEAK = (
    4,
    32,
)  # of a line of a bar, out of 255; compression leaves ripples near the picture
_LIT = 12
_STEP = 4  # every fourth pixel of a line is enough
_THINNEST, _WIDEST = 0.01, 0.4


def measure_margins(luma: np.ndarray) -> tuple[Margins, Margins]:
    """A frame's black margins, and the lit share of the line inside each. A black frame is all margin."""
    columns, rows = luma[::_STEP].T, luma[:, ::_STEP]
    left, top, right, bottom = (_black_lines(lines) for lines in (columns, rows, columns[::-1], rows[::-1]))
    inside = luma[top : len(rows) - bottom, left : len(columns) - right]
    if min(inside.shape) < 3:
        return (1.0, 1.0, 1.0, 1.0), NO_BARS
    # Scaling blurs a bar's edge over a line or two.
    lit = [float((line > _LIT).mean()) for line in (inside[:, 2], inside[2], inside[:, -3], inside[-3])]
    margins = left / len(columns), top / len(rows), right / len(columns), bottom / len(rows)
    return margins, (lit[0], lit[1], lit[2], lit[3])


def _black_lines(lines: np.ndarray) -> int:
    for first, last in ((0, 1), (1, len(lines) // 2)):  # most pictures stop at their first line
        part = np.ascontiguousarray(lines[first:last])
        is_lit = (part.max(1) > _BLACK_PEAK) | (part.sum(1, np.uint32) > _BLACK_MEAN * part.shape[1])
        if is_lit.any():
            return first + int(is_lit.argmax())
    return len(lines) // 2


def find_bars(samples: np.ndarray, of_file: Margins = NO_BARS) -> Margins:
    """The bars of some samples. Where these show none, as in a dark scene, they have those of their whole file."""
    measured = ~np.isnan(samples["sharpness"])
    margins, borders = samples["margins"][measured], samples["borders"][measured]
    bars = list(of_file)
    for one, other in ((0, 2), (1, 3)):
        found = _bar(margins[:, one], borders[:, one]), _bar(margins[:, other], borders[:, other])
        if _THINNEST <= min(found) <= _WIDEST and max(found) <= 1.1 * min(found) + _THINNEST:
            bars[one], bars[other] = found
    return bars[0], bars[1], bars[2], bars[3]


def _bar(margins: np.ndarray, borders: np.ndarray) -> float:
    """Where one side's margin ends in a straight line. Compression may smear the picture a little past it."""
    straight = margins[borders >= 0.5]
    if not len(straight) or margins.min() < 0.6 * straight.min():
        return 0.0
    return float(np.quantile(straight[straight <= straight.min() + _THINNEST], 0.5, method="higher"))
