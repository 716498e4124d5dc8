"""Puts wanted rows into a version's block at the least cost.

Where earlier files have the rows in the right places, they are hard-linked, and new rows go after their end.
Otherwise the rows are gathered into one shard, which is linked. Call these inside `store.publishing()`.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from vg_assets.store.blocks import RECORD, Block, identities, is_used, writing
from vg_assets.store.disk import link_or_copy
from vg_assets.store.features import FeatureStore, is_revoked
from vg_assets.store.locations import DamagedRows, RowLocations
from vg_assets.store.shared_files import SharedFiles, group_by_files
from vg_assets.store.undo import note_growth

GATHER_STEPS = 20
"""Shards and their copy share the disk for only one step's rows."""
SMALLEST_STEP_BYTES = 1 << 18


@dataclass(frozen=True)
class BlockPlan:
    """The rows of `sources` go to `positions` of a block of `length` rows. No line uses the other rows."""

    feature: FeatureStore
    sources: RowLocations
    positions: np.ndarray
    length: int
    base: SharedFiles | None

    @property
    def rows_to_write(self) -> int:
        return int((self.positions >= self.base.rows_on_disk).sum()) if self.base else len(self.positions)

    @property
    def rows_to_add_to_disk(self) -> int:
        """At the peak. Gathering frees the rows that it takes from shards."""
        if self.base:
            return self.rows_to_write
        from_shards = np.unique(self.sources.records["key"][~self.sources.published])
        return len(self.positions) - len(from_shards) + len(self.positions) // GATHER_STEPS + 1


def _bases(sources: RowLocations, published: list[Block], split: Path) -> Iterator[SharedFiles]:
    """The published files of `sources` that a version of `split` may link."""
    for files in group_by_files(sources.blocks):
        claims = [block for block in published if block.inodes == files.blocks[0].inodes]
        # Growing a shortened file would give an earlier version rows that are not its own.
        if not claims or files.rows_on_disk < max(block.rows or 0 for block in claims):
            continue
        if any(block.folder.is_relative_to(split.resolve()) for block in claims):
            # Once no other version needs a file that is mostly unused rows, a copy gives their space back.
            used = is_used(files.records).sum()
            if files.blocks[0].is_linked or 2 * used >= files.rows_on_disk:
                yield files
        elif 2 * sources.lie_in(files.blocks).sum() >= files.rows_on_disk:
            yield files


def keep_positions(features: list[tuple[RowLocations, list[Block]]], split: Path) -> np.ndarray:
    """A position for each row of features that share a folder: published rows stay, and new ones follow."""
    bases = [
        (rows, files) for rows, published in features if (files := next(_bases(rows, published, split), None))
    ]
    if not bases:
        return np.arange(len(features[0][0]))
    old = bases[0][0].row
    stays = np.logical_and.reduce([rows.lie_in(files.blocks) & (rows.row == old) for rows, files in bases])
    end = max(files.rows_on_disk for _, files in bases)
    return np.where(stays, old, end + np.cumsum(~stays) - 1) if stays.any() else np.arange(len(old))


def plan_block(
    feature: FeatureStore,
    sources: RowLocations,
    positions: np.ndarray,
    length: int,
    published: list[Block],
    split: Path,
) -> BlockPlan:
    """`published` is every published block of the feature."""
    for files in _bases(sources, published, split):
        inside = positions < files.rows_on_disk
        there = files.records[positions[inside]]
        is_same = identities(there) == identities(sources.records[inside])
        if inside.any() and is_same.all() and not is_revoked(there, feature.revoked()).any():
            return BlockPlan(feature, sources, positions, length, files)
    return BlockPlan(feature, sources, positions, length, None)


def write_block(plan: BlockPlan, target: Block, staging: Path) -> np.ndarray:
    """Write the tensor files of `target`, which lies in `staging`, and return its records."""
    records = np.zeros(plan.length, RECORD)
    records[plan.positions] = plan.sources.records
    if plan.base and _extend(plan, plan.base, target, staging):
        inside = plan.positions[plan.positions < plan.base.rows_on_disk]
        records[inside] = plan.base.records[inside]
    else:
        shard = _gather(plan, records)
        for name in target.tensors:
            link_or_copy(shard.file(name), target.file(name))
    target.seal()
    return records


