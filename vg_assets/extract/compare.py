"""Measures how far rows are from their float32 reference."""

import math
from typing import Any

import numpy as np

from vg_assets.encoders.spec import Excerpt
from vg_assets.extract.tasks import CaptionedClip, Feature
from vg_assets.store.blocks import Rows


def part_of(value: Any, excerpt: Excerpt | None) -> Any:
    """The input that gives an excerpt of a row. A caption stays whole."""
    if excerpt and isinstance(value, CaptionedClip):
        return value._replace(array=value.array[excerpt.inputs])
    return value[excerpt.inputs] if excerpt else value


def relative_error(rows: Rows, truth: Rows, excerpt: Excerpt | None = None) -> float:
    """The worst of `norm(rows - truth) / norm(truth)` over the tensors; `truth` may be only an excerpt."""
    worst = 0.0
    for name, expected in truth.items():
        found, expected = rows[name], expected.astype(np.float64)
        if not (np.isfinite(found).all() and np.isfinite(expected).all()):
            return math.inf
        if excerpt:
            found = found[(slice(None),) * (1 + excerpt.axis) + (excerpt.outputs,)]
        worst = max(worst, float(np.linalg.norm(found - expected) / (np.linalg.norm(expected) or 1)))
    return worst


def is_wrong(feature: Feature, rows: Rows, truth: Rows, excerpt: Excerpt | None = None) -> bool:
    positive = all((rows[name] > 0).all() for name, spec in feature.stored.tensors.items() if spec.positive)
    return not positive or relative_error(rows, truth, excerpt) > feature.spec.audit_limit
