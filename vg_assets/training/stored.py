"""The files of a training set, opened for reading.

Each class pickles as its path alone. Given resolved paths, a spawned worker therefore opens the same
version as its parent, wherever `current` has gone, and no tensor crosses between processes.
"""

import json
import math
import mmap
import sys
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from vg_assets.errors import VgAssetsError
from vg_assets.store.version import Version

# Without this flag, Linux refuses a copy-on-write map larger than memory. Python names it from 3.13.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


class HeldVersion:
    """A whole version, which `gc` leaves alone while this object lives."""

    def __init__(self, path: Path) -> None:
        version = Version.open(path)
        weakref.finalize(self, version.hold().close)
        version.require_whole()
        self.path, self.manifest = version.path, version.manifest

    def __reduce__(self) -> tuple:
        return HeldVersion, (self.path,)


class Index:
    """A table of text, in Arrow: forked workers would slowly copy Python strings by counting references."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            table = pd.read_csv(path, sep="\t", dtype=str, na_filter=False, index_col=False)
        except (OSError, ValueError) as error:
            raise VgAssetsError(f"Cannot read the index {path}: {error}") from error
        self._table = pa.Table.from_pandas(table, preserve_index=False).combine_chunks()
        self.columns: list[str] = self._table.column_names

    def __reduce__(self) -> tuple:
        return Index, (self.path,)

    def __len__(self) -> int:
        return self._table.num_rows

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self.columns]:
            raise VgAssetsError(f"{self.path} lacks the columns {missing}. It has {self.columns}.")

    def take(self, column: str, rows: np.ndarray) -> list[str]:
        texts = self._table[column]
        return [texts[row].as_py() for row in rows.tolist()]

    def numbers(self, column: str) -> np.ndarray:
        return self._table[column].cast(pa.int64()).to_numpy()

    def categories(self, column: str) -> tuple[list[str], np.ndarray]:
        """The distinct values, and each row's place among them."""
        encoded = self._table[column].combine_chunks().dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    @cached_property
    def ids(self) -> list[str]:
        return self._table["id"].to_pylist()

    @cached_property
    def records(self) -> list[dict[str, str]]:
        return self._table.to_pylist()


class Memmaps:
    """One folder of `TensorDict.memmap`, mapped read-only.

    `TensorDict.load_memmap` skips a missing file, and maps the rest so that a stray write reaches the disk.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            entries = json.loads((folder / "meta.json").read_bytes())
        except (OSError, ValueError) as error:
            raise VgAssetsError(f"{folder / 'meta.json'} is missing or damaged.") from error
        self._arrays = {
            name: self._map(name, tuple(entry["shape"]), np.dtype(entry["dtype"].removeprefix("torch.")))
            for name, entry in entries.items()
            if isinstance(entry, dict) and "dtype" in entry
        }

    def __reduce__(self) -> tuple:
        return Memmaps, (self.folder,)

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise VgAssetsError(f"{self.folder} has no tensor {name!r}. It has {list(self._arrays)}.")
        return self._arrays[name]

    def take(self, name: str, rows: np.ndarray, pin_memory: bool = False) -> torch.Tensor:
        """Copy `rows`, which must be in range, to a new tensor in one call that releases the GIL."""
        array = self[name]
        batch = new_tensor((len(rows), *array.shape[1:]), array.dtype, pin_memory)
        array.take(rows, axis=0, out=batch.numpy(), mode="clip")  # The default mode copies twice.
        return batch

    def tensor(self, name: str) -> torch.Tensor:
        """The whole of `name`, copy-on-write: writing to it changes neither the file nor later reads."""
        array = self[name]
        if not array.size:
            return torch.tensor(array)
        with self._file(name).open("rb") as file:
            private = mmap.mmap(file.fileno(), array.nbytes, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
        return torch.from_numpy(np.frombuffer(private, array.dtype).reshape(array.shape))

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.memmap"

    def _map(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        file, needed = self._file(name), math.prod(shape) * dtype.itemsize
        if not needed:
            return np.empty(shape, dtype)
        if not file.is_file():
            raise VgAssetsError(f"{file} is missing.")
        if (size := file.stat().st_size) < needed:  # later versions add their rows to the same file
            raise VgAssetsError(f"{file} has {size} bytes, not {needed}.")
        return np.asarray(np.memmap(file, dtype, mode="r", shape=shape))


def new_tensor(shape: tuple[int, ...], dtype: np.dtype, pin_memory: bool) -> torch.Tensor:
    """Uninitialized. NumPy allocates it if unpinned, because it asks for huge pages and torch does not."""
    tensor = torch.from_numpy(np.empty(shape, dtype))
    return torch.empty_like(tensor, pin_memory=True) if pin_memory else tensor
