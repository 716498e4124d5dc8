"""Any transformers image model (CLIP, SigLIP, DINOv2, ViT, ResNet...) as the frame encoder."""

from dataclasses import dataclass
from typing import Any

from vg_assets.encoders.frame_encoder import FrameEncoder
from vg_assets.encoders.model_config import read_json
from vg_assets.encoders.preprocessing import read_preprocessing
from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.weights import Checkpoint
from vg_assets.media.requests import Resize


@dataclass(frozen=True, kw_only=True)
class ImageModel(FrameEncoder):
    """Each frame's embedding, of unit length as DFN5B's is.

    That is the projected embedding of a model that has one, the class token of a ViT or DeiT, whose
    pooler is often untrained, and otherwise the pooled output.
    """

    checkpoint = Checkpoint(
        needs=("config.json", "preprocessor_config.json", "model*.safetensors"),
        extras=("model.safetensors.index.json",),
    )
    batch_size = 2

    def resize(self) -> Resize:
        return read_preprocessing(self.weights.path).resize

    def width(self) -> int:
        # A config leaves out what equals its class's default. `load` checks this against the model.
        config = read_json(self.weights.path / "config.json")
        has_projection = any(name.endswith("WithProjection") for name in config.get("architectures") or ())
        if has_projection or config.get("model_type") == "clip":
            return config.get("projection_dim", 512)
        if "vision_config" in config:
            return config.get("projection_dim") or config["vision_config"].get("hidden_size", 768)
        return config.get("hidden_size") or config.get("hidden_sizes", [768])[-1]

    def load(self, runtime: Runtime) -> Any:
        from vg_assets.encoders.networks.image_model import ImageNetwork

        return ImageNetwork(self.weights.path, read_preprocessing(self.weights.path), self.width(), runtime)
