"""Wan's text encoder, UMT5."""

from __future__ import annotations

import html
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.t5 import PipelineText

if TYPE_CHECKING:
    from torch import Tensor

    from vg_assets.encoders.networks.t5_encoder import T5Encoder


@dataclass(frozen=True, kw_only=True)
class WanText(PipelineText):
    """The padding is masked and then zeroed, so only the captions' own tokens are computed."""

    length: int = 512

    batch_size: ClassVar[int] = 16
    model_type: ClassVar[str] = "umt5"
    zero_padded: ClassVar[bool] = True

    def load(self, runtime: Runtime) -> T5Encoder:
        from transformers import UMT5EncoderModel

        from vg_assets.encoders.networks.t5_encoder import T5Encoder

        return T5Encoder(UMT5EncoderModel, self.weights.path, runtime)

    def encode(self, model: T5Encoder, batch: list[str]) -> dict[str, Tensor]:
        from vg_assets.encoders.networks.tokens import zero_padded

        tokens = model.tokenize([_cleaned(caption) for caption in batch], self.length, padding="longest")
        mask = tokens.attention_mask.to(model.device)
        return {"text_features": zero_padded(model(tokens.input_ids, mask), mask, self.length)}


def _cleaned(caption: str) -> str:
    """As Wan's pipeline cleans a prompt: mend the encoding, undo HTML escapes twice, and fold white space."""
    import ftfy

    return " ".join(html.unescape(html.unescape(ftfy.fix_text(caption))).split())
