"""A small stand-in for CogVideoX's pipeline, with seeded weights. Its features are not for training."""

from pathlib import Path

from diffusers import AutoencoderKLCogVideoX
from transformers import T5EncoderModel

from vg_assets.encoders.stand_ins import seeded, write_t5


def write_pipeline(folder: Path, seed: int = 0) -> Path:
    """Latents have the published channels and compression."""
    seeded(
        AutoencoderKLCogVideoX(block_out_channels=(8, 16, 16, 32), layers_per_block=1, norm_num_groups=2),
        seed,
    ).save_pretrained(folder / "vae")
    write_t5(folder, T5EncoderModel, seed)
    return folder
