"""A small stand-in for Wan 2.2 TI2V-5B's pipeline, with seeded weights. Its features are not for training."""

from pathlib import Path

from diffusers import AutoencoderKLWan
from transformers import UMT5EncoderModel

from vg_assets.encoders.stand_ins import seeded, write_t5
from vg_assets.recipes.wan_5b.vae import Wan5bVae


def write_pipeline(folder: Path, seed: int = 0) -> Path:
    """Latents have the published channels and compression."""
    sizes = {"z_dim": 48, "in_channels": 12, "out_channels": 12, **Wan5bVae.published}
    vae = AutoencoderKLWan(base_dim=8, decoder_base_dim=16, num_res_blocks=1, **sizes)
    seeded(vae, seed).save_pretrained(folder / "vae")
    write_t5(folder, UMT5EncoderModel, seed)
    return folder
