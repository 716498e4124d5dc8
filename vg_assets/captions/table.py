"""What every layout is read into: the file's own columns, as text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import numpy as np
import pandas as pd

from vg_assets.captions.roles import Roles
from vg_assets.errors import VgAssetsError

MAX_COLUMNS = 1_000
BATCH_ROWS = 20_000

T = TypeVar("T")


@dataclass
class Table:
    """`cells` is indexed by position, and `lines` has the number of the line or record that each came from.

    `faults` says, by position, why a row could not be read. `files` names each row's sidecar, if any.
    """

    layout: str
    cells: pd.DataFrame
    roles: Roles
    lines: np.ndarray
    unit: str = "line"
    faults: dict[int, str] = field(default_factory=dict)
    files: pd.Series | None = None


def batches(rows: Iterable[T]) -> Iterator[list[T]]:
    """Python's objects take several times the room of a frame, so only one batch of them lives at a time."""
    iterator = iter(rows)
    while batch := list(islice(iterator, BATCH_ROWS)):
        yield batch


def join_batches(frames: list[pd.DataFrame]) -> pd.DataFrame:
    if not frames:
        raise VgAssetsError("it has no rows.")
    return pd.concat(frames, ignore_index=True).fillna("")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise VgAssetsError(f"it has more than {MAX_COLUMNS:,} columns.")
