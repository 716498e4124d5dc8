"""What the T5 text encoders share. They come from a diffusers pipeline's folders, or from one file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from vg_assets.encoders.model_config import read_config, require_vocabulary
from vg_assets.encoders.single_files import Part, opened_as
from vg_assets.encoders.spec import EncoderSpec, TensorSpec
from vg_assets.encoders.tensor_files import Rules, count_layers
from vg_assets.encoders.tokenizer_files import tokenizer_folder, with_tokenizer
from vg_assets.encoders.weights import Checkpoint, Weights
from vg_assets.errors import VgAssetsError

_TOKENIZER = {"tokenizer_class": "T5Tokenizer", "extra_ids": 0}


@dataclass(frozen=True, kw_only=True)
class PipelineText(EncoderSpec):
    """A caption of more than `length` tokens is cut, and keeps its end token."""

    length: int

    checkpoint: ClassVar[Checkpoint] = Checkpoint(
        needs=("text_encoder/config.json", "text_encoder/*.safetensors", "tokenizer/tokenizer_config.json"),
        extras=("text_encoder/*.safetensors.index.json", "tokenizer/*.json", "tokenizer/*.model"),
        single_file=True,
    )
    inputs: ClassVar = "caption"
    model_type: ClassVar[str]
    zero_padded: ClassVar[bool] = False
    published: ClassVar[str]
    """The pipeline whose tokenizer a single file gets, if nothing else gives one."""
    tokenizer_beside: ClassVar[str] = ""
    """Where the original release has its tokenizer, from the encoder's file."""
    renames: ClassVar[Rules] = ()
    """From the original release's names to transformers'."""

    @classmethod
    def locate(cls, source: str, models: Mapping[str, str], *, download: bool = True) -> Weights:
        weights = super().locate(source, models, download=download)
        if weights.path.is_file():
            cls._single_file(weights.path)  # a wrong file is named before a tokenizer is downloaded
        return with_tokenizer(weights, models, cls.published, download=download, beside=cls.tokenizer_beside)

    def tensors(self) -> dict[str, TensorSpec]:
        if self.length < 2:
            raise VgAssetsError(f"The text's length must be 2 tokens or more, not {self.length}.")
        config = read_config(self._model, "model_type", self.model_type)
        require_vocabulary(self._tokenizer, "spiece.model", "tokenizer.json")
        dims = {"text_seq_len": self.length, "text_dim": config["d_model"]}
        return {"text_features": TensorSpec(dims, zero_padded=self.zero_padded)}

    @property
    def _model(self) -> Path | Part:
        path = self.weights.path
        return self._single_file(path) if path.is_file() else path / "text_encoder"

    @property
    def _tokenizer(self) -> Path:
        return tokenizer_folder(self.weights, "spiece.model", _TOKENIZER)

    @classmethod
    def _single_file(cls, path: Path) -> Part:
        with opened_as(path, f"a {cls.model_type.upper()} text encoder", "text", cls.renames) as tensors:
            table = tensors.get("encoder.embed_tokens.weight") or tensors["shared.weight"]
            first = "encoder.block.0.layer"
            buckets, heads = tensors[f"{first}.0.SelfAttention.relative_attention_bias.weight"].shape
            config = {
                "model_type": cls.model_type,
                "vocab_size": table.shape[0],
                "d_model": table.shape[1],
                "d_kv": tensors[f"{first}.0.SelfAttention.q.weight"].shape[0] // heads,
                "d_ff": tensors[f"{first}.1.DenseReluDense.wi_0.weight"].shape[0],
                "num_heads": heads,
                "num_layers": count_layers(tensors, "encoder.block"),
                "relative_attention_num_buckets": buckets,
                "feed_forward_proj": "gated-gelu",
            }
        return Part(path, config, {**tensors, "shared.weight": table, "encoder.embed_tokens.weight": table})
