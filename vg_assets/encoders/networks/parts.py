"""Builds a stock model from a `Part`. Its tensors are mapped and not copied, so a file may exceed the memory."""

import math
import mmap
import warnings
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from torch import Tensor

from vg_assets.encoders.loading import pick_tensors, read_checkpoint, reading
from vg_assets.encoders.single_files import Part
from vg_assets.encoders.tensor_files import StoredTensor, Tensors


def load_diffusers(cls: Any, part: Part) -> Any:
    """In float32."""
    with reading(part.path), init_empty_weights(include_buffers=False):
        model = cls.from_config(part.config)
    return _filled(model, part).float()


def load_transformers(cls: Any, part: Part, state: Mapping[str, Tensor] | None = None) -> Any:
    """Each weight keeps its stored dtype."""
    with reading(part.path), init_empty_weights(include_buffers=False):
        model = cls(cls.config_class.from_dict(part.config))
    return _filled(model, part, state)


def _filled(model: Any, part: Part, state: Mapping[str, Tensor] | None = None) -> Any:
    for name in part.without:
        setattr(model, name, None)
    shapes = {name: tuple(value.shape) for name, value in model.state_dict().items()}
    state = state or map_tensors({name: part.tensors[name] for name in shapes if name in part.tensors})
    model.load_state_dict(pick_tensors(state, shapes, part.path), assign=True)
    return model.requires_grad_(False).eval()


def map_tensors(tensors: Tensors) -> dict[str, Tensor]:
    """They must not be written to."""
    read_torch_file = cache(read_checkpoint)

    @cache
    def mapped(file: Path) -> mmap.mmap:
        # safetensors maps a file as copy-on-write, which Linux refuses for more than memory and swap.
        with file.open("rb") as opened:
            return mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)

    def view(stored: StoredTensor) -> Tensor:
        if stored.offset is None:
            return read_torch_file(stored.file)[stored.key]
        dtype, count = getattr(torch, stored.dtype), math.prod(stored.shape)
        found = torch.frombuffer(mapped(stored.file), dtype=dtype, count=count, offset=stored.offset)
        return (found.clone() if stored.offset % dtype.itemsize else found).view(stored.shape)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given buffer is not writable")
        return {name: view(stored) for name, stored in tensors.items()}
