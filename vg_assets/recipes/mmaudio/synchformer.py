"""Synchformer's visual encoder: 8 rows for each segment of 16 frames, and a segment every 8 frames."""

from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Any

from vg_assets.encoders.sizes import frame_count, read_sizes
from vg_assets.encoders.spec import EncoderSpec, Excerpt, Runtime, TensorSpec
from vg_assets.encoders.weights import Checkpoint
from vg_assets.media.requests import FramesByTime, Resize
from vg_assets.recipes.mmaudio.shapes import SEGMENT_FRAMES, SEGMENT_ROWS, STEP_FRAMES

if TYPE_CHECKING:
    from torch import Tensor

FPS = 25
PUBLISHED_SIZES = {
    "frame_size": 224,
    "patch_size": 16,
    "width": 768,
    "mlp_width": 3072,
    "heads": 12,
    "layers": 12,
}


@dataclass(frozen=True, kw_only=True)
class Synchformer(EncoderSpec):
    duration: float

    checkpoint = Checkpoint(needs=("ext_weights/synchformer_state_dict.pth",))
    batch_size = 2
    fast_paths = ("fused", "fp16")

    def __post_init__(self) -> None:
        self._frames()

    def request(self) -> FramesByTime:
        side = read_sizes(PUBLISHED_SIZES, self.weights)["frame_size"]
        return FramesByTime(self._frames(), FPS, Resize(side, side, "cover"))

    def tensors(self) -> dict[str, TensorSpec]:
        width = read_sizes(PUBLISHED_SIZES, self.weights)["width"]
        rows = self._segments() * SEGMENT_ROWS
        return {"sync_features": TensorSpec({"sync_seq_len": rows, "sync_dim": width})}

    def load(self, runtime: Runtime) -> Any:
        from vg_assets.recipes.mmaudio.networks.synchformer import SynchformerNetwork

        return SynchformerNetwork.load(self.weights.path, read_sizes(PUBLISHED_SIZES, self.weights), runtime)

    def encode(self, model: Any, batch: "Tensor") -> dict[str, "Tensor"]:
        return {"sync_features": model(batch)}

    def excerpt(self, random: Random) -> Excerpt:
        segment = random.randrange(self._segments())
        frame, row = segment * STEP_FRAMES, segment * SEGMENT_ROWS
        return Excerpt(slice(frame, frame + SEGMENT_FRAMES), slice(row, row + SEGMENT_ROWS))

    def _frames(self) -> int:
        return frame_count(self.duration, FPS, least=SEGMENT_FRAMES, model="Synchformer")

    def _segments(self) -> int:
        return (self._frames() - SEGMENT_FRAMES) // STEP_FRAMES + 1
