"""Keeps a set that lost rows by accident, as when a caption file is cut off, from becoming `current`."""

import numpy as np
import pandas as pd

from vg_assets.errors import CHOSEN_REASONS, TRANSIENT_REASONS, Reason, listed
from vg_assets.recipes.dataset import CUT_SETTINGS, DatasetConfig
from vg_assets.stages.split import Split
from vg_assets.stages.table import OTHER_SPLIT, RowTable
from vg_assets.store.manifest import Manifest
from vg_assets.store.published import SAME_ROW, PublishedRows, pair_lines

FEW_ROWS = 10
"""A build may always lose this many."""
GONE = "no longer in the caption files"
_ASKED_FOR = [*CHOSEN_REASONS, OTHER_SPLIT]
_GO_ON = "If that is right, run `vg-assets build --allow-shrink`, or set `allow_shrink` of `vg_store` in the launchpad."


def shrink_faults(table: RowTable, split: Split) -> list[str]:
    if (previous := split.folder.last()) is None:
        return []
    if (published := PublishedRows(previous)).is_damaged:
        count = previous.manifest.rows - int(table.good.sum() + table.rows["reason"].isin(_ASKED_FOR).sum())
        lost = pd.DataFrame({"id": "unknown ids", "reason": [GONE] * count}, dtype=str)
    else:
        lost = _lost_rows(published, table)
        if _is_cut_anew(previous.manifest, split.dataset):
            is_there = published.rows["path"][lost.index].isin(table.rows["path"])
            lost = lost[~(is_there & lost["reason"].isin([GONE, Reason.TOO_SHORT]))]
    limit = split.dataset.use_num
    if limit != previous.manifest.sources.get("use_num") and table.rows["input_row"].nunique() >= (
        limit or np.inf
    ):
        lost = lost[lost["reason"] != GONE]
    if len(by_fault := lost[lost["reason"].isin(TRANSIENT_REASONS - {Reason.MISSING_FILE})]):
        return [
            f"{len(by_fault):,} rows of {previous.name} would be lost to a fault that may pass: {_causes(by_fault)}. "
            f"Build again, or name them in {split.exclude_file.name}. {_GO_ON}"
        ]
    if len(lost) > max(FEW_ROWS, split.dataset.max_shrink * previous.manifest.rows):
        return [
            f"{len(lost):,} of the {previous.manifest.rows:,} rows of {previous.name} would be lost, and max_shrink "
            f"allows {split.dataset.max_shrink:.1%}: {_causes(lost)}. Check the caption files and the media. {_GO_ON}"
        ]
    return []


def _is_cut_anew(previous: Manifest, dataset: DatasetConfig) -> bool:
    """Whether the user changed how files are divided, which replaces their rows on purpose."""
    before = {name: previous.sources[name] for name in CUT_SETTINGS if name in previous.sources}
    lengths_differ = dataset.clips != "start" and previous.settings != dataset.recipe_settings()
    return before != dataset.cut_settings() or lengths_differ


def _lost_rows(published: PublishedRows, table: RowTable) -> pd.DataFrame:
    """`id` and `reason` of the published lines that the table lacks, and that the user did not leave out."""
    old, others = published.lines, table.rows[~table.good]
    lost = old[pair_lines(table.rows.loc[table.good, list(old.columns)], old, *SAME_ROW) < 0]
    if lost.empty:
        return lost.assign(reason="")
    # The windows of a file that is now rejected have ids that the table no longer has.
    faulty = others[~others["reason"].isin(_ASKED_FOR)]
    by_id = lost["id"].map(others.drop_duplicates("id").set_index("id")["reason"])
    by_path = published.rows["path"][lost.index].map(
        faulty.drop_duplicates("path").set_index("path")["reason"]
    )
    lost = lost.assign(reason=by_id.astype(str).fillna(by_path.astype(str)).fillna(GONE))
    return lost[~lost["reason"].isin(_ASKED_FOR)]


def _causes(lost: pd.DataFrame) -> str:
    return "; ".join(
        f"{len(rows):,} {reason} ({listed(rows['id'], 5)})" for reason, rows in lost.groupby("reason")
    )
