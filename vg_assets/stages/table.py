"""The row table that passes from stage to stage. A row is never removed from it: it gets a reason."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from vg_assets.errors import CHOSEN_REASONS, Reason
from vg_assets.extract.tasks import ClipJob, Cut, Source
from vg_assets.media.requests import Probe
from vg_assets.store.keys import digest

EXTRA = "extra."
"""Before the names of the caption file's other columns, which are text."""
OTHER_SPLIT = "other_split"
"""The reason of a row that `holdout` gives to another split. No version lists such rows."""
NO_WINDOW = -1
ORIGINAL_ROW = "original_row"
"""With `near_duplicate`, the column that has the number of the first row of the same footage."""
PROBE_FIELDS = [each.name for each in fields(Probe)]
_KINDS = {str: "O", int: "i", float: "f", bool: "b"}
_JOBS_AT_ONCE = 4096


class Column(NamedTuple):
    kind: type
    description: str = ""
    """A column with a description is for users: versions keep it, and filters may name it."""


Columns = Mapping[str, Column]

CAPTION_COLUMNS: Columns = {
    "id": Column(str, "Names the clip."),
    "caption": Column(str, "The caption, exactly as given."),
    "reason": Column(str, "Why the row is rejected; empty for a good row."),
    "detail": Column(str, "What was found."),
    "caption_file": Column(str, "The caption file that the row came from."),
    "line": Column(int, "Its line there, or its record's number; 0 where the file is one caption."),
    "file": Column(str, "The media file's name, as the caption file gives it."),
    "path": Column(str, "The media file."),
    "size": Column(int, "The media file's size, in bytes."),
    "start": Column(float, "Where the cut starts, in seconds."),
    "end": Column(float, "Where the cut ends, in seconds."),
    "stamp": Column(str),
    "input_row": Column(int),
    "input_id": Column(str),
}
"""A stage may make several rows of one. Each keeps the `input_row` and `input_id` of the row that was read."""

CLIP_COLUMNS: Columns = {
    **CAPTION_COLUMNS,
    **{name: Column(type(blank)) for name, blank in vars(Probe()).items()},
    "content": Column(str, "The SHA-256 of the media file."),
    "clip_key": Column(str, "The key of the clip's rows in the store: its content and its cut."),
    "bucket": Column(str, "The shape that the clip is encoded at."),
    "first_sample": Column(int, "Where a window of sound starts; -1 for a whole clip."),
    "width": Column(int, "Of the picture as a player shows it, in pixels."),
    "height": Column(int, "Of the picture as a player shows it, in pixels."),
    "frames": Column(int, "The clip's frames."),
    "fps": Column(float, "The clip's frames a second."),
    "video_seconds": Column(float, "The length of the picture."),
    "sample_rate": Column(int, "Of the sound; 0 where there is none."),
    "audio_seconds": Column(float, "The length of the sound."),
}


@dataclass(frozen=True, eq=False)
class RowTable:
    """`rows` has a default index, every one of `columns` with its type, and any number of EXTRA columns."""

    rows: pd.DataFrame
    columns: Columns
    addresses: Mapping[str, str] = field(default_factory=dict)
    """By `path`, the address with its credentials, where it has any. These stay in memory."""
    provisional: bool = False
    """The same input may give another table later, as when a file could not be read."""

    def __post_init__(self) -> None:
        found = {name: kind.kind for name, kind in self.rows.dtypes.items() if not name.startswith(EXTRA)}
        declared = {name: _KINDS[column.kind] for name, column in self.columns.items()}
        if found != declared:
            raise TypeError(
                f"A stage's columns differ from those declared: {found.items() ^ declared.items()}"
            )

    def with_rows(
        self, rows: pd.DataFrame, columns: Columns | None = None, *, provisional: bool = False
    ) -> "RowTable":
        """The next stage's table. `columns` are those that it adds."""
        return RowTable(rows, {**self.columns, **(columns or {})}, self.addresses, provisional)

    @cached_property
    def digest(self) -> str:
        return table_digest(self.rows)

    @cached_property
    def good(self) -> np.ndarray:
        return (self.rows["reason"] == "").to_numpy()

    @property
    def rejected(self) -> pd.DataFrame:
        return self.rows[~self.good & (self.rows["reason"] != OTHER_SPLIT)]

    @property
    def shown(self) -> list[str]:
        """The columns that are for users."""
        return [name for name in self.rows if name not in self.columns or self.columns[name].description]

    @property
    def rejected_share(self) -> float:
        """Of the caption file's rows. Neither a repeated row nor one that the user left out is lost.

        Each piece that `clips` cuts counts as a row.
        """
        reasons = self.rows["reason"]
        inputs = self.rows.groupby(["input_row", "start"], dropna=False, sort=False).ngroup()
        counts = ~reasons.isin([Reason.DUPLICATE_ROW, OTHER_SPLIT, *CHOSEN_REASONS]).to_numpy()
        return inputs[counts & ~self.good].nunique() / max(1, inputs[counts].nunique())

    def source(self, path: str, stamp: str, size: int) -> Source:
        return Source(self.addresses.get(path, path), stamp, int(size))

    def jobs(self, numbers: np.ndarray, keys: np.ndarray | None = None) -> Iterator[ClipJob]:
        """What a decoder needs of each of these rows. `keys` take the place of the clips' own."""
        names = [
            "clip_key",
            "caption",
            "path",
            "stamp",
            "size",
            "start",
            "end",
            "first_sample",
            *PROBE_FIELDS,
        ]
        for first in range(0, len(numbers), _JOBS_AT_ONCE):
            part = self.rows.iloc[numbers[first : first + _JOBS_AT_ONCE]]
            for place, row in enumerate(zip(*(part[name].tolist() for name in names), strict=True), first):
                key, caption, path, stamp, size, start, end, sample, *probe = row
                job = ClipJob(
                    key.encode(),
                    self.source(path, stamp, size),
                    cut_of(start, end),
                    max(sample, 0),
                    Probe(*probe),
                )
                yield job if keys is None else job._replace(key=bytes(keys[place]), caption=caption)


def release_memory() -> None:
    """Arrow keeps what a large table's temporary columns took, which PyTorch and NumPy cannot then use."""
    pa.default_memory_pool().release_unused()


def cut_of(start: float, end: float) -> Cut:
    return (float(start) if start > 0 else None, None if np.isnan(end) else float(end))


def table_digest(rows: pd.DataFrame) -> str:
    """Changes with any value, column name or row order."""

    def content(column: pd.Series) -> np.ndarray | bytes:
        return column.to_numpy() if column.dtype.kind in "biuf" else "\0".join(column.tolist()).encode()

    return digest(list(rows.columns), *(digest(content(rows[name])) for name in rows))
