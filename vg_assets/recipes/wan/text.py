"""Wan's text encoder, UMT5."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.t5 import PipelineText
from vg_assets.encoders.vocabulary import T5_UNKNOWN_ID, read_vocabulary
from vg_assets.recipes.wan.single_files import UMT5_RENAMES

if TYPE_CHECKING:
    from torch import Tensor

    from vg_assets.encoders.networks.t5_encoder import T5Encoder

PIPELINE = "Wan-AI/Wan2.1-T2V-1.3B-Diffusers"


@dataclass(frozen=True, kw_only=True)
class WanText(PipelineText):
    """The padding is masked and then zeroed, so only the captions' own tokens are computed."""

    length: int = 512

    batch_size: ClassVar[int] = 16
    model_type: ClassVar[str] = "umt5"
    zero_padded: ClassVar[bool] = True
    published: ClassVar[str] = PIPELINE
    tokenizer_beside: ClassVar[str] = "google/umt5-xxl"
    renames: ClassVar = UMT5_RENAMES

    def load(self, runtime: Runtime) -> T5Encoder:
        from transformers import UMT5EncoderModel

        from vg_assets.encoders.networks.t5_encoder import T5Encoder

        return T5Encoder(UMT5EncoderModel, self._model, self._tokenizer, runtime)

    def encode(self, model: T5Encoder, batch: list[str]) -> dict[str, Tensor]:
        from vg_assets.encoders.networks.tokens import zero_padded
        from vg_assets.recipes.wan.prompts import cleaned

        tokens = model.tokenize([cleaned(caption) for caption in batch], self.length, padding="longest")
        mask = tokens.attention_mask.to(model.device)
        return {"text_features": zero_padded(model(tokens.input_ids, mask), mask, self.length)}

    def revisions(self, captions: list[str]) -> list[str] | None:
        """Earlier releases gave unknown characters T5's id for them, which is another token in UMT5."""
        from vg_assets.recipes.wan.prompts import have_unknown_characters

        vocabulary = read_vocabulary(self._tokenizer)
        if vocabulary.unknown_id in (T5_UNKNOWN_ID, None):
            return None
        return ["unknown id" if found else "" for found in have_unknown_characters(captions, vocabulary)]
