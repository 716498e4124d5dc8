"""A small stand-in for Wan's pipeline, with seeded weights. Its features are not for training."""

from pathlib import Path

from diffusers import AutoencoderKLWan
from transformers import UMT5EncoderModel

from vg_assets.encoders.stand_ins import seeded, write_t5


def write_pipeline(folder: Path, seed: int = 0) -> Path:
    """Latents have the published channels and compression."""
    vae = AutoencoderKLWan(base_dim=8, num_res_blocks=1)
    seeded(vae, seed).save_pretrained(folder / "vae")
    write_t5(folder, UMT5EncoderModel, seed)
    return folder
