"""What the T5 text encoders share. They come from a diffusers pipeline's folders."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from vg_assets.encoders.model_config import read_config, require_vocabulary
from vg_assets.encoders.spec import EncoderSpec, TensorSpec
from vg_assets.encoders.weights import Checkpoint
from vg_assets.errors import VgAssetsError


@dataclass(frozen=True, kw_only=True)
class PipelineText(EncoderSpec):
    """A caption of more than `length` tokens is cut, and keeps its end token."""

    length: int

    checkpoint: ClassVar[Checkpoint] = Checkpoint(
        needs=("text_encoder/config.json", "text_encoder/*.safetensors", "tokenizer/tokenizer_config.json"),
        extras=("text_encoder/*.safetensors.index.json", "tokenizer/*.json", "tokenizer/*.model"),
    )
    inputs: ClassVar = "caption"
    model_type: ClassVar[str]
    zero_padded: ClassVar[bool] = False

    def tensors(self) -> dict[str, TensorSpec]:
        if self.length < 2:
            raise VgAssetsError(f"The text's length must be 2 tokens or more, not {self.length}.")
        config = read_config(self.weights.path / "text_encoder", "model_type", self.model_type)
        require_vocabulary(self.weights.path / "tokenizer", "spiece.model", "tokenizer.json")
        dims = {"text_seq_len": self.length, "text_dim": config["d_model"]}
        return {"text_features": TensorSpec(dims, zero_padded=self.zero_padded)}
