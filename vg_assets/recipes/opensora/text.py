"""The last hidden states of transformers' `CLIPTextModel`, as Open-Sora's first trainer reads them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from vg_assets.encoders.model_config import read_config, require_vocabulary
from vg_assets.encoders.spec import EncoderSpec, Runtime, TensorSpec
from vg_assets.encoders.weights import Checkpoint

if TYPE_CHECKING:
    from torch import Tensor

_DEFAULTS = {"max_position_embeddings": 77, "hidden_size": 512}
"""A CLIP config may leave out what equals these."""


@dataclass(frozen=True, kw_only=True)
class ClipTextStates(EncoderSpec):
    """`length` counts a caption's own tokens, with the start and the end. Too long a caption is cut."""

    inputs: ClassVar = "caption"
    checkpoint: ClassVar[Checkpoint] = Checkpoint(
        needs=("config.json", "tokenizer_config.json"),
        one_of=("model.safetensors", "pytorch_model.bin"),  # openai/clip-vit-base-patch32 has only the second
        extras=("tokenizer.json", "vocab.json", "merges.txt", "special_tokens_map.json"),
    )
    batch_size: ClassVar[int] = 256
    fast_paths: ClassVar = ()

    def tensors(self) -> dict[str, TensorSpec]:
        config = read_config(self.weights.path, "model_type", "clip", "clip_text_model")
        require_vocabulary(self.weights.path, "tokenizer.json", "vocab.json")
        text = _DEFAULTS | config.get("text_config", config)
        dims = {"text_seq_len": text["max_position_embeddings"], "text_dim": text["hidden_size"]}
        return {"text_latent_states": TensorSpec(dims, zero_padded=True), "length": TensorSpec({}, "int64")}

    def load(self, runtime: Runtime) -> tuple[Any, Any]:
        import torch
        from transformers import CLIPTextModel

        from vg_assets.encoders.loading import load_pretrained
        from vg_assets.encoders.networks.tokens import Tokenizer

        network = load_pretrained(CLIPTextModel, self.weights.path, dtype=torch.float32, weights_only=True)
        return Tokenizer(self.weights.path), network.to(runtime.device)

    def encode(self, model: tuple[Any, Any], batch: list[str]) -> dict[str, Tensor]:
        from vg_assets.encoders.networks.tokens import zero_padded

        tokenize, network = model
        length = network.config.max_position_embeddings
        tokens = tokenize(batch, length, padding="longest")
        mask = tokens.attention_mask.to(network.device)
        # Attention is causal, so no token sees the padding after it, and the model needs no mask.
        states = network(tokens.input_ids.to(network.device)).last_hidden_state
        return {"text_latent_states": zero_padded(states, mask, length), "length": mask.sum(dim=1)}
