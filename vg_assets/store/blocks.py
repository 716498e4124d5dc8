"""A block is some rows of one feature: a raw file for each tensor, and a record for each row.

Shards and the tensors of published versions are both blocks, so either can serve a later build.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from vg_assets.encoders.spec import TensorSpec
from vg_assets.errors import VgAssetsError
from vg_assets.store.keys import KEY

RECORD = np.dtype([("key", KEY), ("origin", "S24"), ("checksum", "<u8"), ("norm", "<f4"), ("least", "<f4")])
"""`origin` is the shard that first held the row. `norm` is not finite if any value is not.
`least` is the smallest value of the tensors that must be positive."""

CHUNK_BYTES = 8 << 20
THREADS = 8

Rows = dict[str, np.ndarray]


def checksums(rows: Rows) -> np.ndarray:
    sums = np.empty(len(next(iter(rows.values()))), np.uint64)
    tensors = [rows[name].reshape(len(sums), -1) for name in sorted(rows)]
    for number in range(len(sums)):
        state = xxhash.xxh3_64()
        for tensor in tensors:
            state.update(tensor[number].data)
        sums[number] = state.intdigest()
    return sums


def record_rows(keys: np.ndarray, rows: Rows, tensors: dict[str, TensorSpec], origin: str) -> np.ndarray:
    """Describe rows fresh from an encoder, which must be what its spec promised."""
    found = {name: (value.shape, value.dtype.name) for name, value in rows.items()}
    promised = {name: ((len(keys), *spec.shape), spec.dtype) for name, spec in tensors.items()}
    if found != promised:
        raise VgAssetsError(f"An encoder gave {found} where its data_dim contract says {promised}.")
    records = np.zeros(len(keys), RECORD)
    records["key"], records["origin"], records["checksum"] = keys, origin, checksums(rows)
    records["least"] = np.inf
    squares = np.zeros(len(keys))
    for name, spec in tensors.items():
        flat = rows[name].reshape(len(keys), -1)
        if spec.dtype == "float32":
            squares += np.einsum("ij,ij->i", flat, flat, dtype=np.float64)
        if spec.positive:
            records["least"] = np.minimum(records["least"], flat.min(axis=1))
    records["norm"] = np.sqrt(squares)
    return records


def is_valid(records: np.ndarray) -> np.ndarray:
    return np.isfinite(records["norm"]) & (records["least"] > 0)


@dataclass(frozen=True)
class Block:
    folder: Path
    records_file: Path
    tensors: dict[str, TensorSpec]
    published: bool = False

    def file(self, tensor: str) -> Path:
        return self.folder / f"{tensor}.memmap"

    @property
    def row_bytes(self) -> int:
        return sum(spec.row_bytes for spec in self.tensors.values())

    def records(self) -> np.ndarray:
        """The records of the rows that are really there: a shortened file still serves its first rows."""
        try:
            held = min(
                self.file(name).stat().st_size // spec.row_bytes for name, spec in self.tensors.items()
            )
            return np.load(self.records_file)[:held]
        except (FileNotFoundError, EOFError, ValueError):
            return np.zeros(0, RECORD)

    def read(self, first: int, count: int = 1) -> Rows:
        """Read, and not mapped, so that memory stays flat however much passes through."""
        return {
            name: np.fromfile(
                self.file(name), spec.dtype, count * int(np.prod(spec.shape)), offset=first * spec.row_bytes
            ).reshape(count, *spec.shape)
            for name, spec in self.tensors.items()
        }

    def save_records(self, records: np.ndarray) -> None:
        self.records_file.parent.mkdir(parents=True, exist_ok=True)
        np.save(self.records_file, records)

    def damaged_rows(self) -> np.ndarray:
        """The numbers of the rows whose bytes no longer match their checksums."""
        records, step = self.records(), max(1, CHUNK_BYTES // self.row_bytes)

        def differs(first: int) -> np.ndarray:
            expected = records["checksum"][first : first + step]
            return first + np.flatnonzero(checksums(self.read(first, len(expected))) != expected)

        with ThreadPoolExecutor(THREADS) as threads:
            return np.concatenate([np.zeros(0, int), *threads.map(differs, range(0, len(records), step))])


class BlockWriter:
    """Writes rows at their place, from any thread. A full disk is an error here; in a map it is a SIGBUS."""

    def __init__(self, tensors: dict[str, TensorSpec], descriptors: dict[str, int]) -> None:
        self._tensors, self._descriptors = tensors, descriptors

    def write(self, first: int, rows: Rows) -> None:
        for name, spec in self._tensors.items():
            data = rows[name].reshape(len(rows[name]), -1).view(np.uint8)
            if spec.zero_padded:
                for number, row in enumerate(data, first):
                    self._put(name, row.tobytes().rstrip(b"\0"), number * spec.row_bytes)
            else:
                self._put(name, data.reshape(-1).data, first * spec.row_bytes)

    def _put(self, name: str, data: bytes | memoryview, offset: int) -> None:
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self._descriptors[name], rest, offset)
            rest, offset = rest[written:], offset + written

    def end_at(self, rows: int) -> None:
        for name, spec in self._tensors.items():
            os.ftruncate(self._descriptors[name], rows * spec.row_bytes)


@contextmanager
def writing(block: Block) -> Iterator[BlockWriter]:
    """The files are made read-only, so that a trainer's in-place operation cannot reach the disk."""
    block.folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        descriptors = {}
        for name in block.tensors:
            descriptors[name] = os.open(block.file(name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444)
            files.callback(os.close, descriptors[name])
        yield BlockWriter(block.tensors, descriptors)
