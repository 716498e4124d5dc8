"""The tables of a version: writing them so that trainers read them right, and reading them back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.pipeline.build import caption_keys
from vg_assets.recipes.dataset import TEXT
from vg_assets.store.keys import KEY
from vg_assets.store.version import INDEX, REJECTED, ROWS, Version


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
    version: Version

    @property
    def is_damaged(self) -> bool:
        """Whether `index` or `rows` is missing or of the wrong size."""
        return any(name in fault for fault in self.version.damage() for name in (INDEX, ROWS))

    def _read(self, name: str) -> pd.DataFrame:
        return pd.read_csv(self.version.path / name, sep="\t", dtype=str, na_filter=False)

    @cached_property
    def index(self) -> pd.DataFrame:
        return self._read(INDEX)

    @cached_property
    def rejected(self) -> pd.DataFrame:
        return self._read(REJECTED)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """For each line of the index, where its clip came from and what the file holds."""
        return pd.read_parquet(self.version.path / ROWS)

    @property
    def captions(self) -> pd.Series:
        return self.index.iloc[:, 1]

    def block_rows(self, entry: dict[str, Any]) -> np.ndarray:
        """For each line of the index, its row in the block of one of the manifest's `features`, or -1."""
        if not entry["row_column"]:
            return np.arange(len(self.index))
        rows = self.index[entry["row_column"]].to_numpy(int)
        return np.where(self.index["bucket"] == entry["bucket"], rows, -1) if entry["bucket"] else rows

    def keys(self, entry: dict[str, Any]) -> np.ndarray:
        """For each line of the index, the key that its row of that feature should have."""
        if entry["asset"] == TEXT:
            return caption_keys(self.captions)
        return np.array(self.rows["clip_key"].tolist(), KEY)
