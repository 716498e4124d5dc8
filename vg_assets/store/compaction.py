"""Keeps each row on disk once: drops the copies that published versions make spare."""

import shutil
from dataclasses import dataclass, field

import numpy as np

from vg_assets.store.blocks import RECORD, Block, identities, is_used
from vg_assets.store.features import FeatureStore, is_revoked
from vg_assets.store.locations import RowLocations
from vg_assets.store.shared_files import SharedFiles, group_by_files
from vg_assets.store.store import Store
from vg_assets.store.undo import roll_back

NO_ROWS = identities(np.zeros(0, RECORD))


@dataclass
class Compaction:
    """After `apply`, shards have every needed row of some blocks that no kept version has."""

    feature: FeatureStore
    linked: list[tuple[Block, np.ndarray]] = field(default_factory=list)
    """Files that stay as they are, as a shard with these records."""
    moved: list[RowLocations] = field(default_factory=list)
    dropped: list[Block] = field(default_factory=list)
    freed_bytes: int = 0

    def apply(self) -> None:
        for block, records in self.linked:
            with self.feature.store.staging() as staged:
                if block.link_to(shard := self.feature.block_in(staged)):
                    shard.save_records(records)
                    self.feature.commit_shard(staged)
                else:
                    self.moved.append(_used_rows(block, records))
        self.feature.add_shard(RowLocations.join(self.moved))
        for shard in self.dropped:
            shutil.rmtree(shard.folder)


def _used_rows(block: Block, records: np.ndarray) -> RowLocations:
    rows = np.flatnonzero(is_used(records))
    return RowLocations([block], np.zeros(len(rows), int), rows, records[rows])


def plan_compaction(
    feature: FeatureStore,
    blocks: list[Block],
    kept: list[Block],
    *,
    discard: np.ndarray = NO_ROWS,
    thorough: bool,
) -> Compaction:
    """`blocks` are shards, and the blocks of versions that are being packed. `discard` has rows' identities.

    If `thorough`, a copy in `kept` is read before it is trusted, and a file is rewritten to free even one row.
    """
    plan, revoked = Compaction(feature), feature.revoked(with_retired=False)
    shared = {block.inodes for block in kept}
    # Rows cost nothing in a file that a kept version links, so those files get the first claim.
    groups = sorted(group_by_files(blocks), key=lambda g: (g.blocks[0].inodes not in shared, -len(g.records)))
    plan.dropped = [block for block in blocks if not block.published and block.inodes is None]
    everything = np.concatenate([np.zeros(0, RECORD), *(files.records for files in groups)])
    names = identities(everything)
    needed = is_used(everything) & ~np.isin(names, discard) & ~is_revoked(everything, revoked)
    copies = feature.locate_copies(everything[needed], kept)
    is_covered = copies.found
    if thorough:
        homes = np.repeat(np.arange(len(groups)), [len(files.records) for files in groups])[needed]
        numbers = {files.blocks[0].inodes: number for number, files in enumerate(groups)}
        elsewhere = is_covered & (
            np.array([*(numbers.get(b.inodes, -1) for b in copies.blocks), -1])[copies.block] != homes
        )
        is_covered[elsewhere] = ~copies[elsewhere].copy_rows(None, np.arange(elsewhere.sum()))
    needed[needed] = ~is_covered
    # Of equal rows, one that builds may use is kept before a retired one.
    rows = np.flatnonzero(needed)[
        np.argsort(is_revoked(everything[needed], feature.revoked()), kind="stable")
    ]
    firsts = rows[np.unique(names[rows], return_index=True)[1]]
    needed[:] = False
    needed[firsts] = True
    start = 0
    for files in groups:
        start += len(files.records)
        own = needed[start - len(files.records) : start]
        _decide(plan, files, own, is_shared=files.blocks[0].inodes in shared, thorough=thorough)
    return plan


def _decide(
    plan: Compaction, files: SharedFiles, needed: np.ndarray, *, is_shared: bool, thorough: bool
) -> None:
    block, records = files.blocks[0], files.records.copy()
    records[~needed] = np.zeros(1, RECORD)
    count, used = int(needed.sum()), int(is_used(files.records).sum())
    # An unused row of a file that was once published takes space. One of a half gathered shard is a hole.
    size = len(records) if block.is_sealed else used
    is_worth_moving = count < size if thorough else 2 * count <= size
    if count and (is_shared or not is_worth_moving):
        if len(files.blocks) == 1 and not block.published and (count == used or not thorough):
            return
        plan.linked.append((block, records))
    elif not is_shared:
        plan.moved.append(_used_rows(block, records))
        plan.freed_bytes += block.disk_bytes * (size - count) // max(size, 1)
    plan.dropped += [each for each in files.blocks if not each.published]


def sweep_unfinished(store: Store) -> None:
    """Call only inside `store.alone()`."""
    for folder in store.unfinished.glob("*"):
        roll_back(folder)
    shutil.rmtree(store.unfinished, ignore_errors=True)


def tidy(store: Store) -> None:
    """Drop what crashes left and the shards that current versions cover, unless a build is running."""
    with store.alone() as alone:
        if not alone:
            return
        sweep_unfinished(store)
        current = [version for split in store.splits() if (version := split.current())]
        for feature in FeatureStore.all_in(store):
            if shards := feature.shards():
                # A sealed shard has a packed version's files, which only `gc` rewrites.
                shared = {block.inodes for block in feature.published(current)}
                shards = [each for each in shards if each.inodes in shared or not each.is_sealed]
                try:
                    plan_compaction(feature, shards, list(feature.published(current)), thorough=False).apply()
                except OSError:  # no room even for the remainder: the shards stay as they are
                    continue
