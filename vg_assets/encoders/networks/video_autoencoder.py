"""A loaded video VAE: the diffusers model, which owns the weights, and the faster encoder made from them."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from diffusers.models.autoencoders.vae import DiagonalGaussianDistribution
from torch import Tensor

from vg_assets.encoders.loading import load_pretrained
from vg_assets.encoders.networks.parts import load_diffusers
from vg_assets.encoders.networks.video_passes import Passes
from vg_assets.encoders.single_files import Part
from vg_assets.encoders.spec import Runtime

Encoder = Callable[[Tensor, int], Tensor]
"""uint8 frames (T, H, W, 3) and a count of blank frames after them, to the posterior's parameters."""


class VideoAutoencoder:
    """The `float32` precision is diffusers' own code, so the audit checks the faster encoder against that.

    Without `make_encoder`, every path is diffusers' own code, and `fp16` runs it under autocast.
    """

    def __init__(
        self,
        stock_class: type,
        make_encoder: Callable[[Any, Passes, torch.dtype], Encoder] | None,
        source: Path | Part,
        runtime: Runtime,
    ) -> None:
        self.runtime = runtime
        if isinstance(source, Part):
            self.stock = load_diffusers(stock_class, source)
        else:
            self.stock = load_pretrained(stock_class, source, use_safetensors=True)
        decoder, self.stock.decoder = (
            self.stock.decoder,
            None,
        )  # it stays on the host until a preview needs it
        self.stock.to(runtime.device).decoder = decoder
        self.encoder = None
        if make_encoder and runtime.precision == "default":
            dtype = torch.float16 if runtime.reduced else torch.float32
            self.encoder = make_encoder(self.stock, _passes(runtime), dtype)

    def encode(self, frames: Tensor, *, tiling: bool, blank_frames: int = 0) -> DiagonalGaussianDistribution:
        """The posterior of uint8 clips (B, T, H, W, 3), each followed by `blank_frames` of zeros."""
        # Triton launches on the thread's current device, wherever its arguments are.
        with torch.cuda.device(frames.device) if frames.is_cuda else nullcontext():
            if self.encoder and not tiling:
                parameters = [self.encoder(clip, blank_frames) for clip in frames]
            else:
                parameters = [self._encode_stock(clip, blank_frames, tiling) for clip in frames]
        return DiagonalGaussianDistribution(torch.stack(parameters).contiguous())

    def decode(self, latents: Tensor) -> Tensor:
        """Pixels in -1..1. Large frames are decoded in tiles, which bounds the memory."""
        self.stock.use_tiling = True
        self.stock.decoder.to(self.runtime.device)
        with self._autocast():
            clips = [self.stock.decode(clip).sample for clip in latents.to(self.runtime.device).split(1)]
        return torch.cat(clips).float().clamp_(-1, 1)

    def _encode_stock(self, clip: Tensor, blank_frames: int, tiling: bool) -> Tensor:
        pixels = F.pad(clip.movedim(-1, 0).contiguous() / 127.5 - 1, (0, 0, 0, 0, 0, blank_frames))
        self.stock.use_tiling = tiling
        with self._autocast():
            return self.stock.encode(pixels[None]).latent_dist.parameters[0].float()

    def _autocast(self) -> Any:
        return torch.autocast(
            torch.device(self.runtime.device).type, torch.float16, enabled=self.runtime.reduced
        )


def _passes(runtime: Runtime) -> Passes:
    if not runtime.fused:
        return Passes()
    from vg_assets.encoders.networks.video_kernels import FusedPasses

    return FusedPasses()
