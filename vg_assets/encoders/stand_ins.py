"""What the families' stand-in checkpoints share: the real classes, small, with seeded weights."""

import math
import string
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

_LETTERS = string.digits + string.ascii_letters + string.punctuation
_T5_SIZES = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}


def write_t5(folder: Path, model_class: Any, seed: int) -> None:
    """Write a pipeline's `text_encoder/` and `tokenizer/`."""
    import transformers

    pieces = ["<pad>", "</s>", "<unk>", "▁", *_LETTERS, *(f"▁{letter}" for letter in _LETTERS)]
    tokenizer = transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    tokenizer.save_pretrained(folder / "tokenizer")
    config = model_class.config_class(**_T5_SIZES, vocab_size=len(pieces), feed_forward_proj="gated-gelu")
    seeded(model_class(config), seed).save_pretrained(folder / "text_encoder")


def seeded(model: Any, seed: int) -> Any:
    """Strong matrices beside weak biases, so that the input decides the features."""
    for name, parameter in model.named_parameters():
        random = np.random.RandomState([seed, zlib.crc32(name.encode())])
        noise = torch.from_numpy(random.uniform(-1, 1, parameter.shape)).float()
        if name.endswith(("shared.weight", "token_embedding.weight")):
            parameter.data = noise
        elif parameter.ndim == 1 or name.endswith("gamma"):
            parameter.data = 0.1 * noise + (not name.endswith("bias"))
        else:
            parameter.data = noise * math.sqrt(2 / parameter[0].numel())
    return model
