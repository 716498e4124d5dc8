"""Sets the rows that a table requires against those that the store has."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from vg_assets.errors import TRANSIENT_REASONS, VgAssetsError, listed
from vg_assets.extract.tasks import Feature
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.stages.encode.features import Features, RequiredRows
from vg_assets.stages.table import RowTable
from vg_assets.store.assembly import GATHER_STEPS
from vg_assets.store.keys import EMPTY_PROMPT


@dataclass(frozen=True)
class MissingRows:
    """The distinct keys that one feature version lacks, each with a row that has it (-1: the empty prompt)."""

    required: RequiredRows
    rows: np.ndarray
    keys: np.ndarray
    reused: int

    @property
    def feature(self) -> Feature:
        return self.required.feature


def _failures(required: RequiredRows, found: np.ndarray) -> pd.DataFrame:
    """`reason` and `detail` of the rows that the store lacks because they failed, indexed by row."""
    known = None if found.all() else required.feature.stored.failures.read()
    if known is None:
        return pd.DataFrame({"reason": [], "detail": []}, index=required.rows[:0], dtype=str)
    lacking = pd.DataFrame({"key": required.keys[~found].astype(str)}, index=required.rows[~found])
    return lacking.join(known.set_index("key"), "key", how="inner")[["reason", "detail"]]


def _look_up(
    table: RowTable, features: Features, assets: tuple[str, ...]
) -> list[tuple[RequiredRows, np.ndarray]]:
    every = [each for asset in assets for each in features.required(table, asset)]
    return [(each, features.locate(each.feature, each.keys).found) for each in every]


def find_missing(table: RowTable, features: Features, assets: tuple[str, ...]) -> list[MissingRows]:
    """`assets` are all of text or all of media. A clip that one feature has ruled out is needed by none."""
    dataset = features.split.dataset
    located = _look_up(table, features, assets if assets[0] in dataset.text_assets else dataset.media_assets)
    ruled_out = np.zeros(len(table.rows), bool)
    for required, found in located:
        failed = _failures(required, found)
        ruled_out[failed.index[~failed["reason"].isin(TRANSIENT_REASONS)]] = True
    missing = []
    for required, found in located:
        if required.feature.asset not in assets:
            continue
        lacking = ~found & ~ruled_out[required.rows]
        first = np.sort(np.unique(required.keys[lacking], return_index=True)[1])
        rows, keys = required.rows[lacking][first], required.keys[lacking][first]
        needs_empty = required.inputs == "caption" and dataset.layout.needs_empty_prompt
        if needs_empty and not features.locate(required.feature, EMPTY_PROMPT).found[0]:
            rows, keys = np.append(-1, rows), np.append(EMPTY_PROMPT, keys)
        missing.append(MissingRows(required, rows, keys, int(found.sum())))
    return missing


def bytes_to_come(missing: list[MissingRows], dataset: DatasetConfig) -> int:
    """The most that these rows take at once: as shards, and beside them what publishing writes."""
    total = 0
    for each in missing:
        required, new = each.required, len(each.keys)
        is_flat = not dataset.layout.slot(each.feature.asset, required.inputs, required.bucket).row_column
        published = len(required.keys) - each.reused if is_flat else new
        peak = new + published if each.reused else published + published // GATHER_STEPS + 1
        total += each.feature.stored.expected_bytes(peak)
    return total


def _with_failures(table: RowTable, located: list[tuple[RequiredRows, np.ndarray]]) -> pd.DataFrame:
    causes = pd.concat([_failures(*each) for each in located])
    causes = causes.sort_values("reason", key=lambda reasons: reasons.isin(TRANSIENT_REASONS), kind="stable")
    causes, rows = causes[~causes.index.duplicated()], table.rows.copy()
    rows.loc[causes.index, ["reason", "detail"]] = causes
    return rows


def with_known_failures(table: RowTable, features: Features, assets: tuple[str, ...]) -> RowTable:
    """The table with the reasons of the rows that failed to encode in an earlier build."""
    located = _look_up(table, features, assets)
    return table.with_rows(_with_failures(table, located)) if located else table


def encoded_table(table: RowTable, features: Features) -> RowTable:
    """The table with the reasons of the rows that failed to encode. Rows that were never tried are an error."""
    located = _look_up(table, features, features.split.dataset.assets)
    if all(found.all() for _, found in located):
        return table
    rows = _with_failures(table, located)
    for required, found in located:
        lacking, asset = rows.iloc[required.rows[~found]], required.feature.asset
        if len(ids := lacking["id"][lacking["reason"] == ""]):
            raise VgAssetsError(
                f"{features.split} has no up-to-date {asset} for {listed(ids)}. Materialize {asset} first."
            )
    return table.with_rows(rows)
