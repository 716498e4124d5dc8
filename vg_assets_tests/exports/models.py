"""The seeded weights that the trainers' own code was given, for the numbers in `reference/`."""

import torch
from diffusers import AutoencoderKLLTX2Video

from vg_assets.encoders.stand_ins import seeded
from vg_assets.recipes.ltx import stand_ins
from vg_assets.recipes.ltx.vae import RATIOS


def write_ltx(folder, *, first_version=False):
    """The stand-in, with a video VAE that Lightricks' class can take: there, no stage is narrower than the last."""
    stand_ins.write_pipeline(folder, first_version=first_version)
    vae = AutoencoderKLLTX2Video(
        latent_channels=16,
        block_out_channels=(16, 16, 32, 32),
        decoder_block_out_channels=(16, 32, 64),
        layers_per_block=(1,) * 5,
        decoder_layers_per_block=(1,) * 4,
        **RATIOS,
    )
    vae.latents_mean, vae.latents_std = torch.linspace(-0.3, 0.3, 16), torch.linspace(0.5, 1.5, 16)
    seeded(vae, 0).save_pretrained(folder / "vae")
    return folder
