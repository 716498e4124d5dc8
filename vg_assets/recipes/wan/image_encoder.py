"""The CLIP states of a clip's first frame, which Wan 2.1's image-to-video models take beside its latent."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from vg_assets.encoders.model_config import pipeline_part
from vg_assets.encoders.single_files import Part, opened_as
from vg_assets.encoders.spec import EncoderSpec, Runtime, TensorSpec
from vg_assets.encoders.tensor_files import Rules, count_layers
from vg_assets.encoders.weights import Checkpoint
from vg_assets.media.requests import FramesByTime

if TYPE_CHECKING:
    from torch import Tensor

    from vg_assets.recipes.wan.image_network import ImageEncoder

HEADS = 16
_RENAMES: Rules = (
    (r"^vision_model\.", ""),
    # Wan's own file. Its attention has one layer for the queries, keys and values, which the network cuts up.
    (r"^visual\.cls_embedding", "embeddings.class_embedding"),
    (r"^visual\.pos_embedding", "embeddings.position_embedding.weight"),
    (r"^visual\.patch_embedding", "embeddings.patch_embedding"),
    (r"^visual\.pre_norm", "pre_layrnorm"),  # transformers' spelling
    (r"^visual\.post_norm", "post_layernorm"),
    (r"^visual\.transformer", "encoder.layers"),
    (r"\.norm([12])\.", r".layer_norm\1."),
    (r"\.attn\.proj\.", ".self_attn.out_proj."),
    (r"\.mlp\.([02])\.", lambda match: f".mlp.fc{int(match[1]) // 2 + 1}."),
)
_OWN = ("embeddings.", "encoder.", "pre_layrnorm.", "post_layernorm.")


@dataclass(frozen=True, kw_only=True)
class WanImageStates(EncoderSpec):
    """The next-to-last layer's states, twice, since the frame is shrunk in two ways that give other states.

    diffusers' pipeline smooths it first. Wan's own code does not, nor do the trainers that are built on that.
    """

    frames: FramesByTime

    checkpoint: ClassVar[Checkpoint] = Checkpoint(
        needs=(
            "image_encoder/config.json",
            "image_encoder/*.safetensors",
            "image_processor/preprocessor_config.json",
        ),
        single_file=True,
    )

    def request(self) -> FramesByTime:
        return self.frames

    def tensors(self) -> dict[str, TensorSpec]:
        tokens, width = self._part().tensor("embeddings.position_embedding.weight").shape[-2:]
        states = TensorSpec({"image_seq_len": tokens, "image_dim": width})
        return {"image_features": states, "image_features_original": states}

    def load(self, runtime: Runtime) -> ImageEncoder:
        from vg_assets.recipes.wan.image_network import ImageEncoder

        path = self.weights.path
        return ImageEncoder(self._part(), None if path.is_file() else path / "image_processor", runtime)

    def encode(self, model: ImageEncoder, batch: Tensor) -> dict[str, Tensor]:
        return dict(zip(self.tensors(), model(batch[:, 0].movedim(-1, 1)), strict=True))

    def _part(self) -> Part:
        if self.weights.path.is_file():
            return _single_file(self.weights.path)
        folder = self.weights.path / "image_encoder"
        return pipeline_part(folder, "model_type", "clip_vision_model", rules=_RENAMES[:1])


def _single_file(path: Path) -> Part:
    with opened_as(path, "a CLIP image encoder", "image_encoder", _RENAMES) as tensors:
        width, _, patch, _ = tensors["embeddings.patch_embedding.weight"].shape
        tokens = tensors["embeddings.position_embedding.weight"].shape[-2]
        config = {
            "hidden_size": width,
            "intermediate_size": tensors["encoder.layers.0.mlp.fc1.weight"].shape[0],
            "num_hidden_layers": count_layers(tensors, "encoder.layers"),
            "num_attention_heads": HEADS,
            "patch_size": patch,
            "image_size": patch * round((tokens - 1) ** 0.5),
            "hidden_act": "gelu",
        }
    return Part(path, config, {name: tensor for name, tensor in tensors.items() if name.startswith(_OWN)})
