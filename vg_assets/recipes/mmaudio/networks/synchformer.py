"""Synchformer's visual encoder, for inference: divided space-time attention, then one vector for each time.

A segment's tokens are the class token, then the patches, time first: (1 + times * places, width).
"""

from typing import Literal

import torch
from torch import Tensor, nn

from vg_assets.encoders.networks.layers import (
    Kernels,
    Network,
    PackedAttention,
    PatchEmbedding,
    Stream,
    attend,
    parameter,
)
from vg_assets.recipes.mmaudio.shapes import SEGMENT_FRAMES, SEGMENT_ROWS, STEP_FRAMES

TIMES = SEGMENT_ROWS
PATCH_FRAMES = SEGMENT_FRAMES // TIMES
EPS = 1e-6
SEGMENTS_A_PASS = 48
"""Enough to fill a GPU. The blocks' memory then depends on neither the batch nor the duration."""

Across = Literal["time", "space"]


def divided_attention(qkv: Tensor, across: Across, kernels: Kernels = None) -> Tensor:
    """(B, tokens, 3, heads, head width) -> (B, tokens, width)

    The class token attends to every token. A patch attends to the class token and to its own group: its place
    at all times, or all places at its time.
    """
    first = attend(qkv, first_only=True)
    if kernels:
        mixed = kernels.attend_in_groups(qkv, TIMES, across_time=across == "time")
        mixed[:, :1] = first
        return mixed
    groups = qkv[:, 1:].unflatten(1, (TIMES, -1))  # B, groups, members, 3, heads, head width
    groups = groups.transpose(1, 2) if across == "time" else groups
    groups = torch.cat([qkv[:, None, :1].expand(-1, groups.shape[1], -1, -1, -1, -1), groups], dim=2)
    mixed = attend(groups.flatten(0, 1))[:, 1:].unflatten(0, groups.shape[:2])
    mixed = mixed.transpose(1, 2) if across == "time" else mixed
    return torch.cat([first, mixed.flatten(1, 2)], dim=1)


class DividedAttention(nn.Module):
    def __init__(self, width: int, heads: int, across: Across) -> None:
        super().__init__()
        self.heads, self.across = heads, across
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, stream: Stream, norm: nn.LayerNorm) -> None:
        qkv = self.qkv(stream.normed(norm, self.qkv.weight)).unflatten(-1, (3, self.heads, -1))
        stream.add(self.proj, divided_attention(qkv, self.across, stream.kernels))


class Block(nn.Module):
    def __init__(self, width: int, mlp_width: int, heads: int) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(width, EPS) for _ in range(3))
        self.timeattn = DividedAttention(width, heads, "time")
        self.attn = DividedAttention(width, heads, "space")
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, mlp_width), "fc2": nn.Linear(mlp_width, width)})

    def forward(self, stream: Stream) -> None:
        self.timeattn(stream, self.norm3)
        self.attn(stream, self.norm1)
        stream.add_mlp(self.norm2, self.mlp["fc1"], "gelu", self.mlp["fc2"])


class SpatialPool(nn.Module):
    """An encoder layer over a token of its own and the places, of which only that token is kept."""

    def __init__(self, width: int, mlp_width: int, heads: int) -> None:
        super().__init__()
        self.cls_token = parameter(1, 1, width)
        self.norm1, self.norm2 = nn.LayerNorm(width, EPS), nn.LayerNorm(width, EPS)
        self.self_attn = PackedAttention(width, heads)
        self.linear1, self.linear2 = nn.Linear(width, mlp_width), nn.Linear(mlp_width, width)

    def forward(self, places: Tensor, kernels: Kernels) -> Tensor:
        """(N, places, width) -> (N, width)"""
        tokens = torch.cat([self.cls_token.expand(len(places), -1, -1), places], dim=1)
        stream = self.self_attn(Stream(tokens, kernels), self.norm1, first_only=True)
        stream.add_mlp(self.norm2, self.linear1, "gelu", self.linear2)
        return stream.read()[:, 0]


class SynchformerNetwork(Network):
    prefix = "vfeat_extractor."

    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__(sizes)
        width, patch = sizes["width"], sizes["patch_size"]
        block_sizes = (width, sizes["mlp_width"], sizes["heads"])
        self.patch_embed_3d = nn.ModuleDict(
            {"proj": PatchEmbedding(width, PATCH_FRAMES, patch, patch, bias=True)}
        )
        self.cls_token = parameter(1, 1, width)
        self.pos_embed = parameter(1, 1 + (sizes["frame_size"] // patch) ** 2, width)
        self.temp_embed = parameter(1, TIMES, width)
        self.blocks = nn.ModuleList(Block(*block_sizes) for _ in range(sizes["layers"]))
        self.norm = nn.LayerNorm(width, EPS)
        self.spatial_attn_agg = SpatialPool(*block_sizes)

    def forward(self, frames: Tensor) -> Tensor:
        """(B, T, H, W, 3) in 0..255 -> (B, 8 * segments, width)"""
        segments = (frames.shape[1] - SEGMENT_FRAMES) // STEP_FRAMES + 1
        clips_a_pass = max(1, SEGMENTS_A_PASS // segments)
        spans = [
            slice(
                first * STEP_FRAMES,
                (min(first + SEGMENTS_A_PASS, segments) - 1) * STEP_FRAMES + SEGMENT_FRAMES,
            )
            for first in range(0, segments, SEGMENTS_A_PASS)
        ]
        return torch.cat(
            [
                torch.cat([self._encode(clips[:, span]) for span in spans], dim=1)
                for clips in frames.split(clips_a_pass)
            ]
        )

    def _encode(self, frames: Tensor) -> Tensor:
        stream = Stream(self._tokens(frames), self.kernels)
        for block in self.blocks:
            block(stream)
        patches = self.norm(stream.read(slice(1, None)))
        rows = self.spatial_attn_agg(patches.unflatten(1, (TIMES, -1)).flatten(0, 1), self.kernels)
        return rows.unflatten(0, (len(frames), -1))

    def _tokens(self, frames: Tensor) -> Tensor:
        """(B, T, H, W, 3) -> (B * segments, tokens, width). Overlapping segments share their patches."""
        pixels = (frames / 127.5).sub_(1).unflatten(1, (-1, PATCH_FRAMES))
        patches = self.patch_embed_3d["proj"](pixels.flatten(0, 1)).unflatten(0, pixels.shape[:2])
        segments = patches.unfold(1, TIMES, STEP_FRAMES // PATCH_FRAMES).movedim(-1, 2)
        positions = self.pos_embed[0, 1:] + self.temp_embed[0, :, None]  # times, places, width
        tokens = (segments + positions).flatten(2, 3).flatten(0, 1)
        first = self.cls_token + self.pos_embed[:, :1]
        return torch.cat([first.expand(len(tokens), -1, -1), tokens], dim=1)
