"""A block is some rows of one feature: a raw file for each tensor, and a record for each row.

Shards and the tensors of published versions are both blocks, so either can serve a later build.
"""

import os
import shutil
import stat
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash

from vg_assets.encoders.spec import TensorSpec
from vg_assets.errors import VgAssetsError
from vg_assets.store.disk import replacing
from vg_assets.store.keys import KEY

RECORD = np.dtype([("key", KEY), ("origin", "S24"), ("checksum", "<u8"), ("norm", "<f4"), ("least", "<f4")])
"""`origin` is the shard that first held the row. `norm` is not finite if any value is not.
`least` is the smallest value of the tensors that must be positive. A row that is not used has no key."""

CHUNK_BYTES = 8 << 20
THREADS = 8
SECOND_NS = 10**9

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


def is_used(records: np.ndarray) -> np.ndarray:
    return records["key"] != b""


def identities(records: np.ndarray) -> np.ndarray:
    """Equal for rows with the same input and the same bytes. A GPU may not give the same bytes twice."""
    pairs = np.empty(len(records), [("key", KEY), ("checksum", "<u8")])
    pairs["key"], pairs["checksum"] = records["key"], records["checksum"]
    return pairs.view(f"S{pairs.itemsize}")


@dataclass(frozen=True)
class Block:
    folder: Path
    records_file: Path
    tensors: dict[str, TensorSpec]
    rows: int | None = None
    """The length that a version gives it. A shard has none."""

    def file(self, tensor: str) -> Path:
        return self.folder / f"{tensor}.memmap"

    @property
    def files(self) -> list[Path]:
        return [self.file(name) for name in self.tensors]

    @property
    def published(self) -> bool:
        return self.rows is not None

    @property
    def row_bytes(self) -> int:
        return sum(spec.row_bytes for spec in self.tensors.values())

    @cached_property
    def inodes(self) -> tuple[int, ...] | None:
        """The same for blocks that are hard links of one another. None if a file is missing."""
        try:
            return tuple(file.stat().st_ino for file in self.files)
        except FileNotFoundError:
            return None

    @property
    def is_linked(self) -> bool:
        return any(file.stat().st_nlink > 1 for file in self.files)

    @property
    def disk_bytes(self) -> int:
        return sum(file.stat().st_blocks * 512 for file in self.files)

    @property
    def is_sealed(self) -> bool:
        """Whether nothing has written to the files since `seal`."""
        return self.inodes is not None and all(
            file.stat().st_mtime_ns % SECOND_NS == 0 for file in self.files
        )

    def seal(self) -> None:
        """Round the files' times to whole seconds, which a later write undoes.

        They cannot be read-only instead: TensorDict maps such a file copy-on-write, which fails past RAM.
        """
        for file in self.files:
            found = file.stat()
            with suppress(PermissionError):  # another user's file
                file.chmod(found.st_mode | stat.S_IWUSR)
                os.utime(file, ns=(found.st_atime_ns, found.st_mtime_ns // SECOND_NS * SECOND_NS))

    def link_to(self, target: "Block") -> bool:
        target.folder.mkdir(parents=True, exist_ok=True)
        try:
            for name in self.tensors:
                os.link(self.file(name), target.file(name))
        except OSError:  # a file system without hard links, or another user's file
            for file in target.files:
                file.unlink(missing_ok=True)
            return False
        return True

    def shorten(self, rows: int) -> None:
        """Only for a shard that nothing links. With no rows left, it is deleted."""
        if not rows:
            return shutil.rmtree(self.folder)
        with writing(self) as writer:
            return writer.end_at(rows)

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
        with replacing(self.records_file) as temporary, temporary.open("wb") as file:
            np.save(file, records)

    def damaged_rows(self, records: np.ndarray | None = None) -> np.ndarray:
        """The numbers of the used rows whose bytes no longer match their checksums."""
        known = self.records() if records is None else records
        step = max(1, CHUNK_BYTES // self.row_bytes)

        def differs(first: int) -> np.ndarray:
            if not (used := is_used(part := known[first : first + step])).any():
                return np.zeros(0, int)
            return first + np.flatnonzero(used & (checksums(self.read(first, len(part))) != part["checksum"]))

        with ThreadPoolExecutor(THREADS) as threads:
            return np.concatenate([np.zeros(0, int), *threads.map(differs, range(0, len(known), step))])


class BlockWriter:
    """Writes rows at their place, from any thread. A full disk is an error here; in a map it is a SIGBUS."""

    def __init__(self, tensors: dict[str, TensorSpec], descriptors: dict[str, int]) -> None:
        self._tensors, self._descriptors = tensors, descriptors

    def write(self, first: int, rows: Rows) -> None:
        for name, spec in self._tensors.items():
            data = rows[name].reshape(len(rows[name]), -1).view(np.uint8)
            if spec.zero_padded:
                for number, row in enumerate(data, first):
                    tail = row.tobytes().lstrip(b"\0")
                    self._put(name, tail.rstrip(b"\0"), (number + 1) * spec.row_bytes - len(tail))
            else:
                self._put(name, data.reshape(-1).data, first * spec.row_bytes)

    def _put(self, name: str, data: bytes | memoryview, offset: int) -> None:
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self._descriptors[name], rest, offset)
            rest, offset = rest[written:], offset + written

    def sync(self) -> None:
        for descriptor in self._descriptors.values():
            os.fsync(descriptor)

    def end_at(self, rows: int) -> None:
        for name, spec in self._tensors.items():
            os.ftruncate(self._descriptors[name], rows * spec.row_bytes)


@contextmanager
def writing(block: Block) -> Iterator[BlockWriter]:
    block.folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        descriptors = {}
        for name in block.tensors:
            descriptors[name] = os.open(block.file(name), os.O_WRONLY | os.O_CREAT, 0o666)
            files.callback(os.close, descriptors[name])
        yield BlockWriter(block.tensors, descriptors)
