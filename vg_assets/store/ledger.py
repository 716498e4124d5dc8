"""A table that many processes add to at once, with no lock and no database."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from vg_assets.store.disk import is_writable, replacing, unique_name

MERGE_ABOVE_FILES = 16


@dataclass(frozen=True)
class Ledger:
    """A folder of Parquet files. Of the entries with one `key`, the last written counts."""

    folder: Path
    key: tuple[str, ...]

    def append(self, entries: pd.DataFrame) -> None:
        """In a read-only store nothing is remembered."""
        if len(entries) and is_writable(self.folder):
            self._write(entries, unique_name())

    def read(self) -> pd.DataFrame | None:
        """Every entry, or None where there are none."""
        while files := sorted(self.folder.glob("*.parquet")):
            try:
                table = pd.concat([pd.read_parquet(file) for file in files], ignore_index=True)
            except FileNotFoundError:  # merged by another reader since the listing
                continue
            table = table.drop_duplicates(list(self.key), keep="last", ignore_index=True)
            if len(files) > MERGE_ABOVE_FILES and is_writable(self.folder):
                # Named after the newest file merged, so that entries added meanwhile still sort after it.
                self._write(table, f"{files[-1].stem.partition('_')[0]}_{unique_name()}")
                for file in files:
                    file.unlink(missing_ok=True)
            return table
        return None

    def _write(self, entries: pd.DataFrame, name: str) -> None:
        with replacing(self.folder / f"{name}.parquet") as temporary:
            entries.to_parquet(temporary, index=False)
