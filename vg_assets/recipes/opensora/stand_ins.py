"""A small stand-in for CLIP's text model, with seeded weights. Its features are not for training."""

from pathlib import Path

from vg_assets.encoders.stand_ins import seeded

_CLIP_SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}


def write_clip_text(folder: Path, seed: int = 0) -> Path:
    """Write a `CLIPTextModel`, and a tokenizer with a token for each byte."""
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

    letters = sorted(ByteLevel.alphabet())
    pieces = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = CLIPTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}, merges=[])
    tokenizer.save_pretrained(folder)
    start, end = tokenizer.bos_token_id, tokenizer.eos_token_id
    config = CLIPTextConfig(vocab_size=len(pieces), bos_token_id=start, eos_token_id=end, **_CLIP_SIZES)
    seeded(CLIPTextModel(config), seed).save_pretrained(folder)
    return folder
