"""The parts that CLIP and Synchformer share.

The dtype of the linear layers picks the path. In float32 every step is a plain torch call. In fp16 only the
matrix multiplications are reduced: the residual stream and the norms' statistics stay in float32, as trained
weights have outliers that fp16 would round badly. On the fused path, Triton kernels do the steps between them.
"""

from pathlib import Path
from types import ModuleType
from typing import ClassVar, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from vg_assets.encoders.loading import fill
from vg_assets.encoders.spec import Runtime

Activation = Literal["gelu", "quick_gelu"]
Kernels = ModuleType | None
"""The module `kernels` on the fused path, else None."""


class Network(nn.Module):
    """A network whose parameters have the names that follow `prefix` in its published checkpoint."""

    prefix: ClassVar[str] = ""

    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__()
        self.sizes = sizes
        self.kernels: Kernels = None

    @classmethod
    def empty(cls, sizes: dict[str, int]) -> Self:
        with torch.device("meta"):
            return cls(sizes)

    @classmethod
    def load(cls, path: Path, sizes: dict[str, int], runtime: Runtime) -> Self:
        network = cls.empty(sizes)
        fill(network, path, runtime.device, cls.prefix)
        return network.reduce(fused=runtime.fused) if runtime.reduced else network

    def reduce(self, *, fused: bool = False) -> Self:
        """Compute in fp16 from now on."""
        if fused:
            from vg_assets.encoders.networks import kernels

            self.kernels = kernels
        for layer in self.modules():
            if isinstance(layer, nn.Linear | PackedAttention | PatchEmbedding):
                layer.half()
        return self


def parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))


class Stream:
    """A transformer's float32 residual stream, (B, tokens, width). It takes over the tensor that it is given.

    A matrix multiplication adds its result to `values` as it writes it, which leaves no room for its bias.
    So the biases gather in `offset`, and the stream is the sum of the two.
    """

    def __init__(self, values: Tensor, kernels: Kernels) -> None:
        self.values, self.kernels = values.contiguous(), kernels
        self.offset = values.new_zeros(values.shape[-1])

    def read(self, tokens: slice = slice(None)) -> Tensor:
        return self.values[:, tokens] + self.offset

    def normed(self, norm: nn.LayerNorm, weight: Tensor) -> Tensor:
        """The normed stream, ready to be multiplied by `weight`."""
        if self.kernels:
            return self.kernels.layer_norm(self.values, self.offset, norm.weight, norm.bias, norm.eps)
        return norm(self.read()).to(weight.dtype)

    def add(self, linear: nn.Linear, inputs: Tensor) -> None:
        rows = self.values.flatten(0, 1)
        add_matmul(rows, inputs.flatten(0, 1), linear.weight)
        self.offset = self.offset + linear.bias

    def add_mlp(self, norm: nn.LayerNorm, first: nn.Module, activation: Activation, last: nn.Module) -> None:
        assert isinstance(first, nn.Linear) and isinstance(last, nn.Linear)
        self.add(last, activated(first, self.normed(norm, first.weight), activation, self.kernels))


def add_matmul(rows: Tensor, inputs: Tensor, weight: Tensor) -> None:
    """rows += inputs @ weight.T, in one pass where the device can."""
    if inputs.is_cuda and inputs.dtype != rows.dtype:
        torch.addmm(rows, inputs, weight.T, out_dtype=rows.dtype, out=rows)
    else:
        rows.addmm_(inputs.float(), weight.T.float())


def activated(linear: nn.Linear, inputs: Tensor, activation: Activation, kernels: Kernels = None) -> Tensor:
    if kernels:
        return kernels.activated_linear(inputs, linear.weight, linear.bias, activation)
    hidden = linear(inputs)
    if activation == "gelu":
        return functional.gelu(hidden)
    return hidden * torch.sigmoid(1.702 * hidden)


def attend(qkv: Tensor, *, first_only: bool = False, causal: bool = False) -> Tensor:
    """Self-attention, (B, tokens, 3, heads, head width) -> (B, tokens or 1, width)."""
    query, key, value = qkv.permute(2, 0, 3, 1, 4)
    query = query[:, :, :1] if first_only else query
    mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
    return mixed.transpose(1, 2).flatten(2)


class PackedAttention(nn.Module):
    """Self-attention with the parameters of `nn.MultiheadAttention`."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.in_proj_weight = parameter(3 * width, width)
        self.in_proj_bias = parameter(3 * width)
        self.out_proj = nn.Linear(width, width)

    def forward(
        self, stream: Stream, norm: nn.LayerNorm, *, first_only: bool = False, causal: bool = False
    ) -> Stream:
        """Add to the stream. With `first_only`, the stream that comes back has only the first token."""
        qkv = functional.linear(
            stream.normed(norm, self.in_proj_weight), self.in_proj_weight, self.in_proj_bias
        )
        mixed = attend(qkv.unflatten(-1, (3, self.heads, -1)), first_only=first_only, causal=causal)
        if first_only:
            stream = Stream(stream.read(slice(1)), stream.kernels)
        stream.add(self.out_proj, mixed)
        return stream


class PatchEmbedding(nn.Module):
    """A convolution whose stride is its size, done as one matrix multiplication."""

    def __init__(self, width: int, *patch_shape: int, bias: bool) -> None:
        super().__init__()
        self.weight = parameter(width, 3, *patch_shape)
        self.bias = parameter(width) if bias else None

    def forward(self, pixels: Tensor) -> Tensor:
        """(N, frames a patch, H, W, 3) -> float32 (N, places, width). Leftover pixels are unused."""
        size = self.weight.shape[-1]
        patches = pixels.unfold(2, size, size).unfold(3, size, size)  # N, frames, down, across, 3, size, size
        patches = patches.permute(0, 2, 3, 1, 5, 6, 4).to(
            self.weight.dtype, memory_format=torch.contiguous_format
        )
        weight = self.weight.movedim(1, -1).flatten(1)
        inputs = patches.reshape(-1, weight.shape[1])
        if padding := -weight.shape[1] % 8:  # tensor cores want rows of a multiple of 16 bytes
            inputs, weight = functional.pad(inputs, (0, padding)), functional.pad(weight, (0, padding))
        rows = inputs.new_zeros(len(inputs), len(weight), dtype=torch.float32)
        add_matmul(rows, inputs, weight)
        return (rows if self.bias is None else rows + self.bias).unflatten(0, (len(pixels), -1))
