"""A version's kept and rejected rows as one table, kept in memory for the last few versions."""

import math
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from vg_assets.errors import VgAssetsError
from vg_assets.stages.table import CLIP_COLUMNS, EXTRA
from vg_assets.store.published import REVISION, PublishedRows
from vg_assets.store.version import INDEX, REJECTED, REJECTED_ROWS, ROWS, Version

KEPT = "kept"
VERSIONS_IN_MEMORY = 4
LONGEST_LINE_BYTES = 8 << 20
_loading = threading.Lock()


class QuickRows(PublishedRows):
    """Arrow reads a TSV file several times faster than pandas, but gives up on a damaged one."""

    def _read(self, name: str) -> pd.DataFrame:
        file = self.version.path / name
        try:
            names = list(pd.read_csv(file, sep="\t", nrows=0))
            return csv.read_csv(
                file,
                csv.ReadOptions(column_names=names, block_size=LONGEST_LINE_BYTES),
                csv.ParseOptions(delimiter="\t", newlines_in_values=True),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )[1:].to_pandas()
        except ValueError as error:
            raise VgAssetsError(f"Cannot read {file}: {error}. `vg-assets verify` checks the set.") from None


@dataclass(frozen=True, eq=False)
class VersionRows:
    """A kept row's number is its line of `index.tsv`, from 0, and the rejected rows follow.

    The column `status` is "kept" or the reason. A missing value is "" in text, and NaN in numbers.
    """

    table: pd.DataFrame
    added: list[str]
    """The columns of the caption file, and those that optional stages added, such as scores."""

    @cached_property
    def counts(self) -> dict[str, dict[str, int]]:
        """The rows of each status and of each bucket."""
        return {
            name: self.table[name].value_counts().drop("", errors="ignore").to_dict()
            for name in ("status", "bucket")
        }

    def is_number(self, column: str) -> bool:
        return self.table[column].dtype.kind in "biuf"

    def row(self, number: int) -> dict[str, Any]:
        return self.table.iloc[[number]].to_dict("records")[0]


def cell_text(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    return f"{value:.2f}".rstrip("0").removesuffix(".") if abs(value) >= 100 else f"{value:.4g}"


def version_rows(version: Version) -> VersionRows:
    require_tables(version)
    with _loading:  # a page's pictures all ask at once
        return _load(version.path, version.manifest.digest)


def read_ahead(versions: list[Version]) -> None:
    """For versions that a page links to. A fault in one is reported when it is opened."""
    for version in versions[:VERSIONS_IN_MEMORY]:
        with suppress(VgAssetsError, OSError):
            version_rows(version)


def require_tables(version: Version) -> None:
    tables = [name for name in (INDEX, ROWS, REJECTED, REJECTED_ROWS) if name in version.manifest.files]
    if faults := version.damage(*tables):
        raise VgAssetsError(f"{'; '.join(faults)}. Run `vg-assets build` to repair the set.")


@lru_cache(maxsize=VERSIONS_IN_MEMORY)
def _load(path: Path, digest: str) -> VersionRows:
    published = QuickRows(Version.open(path))
    index, rejected = published.index, published.rejected.rename(columns={"reason": "status"})
    own = ["id", index.columns[1], "bucket", *(e.row_column for e in published.version.manifest.features)]
    extras = {name: EXTRA + name.removeprefix(EXTRA) for name in index if name not in own}
    kept = index.rename(columns={index.columns[1]: "caption", **extras}).assign(status=KEPT)
    facts = published.rows[[name for name in published.rows if not name.startswith(REVISION)]]
    table = pd.concat([kept.join(facts), *([rejected] if len(rejected) else [])], ignore_index=True)
    for name in ("bucket", "detail"):
        table[name] = table.get(name, "")
    for name in table:
        if table[name].dtype.kind == "O":
            text = table[name].astype(str).fillna("")
            table[name] = _as_numbers(text) if name.startswith(EXTRA) or name in own[3:] else text
    added = [name for name in table if name not in (*CLIP_COLUMNS, *own, "status")]
    plain = {
        name: bare for name in added if (bare := name.removeprefix(EXTRA)) not in ("", *table, *CLIP_COLUMNS)
    }
    first = ["id", "caption", "status", "detail", "bucket", *added]
    table = table[list(dict.fromkeys([*first, *table]))].rename(columns=plain)
    return VersionRows(table, [plain.get(name, name) for name in added])


def _as_numbers(text: pd.Series) -> pd.Series:
    """A caption file's scores are text. Names such as 007, and numbers too long for a float, stay so."""
    cells = text.str.strip().replace("", None)
    try:
        numbers = pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return text
    is_name = cells.str.contains(r"^(?:0\d|\d{16,}$)").any()
    return text if is_name or np.isnan(numbers).all() else pd.Series(numbers, text.index)
