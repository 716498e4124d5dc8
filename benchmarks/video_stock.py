"""The usual way to encode clips: stock diffusers, CogVideoX and LTX-2 in bfloat16, and Wan in float32 with TF32."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import torch
from diffusers import AutoencoderKLCogVideoX, AutoencoderKLLTX2Video, AutoencoderKLWan
from diffusers.models.autoencoders.autoencoder_kl_cogvideox import CogVideoXResnetBlock3D
from diffusers.models.autoencoders.autoencoder_kl_wan import WanResidualBlock
from torch import Tensor

from vg_assets.recipes.wan_5b.vae import Wan5bVae

Family = Literal["cogvideox", "wan", "wan_5b", "ltx"]

CLASSES = {
    "cogvideox": AutoencoderKLCogVideoX,
    "wan": AutoencoderKLWan,
    "wan_5b": AutoencoderKLWan,
    "ltx": AutoencoderKLLTX2Video,
}
DTYPES = {"cogvideox": torch.bfloat16, "wan": torch.float32, "wan_5b": torch.float32, "ltx": torch.bfloat16}
SIZES: dict[Family, dict[str, Any]] = {
    "wan_5b": {"base_dim": 160, "decoder_base_dim": 256, "z_dim": 48, "in_channels": 12, "out_channels": 12}
    | Wan5bVae.published
}
"""Where the published sizes are not the class's defaults."""


def write_full_size_vae(folder: Path, family: Family) -> Path:
    """Write `vae/` with random weights."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        CLASSES[family](**SIZES.get(family, {})).save_pretrained(folder / "vae")
    return folder


def load_stock(
    family: Family, folder: Path, device: str, *, tuned: bool = False, tiling: bool = False
) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
    """A function from uint8 frames (T, H, W, 3), on any device, to float32 mean and std on `device`.

    `tuned` is the best that PyTorch gives with no network code: fp16 autocast, channels last, and
    `torch.compile` on the residual blocks. Our own encoders must beat that by a tenth to be worth keeping.
    """
    vae = CLASSES[family].from_pretrained(
        folder / "vae", torch_dtype=torch.float32 if tuned else DTYPES[family]
    )
    vae.to(device).use_tiling = tiling
    for module in vae.encoder.modules() if tuned else ():
        if isinstance(module, torch.nn.Conv3d):
            module.to(memory_format=torch.channels_last_3d)
        elif isinstance(module, CogVideoXResnetBlock3D | WanResidualBlock):
            module.compile()

    @torch.inference_mode()
    def encode(frames: Tensor) -> tuple[Tensor, Tensor]:
        pixels = torch.as_tensor(frames).to(device).movedim(-1, 0).contiguous()[None] / 127.5 - 1
        with (
            torch.backends.cudnn.flags(enabled=True, allow_tf32=True),  # torch's default
            torch.autocast(pixels.device.type, torch.float16, enabled=tuned),
            torch._dynamo.config.patch(recompile_limit=256),  # all blocks share one function, in many shapes
        ):
            posterior = vae.encode(pixels.to(vae.dtype)).latent_dist
        return posterior.mean[0].float(), posterior.std[0].float()

    return encode
