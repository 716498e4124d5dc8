"""A small stand-in for Wan's pipeline, with seeded weights. Its features are not for training."""

from pathlib import Path

from diffusers import AutoencoderKLWan
from transformers import CLIPImageProcessor, CLIPVisionConfig, CLIPVisionModel, UMT5EncoderModel

from vg_assets.encoders.stand_ins import seeded, write_t5


def write_pipeline(folder: Path, seed: int = 0) -> Path:
    """Latents have the published channels and compression."""
    vae = AutoencoderKLWan(base_dim=8, num_res_blocks=1)
    seeded(vae, seed).save_pretrained(folder / "vae")
    write_t5(folder, UMT5EncoderModel, seed)
    return folder


def write_image_encoder(folder: Path, seed: int = 0) -> Path:
    """What an image-to-video pipeline of Wan 2.1 has besides. Its states have the published 257 tokens."""
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3, "num_attention_heads": 16}
    config = CLIPVisionConfig(**sizes, image_size=32, patch_size=2, hidden_act="gelu")
    seeded(CLIPVisionModel(config), seed).save_pretrained(folder / "image_encoder")
    processor = CLIPImageProcessor(size={"height": 32, "width": 32}, do_center_crop=False)
    processor.save_pretrained(folder / "image_processor")
    return folder
