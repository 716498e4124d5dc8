"""The layers that the CogVideoX and Wan encoders share, over one clip's activations as (T, H, W, C).

They run on the picture turned by 180 degrees, with kernels turned likewise. The stock downsamplers pad
only the bottom and right. Turned, that is the top and left, which at stride 2 over an even size is what
cuDNN's own symmetric padding gives. So no activation is ever copied to pad it in space.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vg_assets.encoders.networks.video_passes import Passes, Sum

History = dict[object, Tensor]
"""For each causal layer, the last frames that it saw of the clip's previous chunk."""

NormPass = Callable[[Sum, nn.Module, Tensor, Tensor | None], None]

PIXEL_CHANNELS = 8
"""Tensor cores take channels in eights."""


@dataclass(frozen=True)
class Scheme:
    """How one encoder computes."""

    passes: Passes
    norm_silu: NormPass
    before_clip: Literal["zeros", "first_frame"]
    branch_dtype: torch.dtype
    """Of the convolutions in a residual branch, whose input a norm has bounded."""
    stream_dtype: torch.dtype
    """Of the residual stream, and of the convolutions that read it."""

    def added(self, x: Sum) -> Tensor:
        total = torch.empty_like(x.value, dtype=self.stream_dtype)
        self.passes.add(x, total)
        return total


class Conv:
    """A convolution that pads in space and not in time. On a GPU, float32 operands multiply as TF32."""

    def __init__(
        self, weight: Tensor, bias: Tensor, dtype: torch.dtype, stride: tuple[int, ...] = ()
    ) -> None:
        if weight.ndim == 5 and weight.shape[2] == 1:
            weight = weight[:, :, 0]
        layout = torch.channels_last_3d if weight.ndim == 5 else torch.channels_last
        if weight.is_cuda or dtype == torch.float16:
            weight = rounded(weight)  # TF32 has the same mantissa, so it takes these as they are
        self.weight = weight.flip(-2, -1).to(dtype).contiguous(memory_format=layout)
        self.bias = bias
        self.stride = stride or (1,) * (weight.ndim - 2)
        self.padding = (0, weight.shape[-2] // 2, weight.shape[-1] // 2)[5 - weight.ndim :]

    def __call__(self, x: Tensor) -> Sum:
        over_time = self.weight.ndim == 5
        x = (x[None] if over_time else x).movedim(-1, 1)
        dilation = (1,) * len(self.stride)
        if x.is_cuda and not torch.version.hip:
            # Unlike F.conv3d, this takes its flags as arguments, and not from the whole process. ROCm lacks it.
            y = torch.cudnn_convolution(
                x, self.weight, self.padding, self.stride, dilation, 1,
                benchmark=False, deterministic=False, allow_tf32=True,
            )  # fmt: skip
        elif x.is_cpu and x.dtype == torch.float32 and torch.backends.mkldnn.is_available():
            # For one clip of small frames, F.conv3d would choose a kernel that is many times slower.
            y = torch.mkldnn_convolution(x, self.weight, None, self.padding, self.stride, dilation, 1)
        else:
            y = (F.conv3d if over_time else F.conv2d)(x, self.weight, None, self.stride, self.padding)
        y = y.movedim(1, -1).contiguous()
        return Sum(y[0] if over_time else y, self.bias)


def rounded(weight: Tensor) -> Tensor:
    """Round a kernel to float16 so that the errors of its taps cancel.

    Neighbouring pixels and frames are alike, so what reaches the output is mostly the sum of those errors.
    """
    taps = weight.flatten(2)
    nearest = taps.half().float()
    # The smallest third of the taps are the most finely spaced, so they make up what the sum lacks.
    smallest = taps.abs().topk(max(taps.shape[2] // 3, 1), largest=False).indices
    share = (taps - nearest).sum(2, keepdim=True) / smallest.shape[2]
    return nearest.scatter_add(2, smallest, share.expand_as(smallest)).half().view(weight.shape)


class CausalConv:
    """A 3 x 3 x 3 convolution whose input is written in place, behind the two frames before the chunk."""

    def __init__(self, conv: Conv, scheme: Scheme) -> None:
        self.conv, self.scheme = conv, scheme

    def __call__(self, shape: torch.Size, write: Callable[[Tensor], object], history: History) -> Sum:
        frames, height, width, _ = shape
        padded = self.conv.weight.new_empty(2 + frames, height, width, self.conv.weight.shape[1])
        write(padded[2:])
        if self in history:
            padded[:2] = history.pop(self)
        else:
            padded[:2] = padded[2:3] if self.scheme.before_clip == "first_frame" else 0
        history[self] = padded[-2:].clone()
        return self.conv(padded)


class PixelConv:
    """The first convolution. It takes pixels in 0..255, where 127.5 is the VAE's zero."""

    def __init__(self, conv: Any, scheme: Scheme) -> None:
        # (pixel - 127.5) / 128 is exact in float16; the kernel takes the rest of the division by 127.5.
        weight = F.pad(conv.weight * (128 / 127.5), (0, 0, 0, 0, 0, 0, 0, PIXEL_CHANNELS - 3))
        self.conv = CausalConv(Conv(weight, conv.bias, scheme.branch_dtype), scheme)

    def __call__(self, pixels: Tensor, history: History) -> Sum:
        def write(out: Tensor) -> None:
            out.zero_()[..., :3] = (pixels.flip(1, 2).to(out.dtype) - 127.5) / 128

        return self.conv(pixels.shape, write, history)


class NormConv:
    """Norm, SiLU and a causal convolution."""

    def __init__(self, norm: nn.Module, conv: Conv, scheme: Scheme) -> None:
        self.norm, self.conv, self.scheme = norm, CausalConv(conv, scheme), scheme

    def __call__(self, x: Sum, history: History, total: Tensor | None = None) -> Sum:
        return self.conv(x.value.shape, lambda out: self.scheme.norm_silu(x, self.norm, out, total), history)


class ResidualBlock:
    def __init__(self, block: Any, conv1: Any, conv2: Any, scheme: Scheme) -> None:
        self.scheme = scheme
        self.first = NormConv(block.norm1, Conv(conv1.weight, conv1.bias, scheme.branch_dtype), scheme)
        self.shortcut, bias = None, conv2.bias
        if isinstance(shortcut := getattr(block, "conv_shortcut", None), nn.Conv3d):
            assert shortcut.bias is not None
            self.shortcut = Conv(shortcut.weight, shortcut.bias, scheme.stream_dtype)
            bias = bias + shortcut.bias
        self.second = NormConv(block.norm2, Conv(conv2.weight, bias, scheme.branch_dtype), scheme)

    def __call__(self, x: Sum, history: History) -> Sum:
        stream = torch.empty_like(x.value, dtype=self.scheme.stream_dtype)
        branch = self.second(self.first(x, history, stream), history)
        return branch._replace(residual=self.shortcut(stream).value if self.shortcut else stream)


def upright(chunks: list[Sum]) -> Tensor:
    """The last layer's chunks as one C x F x H x W tensor, turned back."""
    return (torch.cat([chunk.value for chunk in chunks]) + chunks[0].bias).flip(1, 2).movedim(-1, 0)


def chunk_sizes(frames: int, size: int) -> list[int]:
    """Chunks of `size` frames, the first of which also takes the remainder: 21 by 8 is 13, 8."""
    later = max(frames // size - 1, 0)
    return [frames - later * size] + [size] * later
