"""Tensor files that several versions and shards link."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vg_assets.store.blocks import RECORD, Block, is_used


@dataclass(frozen=True)
class SharedFiles:
    """Blocks that are hard links of the same files. Each knows some of the rows."""

    blocks: list[Block]

    @cached_property
    def _lengths(self) -> list[float]:
        block = self.blocks[0]
        return [block.file(name).stat().st_size / spec.row_bytes for name, spec in block.tensors.items()]

    @property
    def rows_on_disk(self) -> int:
        """0 unless every file ends at the end of the same row."""
        first, *others = self._lengths
        return int(first) if first.is_integer() and all(other == first for other in others) else 0

    @cached_property
    def records(self) -> np.ndarray:
        merged = np.zeros(int(min(self._lengths)), RECORD)
        for block in self.blocks:
            records = block.records()[: len(merged)]
            merged[: len(records)][is_used(records)] = records[is_used(records)]
        return merged


def group_by_files(blocks: Iterable[Block]) -> list[SharedFiles]:
    """In the order of their first blocks. Blocks that lack a file are left out."""
    groups: dict[tuple[int, ...], list[Block]] = {}
    for block in blocks:
        if block.inodes:
            groups.setdefault(block.inodes, []).append(block)
    return list(map(SharedFiles, groups.values()))
