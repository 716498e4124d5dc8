"""Decides the order of a version's lines, and where each feature's rows lie."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from vg_assets.extract.tasks import Feature
from vg_assets.layouts.layout import Slot
from vg_assets.stages.encode.features import Features, RequiredRows
from vg_assets.stages.table import EXTRA, RowTable
from vg_assets.store.assembly import BlockPlan, keep_positions, plan_block
from vg_assets.store.keys import EMPTY_PROMPT
from vg_assets.store.published import SAME_ROW, PublishedRows, pair_lines
from vg_assets.store.version import Version

RESERVED_COLUMNS = ("label", "caption", "bucket", "text_row")


@dataclass(frozen=True)
class Placement:
    """`lines` of the index have their rows at `line_rows` of the block."""

    required: RequiredRows
    slot: Slot
    plan: BlockPlan
    line_rows: np.ndarray

    @property
    def feature(self) -> Feature:
        return self.required.feature

    @property
    def lines(self) -> np.ndarray:
        return self.required.rows


def in_published_order(table: RowTable, previous: Version | None) -> RowTable:
    """The good rows: first those of `previous`, in its order, and then the new ones."""
    rows = table.rows[table.good]
    if previous and not (published := PublishedRows(previous)).is_damaged:
        places = pair_lines(published.lines, rows[["id", "caption", "clip_key"]], *SAME_ROW)
        rows = rows.iloc[np.argsort(np.where(places < 0, previous.manifest.rows, places), kind="stable")]
    return table.with_rows(rows.reset_index(drop=True))


def place_features(kept: RowTable, features: Features) -> list[Placement]:
    """Every row must be in the store."""
    split = features.split
    every = [each for asset in split.dataset.assets for each in features.required(kept, asset)]
    slots = [split.dataset.layout.slot(each.feature.asset, each.inputs, each.bucket) for each in every]
    versions, placed = split.store.versions(), {}
    for slot in dict.fromkeys(slots):
        together = {number: each for number, each in enumerate(every) if slots[number] == slot}
        codes, stored = np.arange(len(kept.rows)), []
        for each in together.values():
            keys = np.append(EMPTY_PROMPT, each.keys) if slot.empty_prompt else each.keys
            if slot.row_column:
                codes, distinct = pd.factorize(keys)
                codes, keys = codes[int(slot.empty_prompt) :], distinct.astype(keys.dtype)
            stored.append(
                (features.locate_all(each.feature, keys), list(each.feature.stored.published(versions)))
            )
        positions = keep_positions(stored, split.folder.path) if slot.row_column else codes
        if slot.empty_prompt and positions[0] != 0:
            positions = np.arange(len(positions))
        length = int(positions.max()) + 1
        for (number, each), (rows, published) in zip(together.items(), stored, strict=True):
            plan = plan_block(each.feature.stored, rows, positions, length, published, split.folder.path)
            placed[number] = Placement(each, slot, plan, positions[codes])
    return [placed[number] for number in range(len(every))]


def make_index(kept: RowTable, placements: list[Placement], features: Features) -> pd.DataFrame:
    dataset, rows = features.split.dataset, kept.rows
    index = pd.DataFrame({"id": rows["id"], dataset.caption_column: rows["caption"]})
    index[list(dataset.layout.index_columns)] = rows[list(dataset.layout.index_columns)]
    for each in sorted(
        placements, key=lambda each: not (each.required.bucket and each.required.inputs == "clip")
    ):
        if column := each.slot.row_column:
            if column not in index:
                index[column] = 0
            index.loc[each.lines, column] = each.line_rows
    for name in (name for name in rows if name.startswith(EXTRA)):
        own = name.removeprefix(EXTRA)
        index[own if own not in (*index, *RESERVED_COLUMNS) else name] = rows[name]
    return index
