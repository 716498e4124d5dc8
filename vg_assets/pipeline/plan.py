"""Sets what a split needs against what the store holds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from vg_assets.errors import TRANSIENT_REASONS
from vg_assets.extract.tasks import Feature
from vg_assets.pipeline.build import EMPTY_PROMPT, Build, Need
from vg_assets.recipes.dataset import TEXT
from vg_assets.store.locations import RowLocations

PADDED_SHARE = 8
"""A zero-padded row is taken to fill an eighth of its size on disk."""


def expected_bytes(feature: Feature, rows: int) -> int:
    return rows * sum(
        t.row_bytes // (PADDED_SHARE if t.zero_padded else 1) for t in feature.stored.tensors.values()
    )


def failures(need: Need, places: RowLocations) -> pd.DataFrame:
    """`reason` and `detail` of the rows that the store lacks because they failed, indexed by row."""
    known = None if places.found.all() else need.feature.stored.failures.read()
    if known is None:
        return pd.DataFrame({"reason": [], "detail": []}, index=need.rows[:0], dtype=str)
    lacking = pd.DataFrame({"key": need.keys[~places.found].astype(str)}, index=need.rows[~places.found])
    return lacking.join(known.set_index("key"), "key", how="inner")[["reason", "detail"]]


@dataclass(frozen=True)
class Gap:
    """The distinct keys that one feature version lacks, each with a row that has it (-1: the empty prompt)."""

    need: Need
    rows: np.ndarray
    keys: np.ndarray
    reused: int


def find_gaps(build: Build, assets: tuple[str, ...]) -> list[Gap]:
    """`assets` are all of text or all of media. A clip that one feature has ruled out is needed by none."""
    is_text = assets == (TEXT,)
    needs = [
        need for asset in (assets if is_text else build.dataset.media_assets) for need in build.needs(asset)
    ]
    located = [(need, build.locate(need.feature, need.keys)) for need in needs]
    ruled_out = np.zeros(len(build.table_of(assets[0])), bool)
    for need, places in located:
        failed = failures(need, places)
        ruled_out[failed.index[~failed["reason"].isin(TRANSIENT_REASONS)]] = True
    gaps = []
    for need, places in located:
        if need.feature.asset not in assets:
            continue
        lacking = ~places.found & ~ruled_out[need.rows]
        first = np.sort(np.unique(need.keys[lacking], return_index=True)[1])
        rows, keys = need.rows[lacking][first], need.keys[lacking][first]
        if (
            is_text
            and build.dataset.layout != "parts"
            and not build.locate(need.feature, EMPTY_PROMPT).found[0]
        ):
            rows, keys = np.append(-1, rows), np.append(EMPTY_PROMPT, keys)
        gaps.append(Gap(need, rows, keys, int(places.found.sum())))
    return gaps
