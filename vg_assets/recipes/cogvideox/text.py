"""CogVideoX's text encoder, T5."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.t5 import PipelineText

if TYPE_CHECKING:
    from torch import Tensor

    from vg_assets.encoders.networks.t5_encoder import T5Encoder

PIPELINE = "zai-org/CogVideoX-2b"


@dataclass(frozen=True, kw_only=True)
class CogVideoXText(PipelineText):
    """The pipeline gives T5 no mask, so the padding is attended to and has states of its own."""

    length: int = 226

    model_type: ClassVar[str] = "t5"
    published: ClassVar[str] = PIPELINE

    def load(self, runtime: Runtime) -> T5Encoder:
        from transformers import T5EncoderModel

        from vg_assets.encoders.networks.t5_encoder import T5Encoder

        return T5Encoder(T5EncoderModel, self._model, self._tokenizer, runtime)

    def encode(self, model: T5Encoder, batch: list[str]) -> dict[str, Tensor]:
        tokens = model.tokenize(batch, self.length, padding="max_length")
        return {"text_features": model(tokens.input_ids)}