def _extend(plan: BlockPlan, base: SharedFiles, target: Block, staging: Path) -> bool:
    source, end = base.blocks[0], base.rows_on_disk
    may_write = plan.length <= end or all(os.access(file, os.W_OK) for file in source.files)
    if not (may_write and source.link_to(target)):
        return False
    if plan.length > end:
        note_growth(staging, target.files)
        new = plan.positions >= end
        with writing(target) as writer:
            writer.end_at(plan.length)
            damaged = plan.sources[new].copy_rows(writer, plan.positions[new])
        if damaged.any():
            raise DamagedRows(plan.sources.records[new][damaged])
    return True


def _gather(plan: BlockPlan, wanted: np.ndarray) -> Block:
    """Source shards shrink as their rows arrive, and at every moment each row is in some shard."""
    feature, sources = plan.feature, plan.sources
    target, records = _resume(plan, wanted) or _start(feature, plan.length)
    waiting = np.flatnonzero(~is_used(records[plan.positions]))
    # A shard can only give up its last rows.
    waiting = waiting[np.lexsort((-sources.row[waiting], sources.block[waiting]))]
    step = max(len(wanted) // GATHER_STEPS, SMALLEST_STEP_BYTES // target.row_bytes, 1)
    damaged = []
    with feature.shrinking() as may_shrink, writing(target) as writer:
        spent = _spend_shards(plan, target) if may_shrink else set()
        for first in range(0, len(waiting), step):
            rows = np.sort(waiting[first : first + step])
            bad = sources[rows].copy_rows(writer, plan.positions[rows])
            damaged.append(sources.records[rows[bad]])
            writer.sync()
            records[plan.positions[rows[~bad]]] = sources.records[rows[~bad]]
            target.save_records(records)
            following = sources[waiting[first + step : first + step + 1]]
            for number in spent.intersection(sources.block[rows].tolist()):
                sources.blocks[number].shorten(int((following.row + 1)[following.block == number].sum()))
    if any(map(len, damaged)):
        raise DamagedRows(np.concatenate(damaged))
    return target


def _resume(plan: BlockPlan, wanted: np.ndarray) -> tuple[Block, np.ndarray] | None:
    """A shard that has some of the rows in their places, and no others: one that a crash left half gathered."""
    for shard in plan.sources.blocks:
        if shard.published or shard.is_linked or len(records := shard.records()) != len(wanted):
            continue
        records[is_revoked(records, plan.feature.revoked())] = np.zeros(1, RECORD)
        there = is_used(records)
        if (identities(records[there]) == identities(wanted[there])).all():
            if len(damaged := shard.damaged_rows(records)):
                raise DamagedRows(records[damaged])
            shard.save_records(records)
            return shard, records
    return None


def _start(feature: FeatureStore, length: int) -> tuple[Block, np.ndarray]:
    records = np.zeros(length, RECORD)
    with feature.store.staging() as staged:
        with writing(block := feature.block_in(staged)) as writer:
            writer.end_at(length)
        block.save_records(records)
        return feature.commit_shard(staged), records


def _spend_shards(plan: BlockPlan, target: Block) -> set[int]:
    """The numbers of the source shards that may shrink. Their other rows are first moved to a new shard."""
    wanted, spent, others = pd.Index(identities(plan.sources.records)).unique(), set(), []
    for number, shard in enumerate(plan.sources.blocks):
        if shard.published or shard == target or shard.is_linked:
            continue
        records = shard.records()
        unwanted = np.flatnonzero(is_used(records) & (wanted.get_indexer(identities(records)) < 0))
        if 2 * len(unwanted) <= len(records):
            spent.add(number)
            others.append(RowLocations.in_block(shard, unwanted))
    plan.feature.add_shard(RowLocations.join(others))
    return spent
