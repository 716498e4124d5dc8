"""The text states that LTX-2's trainer caches: all of Gemma's layers, normalized and projected to one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from vg_assets.encoders.spec import EncoderSpec, Runtime, TensorSpec
from vg_assets.encoders.weights import Checkpoint, Weights
from vg_assets.errors import VgAssetsError
from vg_assets.recipes.ltx import text_files
from vg_assets.recipes.ltx.text_files import PROJECTIONS

if TYPE_CHECKING:
    from torch import Tensor

    from vg_assets.recipes.ltx.networks.text import TextEncoder


@dataclass(frozen=True, kw_only=True)
class LtxText(EncoderSpec):
    """A caption's tokens come last, after zeros, and `text_mask` marks them.

    LTX-2.0 has one projection for both picture and sound. Later versions add `audio_text_features`.
    """

    length: int = 1024

    checkpoint: ClassVar[Checkpoint] = text_files.IN_PIPELINE
    inputs: ClassVar = "caption"
    batch_size: ClassVar[int] = 32

    @classmethod
    def locate(cls, source: str, models: Mapping[str, str], *, download: bool = True) -> Weights:
        return text_files.locate(source, models, download=download)

    def tensors(self) -> dict[str, TensorSpec]:
        gemma, projections = text_files.gemma(self.weights), text_files.projections(self.weights)
        width, states = gemma.config["hidden_size"], gemma.config["num_hidden_layers"] + 1
        found = {}
        for layer, name in PROJECTIONS.items():
            if weight := projections.tensors.get(f"{layer}.weight"):
                if weight.shape[1] != width * states:
                    raise VgAssetsError(
                        f"{projections} takes {weight.shape[1]} values a token, and {gemma} gives {states} x "
                        f"{width}. Give the Gemma of this version of LTX-2 as `models.text`."
                    )
                dims = {"text_seq_len": self.length, name.replace("features", "dim"): weight.shape[0]}
                found[name] = TensorSpec(dims, zero_padded=True)
        return found | {"text_mask": TensorSpec({"text_seq_len": self.length}, "int64")}

    def load(self, runtime: Runtime) -> TextEncoder:
        from vg_assets.recipes.ltx.networks.text import TextEncoder

        return TextEncoder(self.weights, runtime)

    def encode(self, model: TextEncoder, batch: list[str]) -> dict[str, Tensor]:
        return model(batch, self.length)

    def reader_info(self) -> dict[str, Any]:
        """What the trainer's own cache has where ours has zeros. Its connectors replace either."""
        tensors = text_files.projections(self.weights).tensors
        biases = {name: tensors.get(f"{layer}.bias") for layer, name in PROJECTIONS.items()}
        return {"text_padding": {name: bias.values().tolist() for name, bias in biases.items() if bias}}
