"""The decoded frames themselves, for trainers that take pixels beside latents."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from vg_assets.encoders.spec import EncoderSpec, Runtime, TensorSpec
from vg_assets.encoders.weights import NO_WEIGHTS, Checkpoint, Weights
from vg_assets.media.requests import FramesByStride, FramesByTime

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Pixels(EncoderSpec):
    weights: Weights = NO_WEIGHTS
    name: str
    frames: FramesByTime | FramesByStride
    frame_count: int

    checkpoint: ClassVar[Checkpoint] = Checkpoint(needs=())
    batch_size: ClassVar[int] = 1
    fast_paths: ClassVar = ()

    def request(self) -> FramesByTime | FramesByStride:
        return self.frames

    def tensors(self) -> dict[str, TensorSpec]:
        resize = self.frames.resize
        sizes = {"frames": self.frame_count, "height": resize.height, "width": resize.width, "channels": 3}
        return {self.name: TensorSpec({f"{self.name}_{axis}": size for axis, size in sizes.items()}, "uint8")}

    def load(self, runtime: Runtime) -> None:
        return None

    def encode(self, model: None, batch: Tensor) -> dict[str, Tensor]:
        return {self.name: batch}
