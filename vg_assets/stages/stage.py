"""What a stage between `read` and `encode` is, and how its table is stored."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.stages.split import Split
from vg_assets.stages.table import Columns, RowTable
from vg_assets.store.disk import is_writable, replacing

_NOTE = b"vg_assets"


class Stage(ABC):
    """Takes a row table and gives the next. It is the Dagster asset named `asset`."""

    asset: ClassVar[str]
    description: ClassVar[str]

    def applies(self, dataset: DatasetConfig) -> bool:
        return True

    def uses_gpu(self, dataset: DatasetConfig) -> bool:
        return False

    def columns(self, dataset: DatasetConfig) -> Columns:
        """Those that it adds."""
        return {}

    @abstractmethod
    def settings(self, dataset: DatasetConfig) -> Any:
        """Its code's version and the settings that it reads, as JSON values. This opens no file."""

    def other_inputs(self, split: Split) -> Any:
        """Whatever else decides the output, beside the input table."""
        return None

    @abstractmethod
    def run(self, table: RowTable, split: Split) -> RowTable: ...


class TableNote(NamedTuple):
    """Kept in a stored table's file."""

    key: str
    """A digest of everything that the table was made from."""
    digest: str
    only_run: str
    """A provisional table serves only the run that made it."""


def table_file(split: Split, asset: str) -> Path:
    return split.folder.work / f"{asset}.parquet"


def save_table(file: Path, table: RowTable, note: TableNote) -> None:
    if is_writable(file):
        stored = pa.Table.from_pandas(table.rows, preserve_index=False)
        stored = stored.replace_schema_metadata({**stored.schema.metadata, _NOTE: json.dumps(note)})
        with replacing(file) as temporary:
            pq.write_table(stored, temporary, compression="zstd")


def open_table(file: Path, key: str, run: str) -> tuple[pq.ParquetFile, TableNote] | None:
    """The stored table, if it was made from `key`. It stays readable when another run replaces it."""
    try:
        stored = pq.ParquetFile(file)
        note = TableNote(*json.loads(stored.schema_arrow.metadata[_NOTE]))
    except (OSError, pa.ArrowInvalid, KeyError):
        return None
    return (stored, note) if note.key == key and note.only_run in ("", run) else None
