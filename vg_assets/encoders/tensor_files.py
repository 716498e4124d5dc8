"""Lists the tensors in checkpoint files. Only a torch file needs torch for that, and no pickled code is run."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from vg_assets.errors import VgAssetsError

Rules = Sequence[tuple[str, str | Callable[[re.Match[str]], str]]]
"""Patterns and their replacements, applied in order."""

_MOST_HEADER_BYTES = 100_000_000  # the format's own limit
_DTYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "U8": "uint8",
    "I8": "int8",
}


@dataclass(frozen=True)
class StoredTensor:
    """`offset` counts bytes in a safetensors file, and is None in a torch file."""

    file: Path
    key: str
    shape: tuple[int, ...]
    dtype: str
    offset: int | None = None

    def values(self) -> np.ndarray:
        """For small tensors. bfloat16, which NumPy lacks, comes as float32."""
        if self.offset is None:
            from vg_assets.encoders.loading import read_checkpoint

            tensor = read_checkpoint(self.file)[self.key]
            return (tensor.float() if self.dtype == "bfloat16" else tensor).numpy()
        dtype = "uint16" if self.dtype == "bfloat16" else self.dtype
        found = np.fromfile(self.file, dtype, math.prod(self.shape), offset=self.offset).reshape(self.shape)
        return (found.astype(np.uint32) << 16).view(np.float32) if self.dtype == "bfloat16" else found


Tensors = Mapping[str, StoredTensor]


def list_tensors(*files: Path) -> Tensors:
    return {key: tensor for file in files for key, tensor in _contents(file)[0].items()}


def read_metadata(file: Path) -> Mapping[str, str]:
    return _contents(file)[1]


def renamed(tensors: Tensors, rules: Rules) -> Tensors:
    names = list(tensors)
    for pattern, replacement in rules:
        names = [re.sub(pattern, replacement, name) for name in names]
    return dict(zip(names, tensors.values(), strict=True))


def count_layers(tensors: Tensors, prefix: str) -> int:
    """How many of `prefix.0`, `prefix.1`, ... there are."""
    return len({name.split(".")[prefix.count(".") + 1] for name in tensors if name.startswith(f"{prefix}.")})


def _contents(file: Path) -> tuple[Tensors, Mapping[str, str]]:
    status = file.stat()
    return _read(file, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=64)
def _read(file: Path, size: int, _modified: int) -> tuple[Tensors, Mapping[str, str]]:
    if file.suffix != ".safetensors":
        from vg_assets.encoders.loading import read_checkpoint

        return {
            key: StoredTensor(file, key, tuple(value.shape), str(value.dtype).removeprefix("torch."))
            for key, value in read_checkpoint(file).items()
        }, {}
    try:
        with file.open("rb") as opened:
            length = int.from_bytes(opened.read(8), "little")
            header = json.loads(opened.read(min(length, _MOST_HEADER_BYTES)))
        metadata, start = header.pop("__metadata__", None) or {}, 8 + length
        tensors = {
            key: StoredTensor(
                file,
                key,
                tuple(entry["shape"]),
                _DTYPES.get(entry["dtype"], entry["dtype"].lower()),
                start + entry["data_offsets"][0],
            )
            for key, entry in header.items()
        }
        needed = start + max((entry["data_offsets"][1] for entry in header.values()), default=0)
    except OSError as error:
        raise VgAssetsError(f"Cannot read {file}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise VgAssetsError(f"{file} is not a safetensors file. Download it again.") from error
    if size < needed:
        raise VgAssetsError(f"{file} ends after {size:,} of its {needed:,} bytes. Download it again.")
    return tensors, metadata
