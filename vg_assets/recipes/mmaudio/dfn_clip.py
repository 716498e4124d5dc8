"""DFN5B CLIP (open_clip's ViT-H-14-378-quickgelu), as MMAudio uses it for frames and for captions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vg_assets.encoders.frame_encoder import FrameEncoder
from vg_assets.encoders.sizes import read_sizes
from vg_assets.encoders.spec import EncoderSpec, Runtime, TensorSpec
from vg_assets.encoders.weights import Checkpoint
from vg_assets.media.requests import Resize
from vg_assets.recipes.mmaudio.shapes import TEXT_TOKENS

if TYPE_CHECKING:
    from torch import Tensor

CHECKPOINT = Checkpoint(needs=("open_clip_pytorch_model.bin",))
PUBLISHED_SIZES = {
    "frame_size": 384,  # the patches cover only its top-left 378
    "patch_size": 14,
    "embed_dim": 1024,
    "vision_width": 1280,
    "vision_mlp_width": 5120,
    "vision_heads": 16,
    "vision_layers": 32,
    "text_width": 1024,
    "text_mlp_width": 4096,
    "text_heads": 16,
    "text_layers": 24,
}


@dataclass(frozen=True, kw_only=True)
class ClipFrames(FrameEncoder):
    """Each frame's projected embedding, of unit length."""

    checkpoint = CHECKPOINT
    batch_size = 2
    fast_paths = ("fused", "fp16")

    def resize(self) -> Resize:
        side = read_sizes(PUBLISHED_SIZES, self.weights)["frame_size"]
        return Resize(side, side, "squash")

    def width(self) -> int:
        return read_sizes(PUBLISHED_SIZES, self.weights)["embed_dim"]

    def load(self, runtime: Runtime) -> Any:
        from vg_assets.recipes.mmaudio.networks.clip import VisionTower

        return VisionTower.load(self.weights.path, read_sizes(PUBLISHED_SIZES, self.weights), runtime)


@dataclass(frozen=True, kw_only=True)
class ClipText(EncoderSpec):
    """All 77 states of a caption after the final norm, unprojected, each of unit length."""

    inputs = "caption"
    checkpoint = CHECKPOINT
    batch_size = 256
    fast_paths = ("fused", "fp16")

    def tensors(self) -> dict[str, TensorSpec]:
        width = read_sizes(PUBLISHED_SIZES, self.weights)["text_width"]
        return {"text_features": TensorSpec({"text_seq_len": TEXT_TOKENS, "text_dim": width})}

    def load(self, runtime: Runtime) -> Any:
        from vg_assets.recipes.mmaudio.networks.clip import TextTower

        return TextTower.load(self.weights.path, read_sizes(PUBLISHED_SIZES, self.weights), runtime)

    def encode(self, model: Any, batch: list[str]) -> dict[str, "Tensor"]:
        from open_clip import tokenize

        return {"text_features": model(tokenize(batch, TEXT_TOKENS))}
