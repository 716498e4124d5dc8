"""What the transformers text encoders share: their tokenizers, and the padding of their states."""

import json
from pathlib import Path
from typing import Any

import torch.nn.functional as F
from tokenizers.models import Unigram
from torch import Tensor
from transformers import AutoTokenizer, T5Tokenizer

from vg_assets.encoders.vocabulary import T5_UNKNOWN_ID
from vg_assets.errors import VgAssetsError

SPARE_ROWS = 512


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        try:
            self.stock = AutoTokenizer.from_pretrained(
                folder, local_files_only=True, trust_remote_code=False, padding_side="right"
            )
        except Exception as error:  # transformers lets through the errors of every reader it uses
            raise VgAssetsError(f"Cannot load the tokenizer in {folder}: {error}") from error
        if isinstance(self.stock, T5Tokenizer) and self.stock.unk_token_id != T5_UNKNOWN_ID:
            # That class gives unknown characters T5's id whatever the vocabulary says. UMT5's is 3.
            backend = self.stock.backend_tokenizer
            pieces = [tuple(entry) for entry in json.loads(backend.to_str())["model"]["vocab"]]
            backend.model = Unigram(pieces, self.stock.unk_token_id, byte_fallback=False)

    def require_fit(self, table_rows: int, model: Path) -> None:
        """A model's table has a row for each token, and at most a few hundred spare ones."""
        if abs(len(self.stock) - table_rows) > SPARE_ROWS:
            raise VgAssetsError(
                f"The tokenizer in {self.stock.name_or_path} has {len(self.stock):,} tokens, and {model} knows "
                f"{table_rows:,}. Give that model's own tokenizer as `models.tokenizer`."
            )

    def __call__(self, captions: list[str], length: int, padding: str) -> Any:
        """`input_ids` and `attention_mask`. A caption is cut to `length` tokens, and keeps its end token."""
        return self.stock(captions, padding=padding, max_length=length, truncation=True, return_tensors="pt")


def zero_padded(states: Tensor, mask: Tensor, length: int) -> Tensor:
    """(B, longest, C) to (B, length, C), with zeros after each caption's own tokens.

    They are filled in and not multiplied in: -0.0 is not a run of zero bytes, and would be stored.
    """
    return F.pad(states.masked_fill(mask[..., None] == 0, 0), (0, 0, 0, length - states.shape[1]))
