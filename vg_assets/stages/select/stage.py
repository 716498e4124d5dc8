"""Gives a reason to the rows that `exclude`, `filter` and `holdout` leave out of a split."""

import csv
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.errors import Reason, VgAssetsError
from vg_assets.recipes.dataset import MAIN_SPLIT, DatasetConfig
from vg_assets.stages.split import Split
from vg_assets.stages.stage import Stage
from vg_assets.stages.table import ORIGINAL_ROW, OTHER_SPLIT, RowTable
from vg_assets.store.keys import row_keys

CODE_VERSION = 1


class SelectStage(Stage):
    asset = "select"
    description = (
        "One row is a clip of the index, with the reason if `exclude`, `filter` or `holdout` leaves it out."
    )

    def settings(self, dataset: DatasetConfig) -> Any:
        return [CODE_VERSION, dataset.filter, list(dataset.holdout.items())]

    def other_inputs(self, split: Split) -> Any:
        return [split.name, split.exclude_file.name, sorted(excluded_ids(split))]

    def run(self, table: RowTable, split: Split) -> RowTable:
        rows, dataset = table.rows.copy(), split.dataset

        def leave_out(which: Any, reason: str, detail: Any) -> None:
            rows["reason"], rows["detail"] = (
                rows["reason"].mask(which, reason),
                rows["detail"].mask(which, detail),
            )

        excluded = _is_named(rows, excluded_ids(split))
        leave_out(excluded, Reason.EXCLUDED.value, f"named in {split.exclude_file.name}")
        if dataset.filter:
            from vg_assets.stages.select.filter import filter_details

            details = filter_details(table.with_rows(rows), dataset.filter)
            leave_out((details != "") & ~excluded, Reason.FILTERED.value, details)
        if dataset.holdout and dataset.source_split(split.name) == MAIN_SPLIT:
            sides = assign_splits(_groups(rows), dataset.holdout)
            leave_out(sides != split.name, OTHER_SPLIT, "")
        return table.with_rows(rows)


def excluded_ids(split: Split) -> set[str]:
    try:
        text = split.exclude_file.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        if split.dataset.exclude:
            raise VgAssetsError(
                f"exclude: there is no {split.exclude_file}. Create it, or correct the name."
            ) from None
        return set()
    except UnicodeError:
        raise VgAssetsError(f"{split.exclude_file} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise VgAssetsError(f"{split.exclude_file} is not UTF-8 text. Save it as UTF-8.")
    return ids_in(text)


def ids_in(text: str) -> set[str]:
    """A line is an id, as typed or as `index.tsv` quotes it, or a whole line of that file."""
    lines = re.split(r"\r\n?|\n", text)
    ids = {*lines, *(line.strip() for line in lines)}
    with suppress(csv.Error):  # a stray quote mark before a long list
        ids.update(cells[0] for cells in csv.reader((f"{line}\n" for line in lines), delimiter="\t") if cells)
    return ids - {""}


def _is_named(rows: pd.DataFrame, ids: set[str]) -> pd.Series:
    """A name that is no row's own may be that of a file with several rows, such as windows of sound."""
    named = rows["id"].isin(ids)
    return named | rows["input_id"].isin(ids - set(rows["id"][named]))


def _groups(rows: pd.DataFrame) -> pd.Series:
    """Equal for rows that must be in one split. A row with no file to hash goes by its id."""
    files = rows["content"].where(rows["content"] != "", rows["input_id"])
    if ORIGINAL_ROW not in rows:
        return files
    # A file that is mostly a copy follows its original. Files that only share an opening title do not.
    originals = rows[ORIGINAL_ROW].to_numpy()
    pairs = pd.DataFrame({"file": files, "original": files.to_numpy()[originals]}).value_counts(sort=False)
    follows: dict[str, str] = {}
    for file, original in pairs.index[2 * pairs > pairs.groupby("file").transform("sum")]:
        if file != original:
            follows[file] = follows.get(original, original)
    return files.map(follows).fillna(files).iloc[originals].set_axis(rows.index)


def assign_splits(groups: pd.Series, holdout: dict[str, float]) -> np.ndarray:
    """Each group's split, which depends on that group and `holdout` alone."""
    codes, distinct = pd.factorize(groups)
    sides, rest = np.full(len(distinct), MAIN_SPLIT, object), 1.0
    for name, share in holdout.items():
        keys = row_keys(f"{name}\0{group}" for group in distinct.tolist())
        draws = np.fromiter((int(key[:12], 16) / 16**12 for key in keys.tolist()), float)
        sides[(sides == MAIN_SPLIT) & (draws < share / rest)] = name
        rest -= share
    return sides[codes]
