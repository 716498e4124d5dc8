"""Where wanted rows lie, and how they are copied into one block."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from vg_assets.store.blocks import CHUNK_BYTES, THREADS, Block, Rows, checksums, writing


class DamagedRows(Exception):
    """Stored rows no longer match their checksums."""

    def __init__(self, records: np.ndarray) -> None:
        super().__init__(records)
        self.records = records


@dataclass(frozen=True)
class RowLocations:
    """For each wanted key: its block (-1 where there is none), its row there, and its record."""

    blocks: list[Block]
    block: np.ndarray
    row: np.ndarray
    records: np.ndarray

    @classmethod
    def in_block(cls, block: Block, rows: np.ndarray) -> "RowLocations":
        return cls([block], np.zeros(len(rows), int), rows, block.records()[rows])

    @property
    def found(self) -> np.ndarray:
        return self.block >= 0

    def __len__(self) -> int:
        return len(self.block)

    def __getitem__(self, which: np.ndarray | slice) -> "RowLocations":
        return RowLocations(self.blocks, self.block[which], self.row[which], self.records[which])

    def read(self) -> Rows:
        """The rows, in order. Neighbours in one block are read together, and a repeated run once."""
        breaks = np.flatnonzero((np.diff(self.block) != 0) | (np.diff(self.row) != 1)) + 1
        runs = [
            (int(self.block[first]), int(self.row[first]), int(end - first))
            for first, end in zip([0, *breaks], [*breaks, len(self)], strict=True)
        ]
        read = {run: self.blocks[run[0]].read(*run[1:]) for run in set(runs)}
        if len(runs) == 1:
            return read[runs[0]]
        return {name: np.concatenate([read[run][name] for run in runs]) for name in read[runs[0]]}

    def linkable_block(self) -> Block | None:
        """The published block that holds exactly these rows in this order, if one does."""
        if not len(self) or (self.block != self.block[0]).any() or (self.row != np.arange(len(self))).any():
            return None
        block = self.blocks[self.block[0]]
        exact = all(
            block.file(name).stat().st_size == len(self) * spec.row_bytes
            for name, spec in block.tensors.items()
        )
        return block if exact and block.published else None

    def copy_to(self, target: Block) -> None:
        """Hard-link where a published block is already what is wanted. Otherwise copy, checking every row."""
        target.save_records(self.records)
        if (source := self.linkable_block()) and _link(source, target):
            return
        with writing(target) as writer, ThreadPoolExecutor(THREADS) as threads:

            def copy(span: slice) -> np.ndarray:
                part = self[span]
                rows = part.read()
                writer.write(span.start, rows)
                return part.records[checksums(rows) != part.records["checksum"]]

            try:
                damaged = np.concatenate(list(threads.map(copy, self.spans(target.row_bytes))))
            finally:
                threads.shutdown(cancel_futures=True)
            writer.end_at(len(self))
        if len(damaged):
            raise DamagedRows(damaged)

    def spans(self, row_bytes: int) -> Iterator[slice]:
        step = max(1, CHUNK_BYTES // row_bytes)
        return (slice(first, first + step) for first in range(0, len(self), step))


def _link(source: Block, target: Block) -> bool:
    target.folder.mkdir(parents=True, exist_ok=True)
    try:
        for name in source.tensors:
            os.link(source.file(name), target.file(name))
    except OSError:  # a file system without hard links, or another user's file
        for name in source.tensors:
            target.file(name).unlink(missing_ok=True)
        return False
    return True
