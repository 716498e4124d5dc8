"""Where wanted rows lie, and how they are copied into one block."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from vg_assets.store.blocks import CHUNK_BYTES, RECORD, THREADS, Block, BlockWriter, Rows, checksums, writing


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

    @classmethod
    def join(cls, parts: list["RowLocations"]) -> "RowLocations":
        """Of parts in which every row was found."""
        firsts = np.cumsum([0, *(len(part.blocks) for part in parts)])
        none = np.zeros(0, int)
        return cls(
            [block for part in parts for block in part.blocks],
            np.concatenate([none, *(part.block + first for part, first in zip(parts, firsts, strict=False))]),
            np.concatenate([none, *(part.row for part in parts)]),
            np.concatenate([np.zeros(0, RECORD), *(part.records for part in parts)]),
        )

    def lie_in(self, blocks: list[Block]) -> np.ndarray:
        return np.array([*(block in blocks for block in self.blocks), False])[self.block]

    @property
    def published(self) -> np.ndarray:
        return np.array([*(block.published for block in self.blocks), False])[self.block]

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

    def copy_rows(self, writer: BlockWriter | None, positions: np.ndarray) -> np.ndarray:
        """Write each row at its position, or only read it. Returns which rows fail their checksums."""

        def copy(span: slice) -> np.ndarray:
            rows, places = self[span].read(), positions[span]
            breaks = np.flatnonzero(np.diff(places) != 1) + 1
            for first, end in pairwise([0, *breaks, len(places)]):
                if writer:
                    writer.write(int(places[first]), {name: value[first:end] for name, value in rows.items()})
            return checksums(rows) != self.records["checksum"][span]

        if not len(self):
            return np.zeros(0, bool)
        with ThreadPoolExecutor(THREADS) as threads:
            try:
                return np.concatenate(list(threads.map(copy, self.spans(self.blocks[0].row_bytes))))
            finally:
                threads.shutdown(cancel_futures=True)

    def copy_to(self, target: Block) -> np.ndarray:
        """Make a new block of the rows. Those that fail their checksums are left unused, and returned."""
        with writing(target) as writer:
            damaged = self.copy_rows(writer, np.arange(len(self)))
            writer.end_at(len(self))
        target.save_records(np.where(damaged, np.zeros(1, RECORD), self.records))
        return self.records[damaged]

    def spans(self, row_bytes: int) -> Iterator[slice]:
        step = max(1, CHUNK_BYTES // row_bytes)
        return (slice(first, first + step) for first in range(0, len(self), step))
