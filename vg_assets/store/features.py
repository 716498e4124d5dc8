"""Everything stored of one feature version: shards, published rows, and rows that failed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.encoders.spec import TensorSpec
from vg_assets.store.blocks import RECORD, Block, BlockWriter, Rows, record_rows, writing
from vg_assets.store.disk import commit_folder, read_json, unique_name, write_json
from vg_assets.store.keys import KEY, plain
from vg_assets.store.ledger import Ledger
from vg_assets.store.locations import RowLocations
from vg_assets.store.store import Store
from vg_assets.store.version import Version


def read_tensors(stored: dict[str, Any]) -> dict[str, TensorSpec]:
    return {name: TensorSpec(**spec) for name, spec in stored.items()}


def published_block(version: Version, entry: dict[str, Any]) -> Block:
    """The block that one entry of a manifest's `features` describes."""
    tensors = read_tensors(entry["tensors"])
    return Block(version.path / entry["folder"], version.path / entry["records"], tensors, published=True)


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
            yield cls(store, file.parent.name, read_tensors(read_json(file)["tensors"]))

    @property
    def folder(self) -> Path:
        return self.store.features / self.fingerprint

    @property
    def failures(self) -> Ledger:
        """`key`, `reason`, `detail` of the clips that could not be decoded for this feature."""
        return Ledger(self.folder / "failures", ("key",))

    @property
    def _revoked(self) -> Ledger:
        return Ledger(self.folder / "revoked", ("row",))

    def register(self, description: dict[str, Any]) -> None:
        if not (file := self.folder / "feature.json").exists():
            write_json(file, plain({**description, "tensors": self.tensors}))

    def block_in(self, folder: Path) -> Block:
        return Block(folder, folder / "records.npy", self.tensors)

    def shards(self) -> list[Block]:
        return [self.block_in(folder) for folder in sorted(self.folder.glob("shards/*"))]

    def published(self, versions: Iterable[Version]) -> Iterator[Block]:
        for version in versions:
            for entry in version.manifest["features"]:
                if entry["fingerprint"] == self.fingerprint:
                    yield published_block(version, entry)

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

    def commit_shard(self, staged: Path, name: str) -> None:
        commit_folder(staged, self.folder / "shards" / name)

    def revoke(self, records: np.ndarray) -> None:
        """Never serve these rows again, from any copy. The next build computes them anew."""
        self._revoked.append(pd.DataFrame({"row": (records["origin"] + records["key"]).astype(str)}))

    def revoked(self) -> np.ndarray:
        table = self._revoked.read()
        return np.zeros(0, "S56") if table is None else table["row"].to_numpy().astype("S56")

    def locate(self, keys: np.ndarray, blocks: Iterable[Block]) -> RowLocations:
        """Find each key in the first of `blocks` that has it. Memory follows the keys, not the store."""
        wanted, inverse = np.unique(keys.astype(KEY), return_inverse=True)
        places = RowLocations(
            [], np.full(len(wanted), -1), np.zeros(len(wanted), int), np.zeros(len(wanted), RECORD)
        )
        revoked, missing = self.revoked(), len(wanted)
        for block in blocks:
            if not missing:
                break
            records = block.records()
            slots = np.searchsorted(wanted, records["key"]).clip(max=len(wanted) - 1)
            hits = (wanted[slots] == records["key"]) & (places.block[slots] < 0)
            rows = np.flatnonzero(hits & ~is_revoked(records, revoked))
            if len(rows):
                slots, first = np.unique(slots[rows], return_index=True)
                places.block[slots], places.row[slots] = len(places.blocks), rows[first]
                places.records[slots] = records[rows[first]]
                places.blocks.append(block)
                missing -= len(slots)
        places = places[inverse]
        _prefer_same_row(places, keys)
        return places


def is_revoked(records: np.ndarray, revoked: np.ndarray) -> np.ndarray:
    if not len(revoked):
        return np.zeros(len(records), bool)
    return np.isin(records["origin"] + records["key"], revoked)


def _prefer_same_row(places: RowLocations, keys: np.ndarray) -> None:
    """A block that repeats a key (one caption, many clips) can be linked only if each row is its own source."""
    if len(places.blocks) == 1 and places.found.all() and (places.row != np.arange(len(keys))).any():
        records = places.blocks[0].records()
        if (
            len(records) == len(keys)
            and (records[["key", "origin"]] == places.records[["key", "origin"]]).all()
        ):
            places.row[:] = np.arange(len(keys))
