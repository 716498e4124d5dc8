"""The `scores` stage: columns for `filter` and the explorer. It rejects no row."""

import inspect
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.errors import TRANSIENT_REASONS, VgAssetsError, listed
from vg_assets.extract.frames_worker import ScoreWorker
from vg_assets.footage.duplicates import SIGNATURE, find_duplicates
from vg_assets.footage.samples import SCAN_VERSION
from vg_assets.footage.scores import Scores
from vg_assets.footage.settings import BUILT_IN_SCORES, NEAR_DUPLICATE, score_class, score_column
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.stages.footage.stored import (
    ask_scans,
    read_entries,
    scan_keys,
    scan_ledger,
    show_frames,
    used_seconds,
)
from vg_assets.stages.split import Split
from vg_assets.stages.stage import Stage
from vg_assets.stages.table import ORIGINAL_ROW, Column, Columns, RowTable


class ScoreStage(Stage):
    asset = "scores"
    description = "One row is a clip with its scores."

    def applies(self, dataset: DatasetConfig) -> bool:
        return bool(dataset.scores)

    def uses_gpu(self, dataset: DatasetConfig) -> bool:
        return bool(_own(dataset))

    def columns(self, dataset: DatasetConfig) -> Columns:
        columns = {
            score_column(entry): Column(
                str if entry == NEAR_DUPLICATE else float, BUILT_IN_SCORES.get(entry, f"What {entry} gives.")
            )
            for entry in dataset.scores
        }
        return columns | ({ORIGINAL_ROW: Column(int)} if NEAR_DUPLICATE in dataset.scores else {})

    def settings(self, dataset: DatasetConfig) -> Any:
        return [SCAN_VERSION, dataset.scores, dataset.recipe_settings()]

    def other_inputs(self, split: Split) -> Any:
        return [split.dataset.requests(""), *map(_identity, _own(split.dataset))]

    def run(self, table: RowTable, split: Split) -> RowTable:
        dataset, rows = split.dataset, table.rows.copy()
        if taken := [name for name in self.columns(dataset) if name in table.columns]:
            raise VgAssetsError(
                f"scores: there is a column {taken[0]!r} already. Give the class another name."
            )
        pictures, reasons = _pictures(table), set()
        if built_in := [name for name in dataset.scores if name in BUILT_IN_SCORES]:
            found = ask_scans(table, split, "scores", _ends(pictures, dataset), list(Scores._fields))
            reasons.update(found["reason"])
            for name in built_in:
                if name == NEAR_DUPLICATE:
                    _mark_duplicates(rows, found["signature"].dropna())
                else:
                    rows[name] = found[name].astype(float)
        for entry in _own(dataset):
            kind = score_class(entry)
            found = show_frames(
                table,
                split,
                pictures,
                ScoreWorker,
                entry,
                identity=_identity(entry),
                frames=kind.frames,
                size=kind.size,
                value="score",
            )
            reasons.update(found["reason"])
            rows[score_column(entry)] = found["score"].astype(float)
        return table.with_rows(rows, self.columns(dataset), provisional=bool(reasons & TRANSIENT_REASONS))


def _own(dataset: DatasetConfig) -> list[str]:
    return [entry for entry in dataset.scores if entry not in BUILT_IN_SCORES]


def _identity(entry: str) -> list[Any]:
    kind, source = score_class(entry), ""
    with suppress(OSError, TypeError):  # a class that was typed in, or compiled
        source = inspect.getsource(kind)
    return [kind.__name__, kind.version, kind.frames, kind.size, source]


def _pictures(table: RowTable) -> pd.DataFrame:
    return table.rows[table.good & (table.rows["frames"] > 0)]


def _ends(rows: pd.DataFrame, dataset: DatasetConfig) -> pd.Series:
    return rows["start"].fillna(0.0) + used_seconds(rows, dataset)


def _originals(signatures: pd.Series) -> np.ndarray:
    return find_duplicates(np.frombuffer(b"".join(signatures), SIGNATURE))


def _mark_duplicates(rows: pd.DataFrame, signatures: pd.Series) -> None:
    numbers = np.arange(len(rows))
    numbers[signatures.index] = signatures.index[_originals(signatures)]
    ids = rows["id"].iloc[numbers].set_axis(rows.index)
    # A clip with several captions has several rows, and is no duplicate of itself.
    rows[NEAR_DUPLICATE], rows[ORIGINAL_ROW] = ids.where(ids != rows["id"], ""), numbers


def near_overlap(split: Split, table: RowTable, other: RowTable, other_name: str) -> list[str]:
    """Rows whose footage another split has in another file. `split_overlap` finds those in the same file."""
    if NEAR_DUPLICATE not in split.dataset.scores:
        return []
    columns = ["id", "content", "start", "bucket", "video_seconds"]
    theirs = _pictures(other)[columns]
    rows = pd.concat([theirs, _pictures(table)[columns]], ignore_index=True)
    keys = scan_keys(rows, _ends(rows, split.dataset))
    signatures = read_entries(split, scan_ledger("scores"), keys, ["signature"])["signature"].dropna()
    rows, originals = rows.loc[signatures.index], rows.loc[signatures.index[_originals(signatures)]]
    is_shared = (rows.index >= len(theirs)) & (originals.index < len(theirs))
    is_shared &= rows["content"].to_numpy() != originals["content"].to_numpy()
    if not is_shared.any():
        return []
    pairs = rows["id"][is_shared] + " (like " + originals["id"][is_shared].to_numpy() + ")"
    return [f"{pairs.nunique():,} ids have a near-duplicate in {other_name}: {listed(pairs)}."]
