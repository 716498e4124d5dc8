"""The tables of a version: writing them so that trainers read them right, and reading them back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from vg_assets.store.keys import feature_keys
from vg_assets.store.manifest import FeatureEntry
from vg_assets.store.version import INDEX, REJECTED, REJECTED_ROWS, ROWS, Version

REVISION = "revision."
"""With an asset's name, the column of `rows.parquet` that has its encoder's marks, if it gave any."""
SAME_ROW = (["id", "caption", "clip_key"], ["id", "clip_key"], ["caption", "clip_key"], ["id"], ["clip_key"])
"""For `pair_lines`: a row is still itself with another caption, another id or another file."""


def tsv_bytes(table: pd.DataFrame) -> bytes:
    """Quoted only where needed. The csv module of Python 3.11 would leave a lone carriage return bare."""

    def cells(column: pd.Series) -> pd.Series:
        text = column.astype(str)
        return text.where(~text.str.contains('[\t"\r\n]'), '"' + text.str.replace('"', '""') + '"')

    lines = cells(table.iloc[:, 0])
    for name in table.columns[1:]:
        lines = lines + "\t" + cells(table[name])
    return "\n".join(["\t".join(cells(table.columns.to_series())), *lines.tolist(), ""]).encode()


@dataclass(frozen=True)
class PublishedRows:
    """The tables stay when a version is packed or forgotten."""

    version: Version

    @property
    def is_damaged(self) -> bool:
        """Whether `index` or `rows` is missing or of the wrong size."""
        return bool(self.version.damage(INDEX, ROWS))

    def _read(self, name: str) -> pd.DataFrame:
        return pd.read_csv(self.version.path / name, sep="\t", dtype=str, na_filter=False)

    @cached_property
    def index(self) -> pd.DataFrame:
        return self._read(INDEX)

    @cached_property
    def rejected(self) -> pd.DataFrame:
        """Every column of the rejected rows. Format 1 has only `id`, `reason` and `detail`."""
        if REJECTED_ROWS in self.version.manifest.files:
            return pd.read_parquet(self.version.path / REJECTED_ROWS)
        return self._read(REJECTED)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """For each line of the index, where its clip came from and what the file contains."""
        return pd.read_parquet(self.version.path / ROWS)

    @property
    def captions(self) -> pd.Series:
        return self.index.iloc[:, 1]

    @cached_property
    def lines(self) -> pd.DataFrame:
        """What tells one line from another."""
        keys = pd.read_parquet(self.version.path / ROWS, columns=["clip_key"])["clip_key"]
        return pd.DataFrame({"id": self.index["id"], "caption": self.captions, "clip_key": keys})

    def block_rows(self, entry: FeatureEntry) -> np.ndarray:
        """For each line of the index, its row in the entry's block, or -1."""
        if not entry.row_column:
            return np.arange(len(self.index))
        rows = self.index[entry.row_column].to_numpy(int)
        return np.where(self.index["bucket"] == entry.bucket, rows, -1) if entry.bucket else rows

    def keys(self, entry: FeatureEntry) -> np.ndarray:
        """For each line of the index, the key that its row of that feature should have."""
        file, column = self.version.path / ROWS, REVISION + entry.asset
        revisions = (
            pd.read_parquet(file, columns=[column])[column] if column in pq.read_schema(file).names else None
        )
        return feature_keys(entry.inputs, self.captions, self.lines["clip_key"], revisions)


def pair_lines(old: pd.DataFrame, new: pd.DataFrame, *passes: list[str]) -> np.ndarray:
    """For each line of `new`, its place in `old` or -1. Each pass pairs the rest by some columns, in order."""
    found = np.full(len(new), -1)
    old, new = old.reset_index(drop=True), new.reset_index(drop=True)
    for columns in passes:
        if old.empty or new.empty:
            break
        both = pd.concat([old[columns], new[columns]], ignore_index=True)
        groups = both.groupby(columns, sort=False).ngroup()
        sides = (groups.iloc[: len(old)], groups.iloc[len(old) :])
        before, after = (side + len(both) * side.groupby(side).cumcount() for side in sides)
        places = pd.Index(before).get_indexer(after)
        paired = places >= 0
        found[new.index[paired]] = old.index[places[paired]]
        old, new = old.drop(old.index[places[paired]]), new[~paired]
    return found
