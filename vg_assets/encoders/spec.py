"""What the engine knows of an encoder. Importing a spec never imports torch: only its methods do."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from vg_assets.encoders.weights import Checkpoint, Weights, find_weights
from vg_assets.media.requests import Request

if TYPE_CHECKING:
    from torch import Tensor

Precision = Literal["default", "float32"]
ComputePath = Literal["fused", "fp16", "float32"]
"""How an encoder computes: in fp16 with our Triton kernels, in fp16 with PyTorch's own, or in float32."""
Inputs = Literal["clip", "caption", "both"]


@dataclass(frozen=True)
class Runtime:
    """Where and how a model runs. The precision `float32` is the reference that the audit compares with."""

    device: str = "cpu"
    precision: Precision = "default"
    path: ComputePath | None = None
    """By default `fp16` on a GPU and `float32` on a CPU."""

    @property
    def reduced(self) -> bool:
        """Whether the model may round below float32."""
        wanted = self.path != "float32" if self.path else self.device.startswith("cuda")
        return self.precision == "default" and wanted

    @property
    def fused(self) -> bool:
        """Whether it may also use kernels of its own."""
        return self.reduced and self.path == "fused"


@dataclass(frozen=True)
class TensorSpec:
    """One row of one tensor. `dims` maps each axis's `data_dim` name to its size, in order."""

    dims: dict[str, int]
    dtype: Literal["float32", "uint8", "int64"] = "float32"
    positive: bool = False
    """Every value must be above zero, as a standard deviation is."""
    zero_padded: bool = False
    """Rows start or end in a long run of zeros, which is stored as a hole in the file."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dims.values())

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * {"float32": 4, "uint8": 1, "int64": 8}[self.dtype]


@dataclass(frozen=True)
class Excerpt:
    """A part of a row that can be computed alone: frames `inputs` give `outputs` along `axis` of the row."""

    inputs: slice
    outputs: slice
    axis: int = 0


@dataclass(frozen=True, kw_only=True)
class EncoderSpec(ABC):
    """A model with its settings. Every field but `weights` is a setting and goes into the feature's version.

    The engine calls `load` and `encode` under `torch.inference_mode()`, with TF32 off.
    """

    weights: Weights

    checkpoint: ClassVar[Checkpoint]
    inputs: ClassVar[Inputs] = "clip"
    """What `encode` is given: what `request` asks of the clip, the caption, or both."""
    code_version: ClassVar[int] = 1
    """Raise this whenever the same input would give another output."""
    batch_size: ClassVar[int] = 8
    """Rows in a batch on a GPU. It is halved when memory runs out."""
    fast_paths: ClassVar[tuple[ComputePath, ...]] = ("fp16",)
    """The paths that `load` has besides float32. Each is tried on the card before it computes a row."""
    audit_limit: ClassVar[float] = 1e-2
    """The largest relative error, against plain float32, that the audit lets through."""

    @classmethod
    def locate(cls, source: str, models: Mapping[str, str], *, download: bool = True) -> Weights:
        """The weights at `source`. A model in several checkpoints finds the others in the dataset's `models`."""
        return find_weights(source, cls.checkpoint, download=download)

    def request(self) -> Request | None:
        """What to decode from a clip. None where the only input is the caption."""
        return None

    @abstractmethod
    def tensors(self) -> dict[str, TensorSpec]:
        """The tensors of one row. May read small JSON files beside the weights."""

    @abstractmethod
    def load(self, runtime: Runtime) -> Any:
        """Load the model. Specs that share this method and their weights share one model in a worker,
        so it must not depend on their settings."""

    @abstractmethod
    def encode(self, model: Any, batch: Any) -> dict[str, Tensor]:
        """Encode a list of captions, or a stack of what `request` gives, already on the model's device.

        With both inputs, `batch` is the pair of them.
        Returns a batch of each of `tensors`, on that device, without waiting for it.
        """

    def revisions(self, captions: list[str]) -> list[str] | None:
        """For each caption, "" or a mark that becomes part of its row's key.

        A fix that changes the result for some captions marks those, so that only they are computed again.
        """
        return None

    def excerpt(self, random: Random) -> Excerpt | None:
        """A cheap part of a row for the audit to compute, or None for the whole row."""
        return None

    def reader_info(self) -> dict[str, Any]:
        """JSON facts that a reader needs beside the tensors, such as the latent scale."""
        return {}

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "weights"}
