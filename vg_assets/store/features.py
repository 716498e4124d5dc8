"""Everything stored of one feature version: shards, published rows, and rows that failed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.encoders.spec import TensorSpec
from vg_assets.media.requests import PROBE_VERSION
from vg_assets.store.blocks import RECORD, Block, BlockWriter, Rows, identities, record_rows, writing
from vg_assets.store.disk import commit_folder, locked, read_json, unique_name, write_json
from vg_assets.store.keys import KEY, plain
from vg_assets.store.ledger import Ledger
from vg_assets.store.locations import RowLocations
from vg_assets.store.shared_files import group_by_files
from vg_assets.store.store import Store
from vg_assets.store.version import Version

PADDED_SHARE = 8
"""A zero-padded row is taken to fill an eighth of its size on disk."""


class Shard:
    """A shard being written."""

    def __init__(self, name: str, tensors: dict[str, TensorSpec], writer: BlockWriter) -> None:
        self._name, self._tensors, self._writer = name, tensors, writer
        self.records = np.zeros(0, RECORD)

    def append(self, keys: np.ndarray, rows: Rows) -> None:
        records = record_rows(keys, rows, self._tensors, self._name)
        self._writer.write(len(self.records), rows)
        self.records = np.concatenate([self.records, records])


@dataclass(frozen=True)
class FeatureStore:
    store: Store
    fingerprint: str
    tensors: dict[str, TensorSpec]

    @classmethod
    def all_in(cls, store: Store) -> Iterator["FeatureStore"]:
        for file in sorted(store.features.glob("*/feature.json")):
            tensors = {name: TensorSpec(**spec) for name, spec in read_json(file)["tensors"].items()}
            yield cls(store, file.parent.name, tensors)

    @property
    def folder(self) -> Path:
        return self.store.features / self.fingerprint

    @property
    def failures(self) -> Ledger:
        """`key`, `reason`, `detail` of the clips that could not be decoded for this feature.

        A release that probes files in another way may also decode them, so it tries them again.
        """
        return Ledger(self.folder / f"failures-{PROBE_VERSION}", ("key",))

    def _row_ledger(self, name: str) -> Ledger:
        return Ledger(self.folder / name, ("row",))

    def expected_bytes(self, rows: int) -> int:
        return rows * sum(
            t.row_bytes // (PADDED_SHARE if t.zero_padded else 1) for t in self.tensors.values()
        )

    def register(self, description: dict[str, Any]) -> None:
        if not (file := self.folder / "feature.json").exists():
            write_json(file, plain({**description, "tensors": self.tensors}))

    def block_in(self, folder: Path) -> Block:
        return Block(folder, folder / "records.npy", self.tensors)

    def shards(self) -> list[Block]:
        return [self.block_in(folder) for folder in sorted(self.folder.glob("shards/*"))]

    def published(self, versions: Iterable[Version]) -> Iterator[Block]:
        for version in versions:
            for entry in version.manifest.features:
                if entry.fingerprint == self.fingerprint and version.state == "whole":
                    yield version.block(entry)

    def reading(self) -> AbstractContextManager[bool]:
        """Shards keep their rows inside this block."""
        return locked(self.folder / "lock", shared=True)

    def shrinking(self) -> AbstractContextManager[bool]:
        """Gives whether no other build is `reading`."""
        return locked(self.folder / "lock", wait=False)

    @contextmanager
    def new_shard(self) -> Iterator[Shard]:
        """Nothing of the shard can be seen until the block ends without an error."""
        name = unique_name()
        with self.store.staging() as staged:
            block = self.block_in(staged)
            with writing(block) as writer:
                yield (shard := Shard(name, self.tensors, writer))
                writer.end_at(len(shard.records))
            if len(shard.records):
                block.save_records(shard.records)
                self.commit_shard(staged, name)

    def commit_shard(self, staged: Path, name: str = "") -> Block:
        commit_folder(staged, target := self.folder / "shards" / (name or unique_name()))
        return self.block_in(target)

    def add_shard(self, rows: RowLocations) -> None:
        """Copy stored rows into a shard of their own."""
        if len(rows):
            with self.store.staging() as staged:
                self.revoke(rows.copy_to(self.block_in(staged)))
                self.commit_shard(staged)

    def check_written_to(self, published: list[Block]) -> int:
        """Read the published files that something has written to. Revokes their damaged rows, and counts them."""
        count = 0
        for files in group_by_files([*published, *self.shards()]):
            if (block := files.blocks[0]).published and not block.is_sealed:
                damaged = files.records[block.damaged_rows(files.records)]
                count += int((~is_revoked(damaged, self.revoked())).sum())
                self.revoke(damaged)
                block.seal()
        return count

    def revoke(self, records: np.ndarray) -> None:
        """Never serve these rows again, from any copy. The next build computes them anew."""
        self._row_ledger("revoked").append(_row_names(records))

    def retire(self, records: np.ndarray) -> None:
        """As `revoke`, but the rows stay on disk, and packed versions can still be restored from them."""
        self._row_ledger("retired").append(_row_names(records))

    def revoked(self, *, with_retired: bool = True) -> np.ndarray:
        tables = (self._row_ledger(name).read() for name in ("revoked", "retired")[: 1 + with_retired])
        return np.concatenate(
            [np.zeros(0, "S56"), *(t["row"].to_numpy().astype("S56") for t in tables if t is not None)]
        )

    def locate(self, keys: np.ndarray, blocks: Iterable[Block]) -> RowLocations:
        """Find each key in the first of `blocks` that has it. Memory follows the keys, not the store."""
        return self._locate(keys.astype(KEY), blocks, lambda records: records["key"], self.revoked())

    def locate_copies(
        self, records: np.ndarray, blocks: Iterable[Block], *, accept_retired: bool = False
    ) -> RowLocations:
        """Find rows with just these keys and checksums."""
        return self._locate(
            identities(records), blocks, identities, self.revoked(with_retired=not accept_retired)
        )

    def _locate(
        self,
        names: np.ndarray,
        blocks: Iterable[Block],
        name_rows: Callable[[np.ndarray], np.ndarray],
        revoked: np.ndarray,
    ) -> RowLocations:
        rest = iter(blocks)
        for block in (firsts := list(islice(rest, 1))):
            records = block.records()
            # An unchanged set is just its first block, which spares sorting its keys.
            if len(names) and np.array_equal(name_rows(records), names) and not len(revoked):
                return RowLocations([block], np.zeros(len(names), int), np.arange(len(names)), records)
        blocks = chain(firsts, rest)
        wanted, inverse = np.unique(names, return_inverse=True)
        missing = len(wanted)
        found = RowLocations([], np.full(missing, -1), np.zeros(missing, int), np.zeros(missing, RECORD))
        for block in blocks if missing else ():
            records = block.records()
            there = name_rows(records)
            slots = np.searchsorted(wanted, there).clip(max=len(wanted) - 1)
            if len(
                rows := np.flatnonzero(
                    (wanted[slots] == there) & (found.block[slots] < 0) & ~is_revoked(records, revoked)
                )
            ):
                slots, first = np.unique(slots[rows], return_index=True)
                found.block[slots], found.row[slots] = len(found.blocks), rows[first]
                found.records[slots] = records[rows[first]]
                found.blocks.append(block)
                if not (missing := missing - len(slots)):
                    break
        return found[inverse]


def _row_names(records: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"row": (records["origin"] + records["key"]).astype(str)})


def is_revoked(records: np.ndarray, revoked: np.ndarray) -> np.ndarray:
    if not len(revoked):
        return np.zeros(len(records), bool)
    return np.isin(records["origin"] + records["key"], revoked)


def has_revoked_rows(store: Store, version: Version) -> bool:
    """Of a whole version."""
    for entry in version.manifest.features:
        revoked = FeatureStore(store, entry.fingerprint, entry.tensors).revoked()
        if len(revoked) and is_revoked(version.block(entry).records(), revoked).any():
            return True
    return False
