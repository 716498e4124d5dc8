"""What every layout is read into: the file's own columns, as text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import pandas as pd

from vg_assets.captions.roles import Roles
from vg_assets.errors import VgAssetsError

MAX_CAPTION_CHARACTERS = 32_000
MAX_COLUMNS = 1_000
BATCH_ROWS = 20_000

T = TypeVar("T")


@dataclass
class Table:
    """`cells` is indexed by the number of the line or record that each row came from.

    `faults` says, by that number, why a row could not be read. `lists` holds, for a caption column,
    the numbers of the rows whose cell is a JSON list of captions. `files` names each row's own caption file,
    where it has one.
    """

    layout: str
    cells: pd.DataFrame
    roles: Roles
    unit: str = "line"
    faults: dict[int, str] = field(default_factory=dict)
    lists: dict[str, list[int]] = field(default_factory=dict)
    files: pd.Series | None = None


def batches(rows: Iterable[T]) -> Iterator[list[T]]:
    """Python's objects take several times the room of a frame, so only one batch of them lives at a time."""
    iterator = iter(rows)
    while batch := list(islice(iterator, BATCH_ROWS)):
        yield batch


def join_batches(frames: list[pd.DataFrame]) -> pd.DataFrame:
    if not frames:
        raise VgAssetsError("it has no rows.")
    return pd.concat(frames).fillna("")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise VgAssetsError(f"it has more than {MAX_COLUMNS:,} columns.")
