"""The encoder of diffusers' `AutoencoderKLCogVideoX`, arranged for speed."""

from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKLCogVideoX
from diffusers.models.autoencoders.autoencoder_kl_cogvideox import CogVideoXCausalConv3d
from diffusers.models.autoencoders.vae import DiagonalGaussianDistribution
from torch import Tensor

from vg_assets.encoders.networks.cards import free_bytes
from vg_assets.encoders.networks.causal_layers import (
    Conv,
    History,
    NormConv,
    PixelConv,
    ResidualBlock,
    Scheme,
    chunk_sizes,
    upright,
)
from vg_assets.encoders.networks.video_autoencoder import VideoAutoencoder
from vg_assets.encoders.networks.video_passes import Passes, Sum
from vg_assets.encoders.spec import Runtime

STOCK_BYTES_A_PIXEL = 48_000
"""What diffusers' encoder needs in float32 for each pixel of a frame, with a margin: 17 GB at 480 x 720."""


class Downsample:
    def __init__(self, stock: Any, scheme: Scheme) -> None:
        self.scheme, self.halves_time = scheme, stock.compress_time
        self.conv = Conv(stock.conv.weight, stock.conv.bias, scheme.stream_dtype, stride=(2, 2))

    def __call__(self, x: Sum, history: History) -> Sum:
        frames = self.scheme.added(x)
        if not self.halves_time:
            return self.conv(frames)
        alone = len(frames) % 2  # the clip's first frame has no partner
        pooled = frames.new_empty(len(frames) // 2 + alone, *frames.shape[1:])
        pooled[:alone] = frames[:alone]
        for out, pair in zip(pooled[alone:], frames[alone:].unflatten(0, (-1, 2)), strict=True):
            torch.lerp(pair[0], pair[1], 0.5, out=out)  # pair by pair, since whole frames are contiguous
        return self.conv(pooled)


class CogVideoXEncoder:
    """In float16, which CogVideoX-2b is published to run in, and which has three more bits than bfloat16."""

    def __init__(self, vae: Any, passes: Passes, dtype: torch.dtype) -> None:
        stock = vae.encoder
        scheme = Scheme(passes, passes.group_norm_silu, "first_frame", dtype, stream_dtype=dtype)
        self.chunk_frames = vae.num_sample_frames_batch_size
        self.first = PixelConv(stock.conv_in.conv, scheme)
        self.layers: list[Callable[[Sum, History], Sum]] = []
        for level in (*stock.down_blocks, stock.mid_block):
            self.layers += [ResidualBlock(b, b.conv1.conv, b.conv2.conv, scheme) for b in level.resnets]
            self.layers += [Downsample(down, scheme) for down in getattr(level, "downsamplers", None) or ()]
        last = stock.conv_out.conv
        self.layers.append(NormConv(stock.norm_out, Conv(last.weight, last.bias, torch.float32), scheme))

    def __call__(self, pixels: Tensor, blank_frames: int = 0) -> Tensor:
        """uint8 (T, H, W, 3) to the posterior's parameters, 2C x F x H x W."""
        assert not blank_frames
        history: History = {}
        chunks = []
        # Each group norm sees one chunk, so the stock chunks are part of the result.
        for chunk in pixels.split(chunk_sizes(len(pixels), self.chunk_frames)):
            x = self.first(chunk, history)
            for layer in self.layers:
                x = layer(x, history)
            chunks.append(x)
        return upright(chunks)


class CogVideoXAutoencoder(VideoAutoencoder):
    """On a small card, diffusers' encoder keeps the frames that one chunk leaves for the next in host memory."""

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        super().__init__(AutoencoderKLCogVideoX, CogVideoXEncoder, folder, runtime)

    def encode_tiles(self, frames: Tensor, tile: tuple[int, int]) -> DiagonalGaussianDistribution:
        """As `encode`, with diffusers' own cutting and blending of tiles, each of which is a clip to `encode`."""

        def encode_tile(pixels: Tensor, conv_cache: None) -> tuple[Tensor, None]:
            return self.encode(pixels.movedim(1, -1).contiguous(), tiling=False).parameters, None

        tiler = copy(self.stock)
        vars(tiler).update(encoder=encode_tile, num_sample_frames_batch_size=frames.shape[1])
        tiler.enable_tiling(*tile)
        return DiagonalGaussianDistribution(tiler.tiled_encode(frames.movedim(-1, 1)))

    def _encode_stock(self, clip: Tensor, blank_frames: int, tiling: bool) -> Tensor:
        with ExitStack() as hooks:
            if not tiling and STOCK_BYTES_A_PIXEL * clip[0, ..., 0].numel() > free_bytes(self.runtime.device):
                for conv in self.stock.encoder.modules():
                    if isinstance(conv, CogVideoXCausalConv3d):
                        hooks.enter_context(conv.register_forward_pre_hook(_cache_to_card, with_kwargs=True))
                        hooks.enter_context(conv.register_forward_hook(_cache_to_host))
            return super()._encode_stock(clip, blank_frames, tiling)


def _cache_to_card(conv: Any, inputs: tuple[Tensor], options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    cache = options["conv_cache"]
    return inputs, {"conv_cache": cache if cache is None else cache.to(inputs[0].device)}


def _cache_to_host(conv: Any, inputs: tuple[Tensor], outputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    return outputs[0], outputs[1].cpu()
