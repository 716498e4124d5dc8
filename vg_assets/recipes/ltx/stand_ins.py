"""A small stand-in for LTX-2's pipeline, with seeded weights. Its features are not for training."""

import string
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKLLTX2Audio, AutoencoderKLLTX2Video, LTX2TextConnectors
from transformers import Gemma3Config, Gemma3ForConditionalGeneration, GemmaTokenizer

from vg_assets.encoders.stand_ins import seeded
from vg_assets.recipes.ltx.text_files import GEMMA_3_ROPE
from vg_assets.recipes.ltx.vae import RATIOS

WIDTH, LAYERS = 32, 6


def write_pipeline(folder: Path, seed: int = 0, *, first_version: bool = False) -> Path:
    """Latents have the published channels and compression. The text projections are LTX-2.3's, or 2.0's."""
    video = AutoencoderKLLTX2Video(
        block_out_channels=(16, 16, 32, 32),
        decoder_block_out_channels=(16, 32, 64),
        layers_per_block=(1,) * 5,
        decoder_layers_per_block=(1,) * 4,
        **RATIOS,
    )
    _with_statistics(video, seed).save_pretrained(folder / "vae")
    audio = AutoencoderKLLTX2Audio(ch_mult=(1, 1, 1), num_res_blocks=1)
    _with_statistics(audio, seed).save_pretrained(folder / "audio_vae")
    _write_gemma(folder, seed)
    audio_width = WIDTH if first_version else WIDTH // 2
    connectors = LTX2TextConnectors(
        caption_channels=WIDTH,
        text_proj_in_factor=LAYERS + 1,
        video_connector_num_attention_heads=2,
        video_connector_attention_head_dim=WIDTH // 2,
        audio_connector_num_attention_heads=2,
        audio_connector_attention_head_dim=audio_width // 2,
        per_modality_projections=not first_version,
        video_hidden_dim=WIDTH,
        audio_hidden_dim=audio_width,
        proj_bias=not first_version,
    )
    seeded(connectors, seed).save_pretrained(folder / "connectors")
    return folder


def _with_statistics(vae: Any, seed: int) -> Any:
    generator = torch.Generator().manual_seed(seed)
    vae.latents_mean.uniform_(-0.3, 0.3, generator=generator)
    vae.latents_std.uniform_(0.5, 1.5, generator=generator)
    return seeded(vae, seed)


def _write_gemma(folder: Path, seed: int) -> None:
    pieces = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "▁", *string.printable[:94]]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    GemmaTokenizer(vocab=vocabulary, merges=[], add_bos_token=True).save_pretrained(folder / "tokenizer")
    sizes = {"hidden_size": WIDTH, "intermediate_size": 48, "num_attention_heads": 4}
    text = sizes | {
        "vocab_size": len(pieces),
        "num_hidden_layers": LAYERS,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "query_pre_attn_scalar": 8,
        "sliding_window": 1024,
        "rope_parameters": GEMMA_3_ROPE,
    }
    vision = sizes | {"num_hidden_layers": 1, "image_size": 28, "patch_size": 14}
    config = Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    seeded(Gemma3ForConditionalGeneration(config), seed).save_pretrained(folder / "text_encoder")
