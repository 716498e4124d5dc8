"""The two towers of an open_clip checkpoint with QuickGELU, for inference."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vg_assets.encoders.networks.layers import (
    Kernels,
    Network,
    PackedAttention,
    PatchEmbedding,
    Stream,
    parameter,
)
from vg_assets.recipes.mmaudio.shapes import TEXT_TOKENS

PIXEL_MEAN = (0.48145466, 0.4578275, 0.40821073)
PIXEL_STD = (0.26862954, 0.26130258, 0.27577711)
VOCABULARY = 49408


class Block(nn.Module):
    def __init__(self, width: int, mlp_width: int, heads: int) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = PackedAttention(width, heads)
        self.mlp = nn.ModuleDict({"c_fc": nn.Linear(width, mlp_width), "c_proj": nn.Linear(mlp_width, width)})

    def forward(self, stream: Stream, *, first_only: bool, causal: bool) -> Stream:
        stream = self.attn(stream, self.ln_1, first_only=first_only, causal=causal)
        stream.add_mlp(self.ln_2, self.mlp["c_fc"], "quick_gelu", self.mlp["c_proj"])
        return stream


class Transformer(nn.Module):
    def __init__(self, sizes: dict[str, int], tower: str) -> None:
        super().__init__()
        width, mlp_width, heads, layers = (
            sizes[f"{tower}_{name}"] for name in ("width", "mlp_width", "heads", "layers")
        )
        self.resblocks = nn.ModuleList(Block(width, mlp_width, heads) for _ in range(layers))

    def forward(
        self, tokens: Tensor, kernels: Kernels, *, first_only: bool = False, causal: bool = False
    ) -> Tensor:
        stream = Stream(tokens, kernels)
        for number, block in enumerate(self.resblocks, 1):
            stream = block(stream, first_only=first_only and number == len(self.resblocks), causal=causal)
        return stream.read()


class VisionTower(Network):
    prefix = "visual."

    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__(sizes)
        width, patch = sizes["vision_width"], sizes["patch_size"]
        self.conv1 = PatchEmbedding(width, patch, patch, bias=False)
        self.class_embedding = parameter(width)
        self.positional_embedding = parameter(1 + (sizes["frame_size"] // patch) ** 2, width)
        self.ln_pre, self.ln_post = nn.LayerNorm(width), nn.LayerNorm(width)
        self.transformer = Transformer(sizes, "vision")
        self.proj = parameter(width, sizes["embed_dim"])

    def forward(self, frames: Tensor) -> Tensor:
        """(N, H, W, 3) in 0..255 -> (N, embed_dim)"""
        mean, std = (255 * torch.tensor([PIXEL_MEAN, PIXEL_STD])).to(frames.device, non_blocking=True)
        patches = self.conv1(((frames - mean) / std)[:, None])
        tokens = torch.cat([self.class_embedding.expand(len(frames), 1, -1), patches], dim=1)
        tokens = self.ln_pre(tokens.add_(self.positional_embedding))
        first = self.transformer(tokens, self.kernels, first_only=True)
        return functional.normalize(self.ln_post(first[:, 0]) @ self.proj, dim=-1)


class TextTower(Network):
    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__(sizes)
        width = sizes["text_width"]
        self.token_embedding = nn.Embedding.from_pretrained(torch.empty(VOCABULARY, width))
        self.positional_embedding = parameter(TEXT_TOKENS, width)
        self.transformer = Transformer(sizes, "text")
        self.ln_final = nn.LayerNorm(width)

    def forward(self, ids: Tensor) -> Tensor:
        """(B, 77), on any device -> (B, 77, width)"""
        tokens = self.token_embedding(ids.to(self.positional_embedding.device, non_blocking=True))
        states = self.transformer(tokens + self.positional_embedding, self.kernels, causal=True)
        return functional.normalize(self.ln_final(states), dim=-1)
