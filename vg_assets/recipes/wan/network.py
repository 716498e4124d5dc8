"""The encoder of diffusers' `AutoencoderKLWan`, arranged for speed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vg_assets.encoders.networks.causal_layers import (
    Conv,
    History,
    NormConv,
    PixelConv,
    ResidualBlock,
    Scheme,
    upright,
)
from vg_assets.encoders.networks.video_passes import Passes, Sum, rms_norm

CHUNK_PIXELS = 8 * 480 * 832
"""The encoder is exactly causal, so the length of a chunk sets only the speed and the memory."""


class Downsample:
    def __init__(self, stock: Any, scheme: Scheme) -> None:
        self.scheme = scheme
        self.conv = Conv(stock.resample[1].weight, stock.resample[1].bias, scheme.stream_dtype, (2, 2))

    def __call__(self, x: Sum, history: History) -> Sum:
        return self.conv(self.scheme.added(x))


class HalveTime:
    """The clip's first frame passes as it is. Output k after it comes from frames 2k - 2 to 2k."""

    def __init__(self, conv: Any, scheme: Scheme) -> None:
        self.scheme = scheme
        self.conv = Conv(conv.weight, conv.bias, scheme.stream_dtype, stride=(2, 1, 1))

    def __call__(self, x: Sum, history: History) -> Sum:
        before = history.get(self)
        if before is None:
            frames = self.scheme.added(x)
        else:
            frames = before.new_empty(1 + len(x.value), *before.shape[1:])
            frames[:1] = before
            self.scheme.passes.add(x, frames[1:])
        history[self] = frames[-1:].clone()
        if before is not None:
            return self.conv(frames)
        later = [self.conv(frames).value] if len(frames) > 1 else []
        return Sum(torch.cat([frames[:1] - self.conv.bias, *later]), self.conv.bias)


class Attention:
    """One head over the pixels of each frame."""

    def __init__(self, stock: Any, scheme: Scheme) -> None:
        self.scheme, self.norm, self.bias = scheme, stock.norm, stock.proj.bias
        dtype = scheme.branch_dtype
        self.qkv = stock.to_qkv.weight.flatten(1).to(dtype), stock.to_qkv.bias.to(dtype)
        self.projection = stock.proj.weight.flatten(1).to(dtype)

    def __call__(self, x: Sum, history: History) -> Sum:
        stream = self.scheme.added(x)
        tokens = rms_norm(stream, self.norm).to(self.scheme.branch_dtype).flatten(1, 2)[:, None]
        query, key, value = F.linear(tokens, *self.qkv).chunk(3, dim=-1)
        mixed = F.scaled_dot_product_attention(query, key, value)
        return Sum(F.linear(mixed, self.projection).reshape(stream.shape), self.bias, stream)


@dataclass(eq=False)
class Level:
    """The layers at one size. An output frame stands for `step` frames of the clip, and sees `reach` back."""

    step: int
    reach: int
    layers: list[Callable[[Any, History], Sum]] = field(default_factory=list)

    def append(self, layer: Callable[[Any, History], Sum], frames_back: int = 0) -> None:
        self.layers.append(layer)
        self.reach += frames_back * self.step


class WanEncoder:
    """The stream stays float32. Branches multiply in float16, which has the mantissa of the usual TF32.

    Unlike TF32, float16 also rounds each result. Two things make up for that: `rounded` kernels, and TF32
    at the smallest size, which has a twentieth of the arithmetic.
    """

    def __init__(self, vae: Any, passes: Passes, dtype: torch.dtype) -> None:
        stock = vae.encoder
        scheme = Scheme(passes, passes.rms_norm_silu, "zeros", dtype, stream_dtype=torch.float32)
        smallest = replace(scheme, branch_dtype=torch.float32)
        level = Level(step=1, reach=0)
        self.levels = [level]
        level.append(PixelConv(stock.conv_in, scheme), frames_back=2)
        middle = stock.mid_block
        for block in (*stock.down_blocks, middle.resnets[0], middle.attentions[0], middle.resnets[1]):
            if hasattr(block, "conv1"):
                own = smallest if len(self.levels) == len(stock.dim_mult) else scheme
                level.append(ResidualBlock(block, block.conv1, block.conv2, own), frames_back=4)
            elif hasattr(block, "to_qkv"):
                level.append(Attention(block, scheme))
            else:
                level.append(Downsample(block, scheme))
                if block.mode == "downsample3d":
                    level.append(HalveTime(block.time_conv, scheme), frames_back=2)
                    level.step *= 2
                level = Level(level.step, level.reach)
                self.levels.append(level)
        # quant_conv is pointwise, so it and conv_out are one convolution.
        mix = vae.quant_conv.weight.flatten(1)
        weight = torch.tensordot(mix, stock.conv_out.weight, dims=1)
        last = Conv(weight, mix @ stock.conv_out.bias + vae.quant_conv.bias, torch.float32)
        level.append(NormConv(stock.norm_out, last, scheme), frames_back=2)

    def __call__(self, pixels: Tensor, blank_frames: int = 0) -> Tensor:
        """uint8 (T, H, W, 3), then `blank_frames` of zeros, to the posterior's parameters, 2C x F x H x W."""
        shown, height, width, _ = pixels.shape
        frames, size = shown + blank_frames, 4 * max(1, CHUNK_PIXELS // (4 * height * width))
        starts = [0, *range(1 + size, frames, size)]
        history: History = {}
        latest: dict[Level, Sum] = {}
        chunks = []
        for start, end in zip(starts, [*starts[1:], frames], strict=True):
            x: Any = pixels[start:end]
            if end > shown:
                x = F.pad(x.half(), (0, 0, 0, 0, 0, 0, 0, end - start - len(x)), value=127.5)
            for level in self.levels:
                if (
                    start - level.reach > shown
                ):  # its latest frame saw only blanks, so all later ones equal it
                    value, bias, _ = latest[level]
                    x = Sum(value.repeat((end - start) // level.step, 1, 1, 1), bias)
                    continue
                for layer in level.layers:
                    x = layer(x, history)
                latest[level] = Sum(x.value[-1:], x.bias)
            chunks.append(x)
        return upright(chunks)
