"""LTX-2's video VAE, from a pipeline's `vae/` folder or from one of Lightricks' files."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar

from vg_assets.encoders.model_config import pipeline_part
from vg_assets.encoders.single_files import Part, opened_as
from vg_assets.encoders.spec import Excerpt, Runtime, TensorSpec
from vg_assets.encoders.tensor_files import Rules, count_layers
from vg_assets.encoders.video_vae import WEIGHTS_FILE, VideoVae

if TYPE_CHECKING:
    from torch import Tensor

    from vg_assets.encoders.networks.video_autoencoder import VideoAutoencoder

FRAMES_A_LATENT, PIXELS_A_LATENT = 8, 32
CHUNK_PIXELS = 32 * 512 * 768
STATISTICS: Rules = (
    (r"^per_channel_statistics\.mean-of-means", "latents_mean"),
    (r"^per_channel_statistics\.std-of-means", "latents_std"),
)
# Lightricks numbers the stages and the downsamplers between them in one list.
_RENAMES: Rules = (
    (r"^vae\.", ""),
    *STATISTICS,
    (r"^encoder\.down_blocks\.8\.res_blocks", "encoder.mid_block.resnets"),
    (r"(?<=^encoder\.down_blocks\.)(\d)\.res_blocks", lambda match: f"{int(match[1]) // 2}.resnets"),
    (r"(?<=^encoder\.down_blocks\.)(\d)\.conv", lambda match: f"{int(match[1]) // 2}.downsamplers.0.conv"),
)
RATIOS = {"spatial_compression_ratio": PIXELS_A_LATENT, "temporal_compression_ratio": FRAMES_A_LATENT}
"""diffusers works these out wrongly for a config that lacks them, and then crops tiled latents."""
_FIXED = {
    "patch_size": 4,
    "patch_size_t": 1,
    "encoder_causal": True,
    "downsample_type": ["spatial", "temporal", "spatiotemporal", "spatiotemporal"],
}


@dataclass(frozen=True, kw_only=True)
class LtxVae(VideoVae):
    """Only the posterior's mode, which is what LTX-2's trainer and its pipelines use."""

    frames_a_latent: ClassVar[int] = FRAMES_A_LATENT

    def latent_channels(self) -> int:
        return math.prod(self._part().tensor("latents_mean").shape)

    def pixels_a_latent(self) -> int:
        return PIXELS_A_LATENT

    def tensors(self) -> dict[str, TensorSpec]:
        return {"mean": super().tensors()["mean"]}

    def load(self, runtime: Runtime) -> VideoAutoencoder:
        from vg_assets.recipes.ltx.networks.video import LtxAutoencoder

        return LtxAutoencoder(self._part(), chunk_frames, runtime)

    def encode(self, model: VideoAutoencoder, batch: Tensor) -> dict[str, Tensor]:
        return {"mean": model.encode(batch, tiling=self.tiling).mode()}

    def excerpt(self, random: Random) -> Excerpt | None:
        """It reaches into the second chunk, so that what one hands to the next is checked."""
        size = self.frames.resize
        return self._prefix(1 + chunk_frames(size.height, size.width) + FRAMES_A_LATENT)

    def reader_info(self) -> dict[str, Any]:
        part = self._part()
        mean, std = (part.tensor(name).values().astype(float) for name in ("latents_mean", "latents_std"))
        scale = part.config.get("scaling_factor", 1.0) / std
        return {"shift": mean.tolist(), "scale": scale.tolist(), "image_condition": "first_latent_frame"}

    @property
    def has_decoder(self) -> bool:
        return not self._part().without

    def _part(self) -> Part:
        if self.weights.path.is_file():
            return _single_file(self.weights.path)
        part = pipeline_part(self._folder, "_class_name", "AutoencoderKLLTX2Video", files=WEIGHTS_FILE)
        part.require(_FIXED)
        return replace(part, config=part.config | RATIOS)


def chunk_frames(height: int, width: int) -> int:
    """How many are encoded at a time, after the first frame."""
    return FRAMES_A_LATENT * min(max(CHUNK_PIXELS // (FRAMES_A_LATENT * height * width), 1), 4)


def _single_file(path: Path) -> Part:
    """The encoder alone. The decoders differ by version, and only previews would use one."""
    with opened_as(path, "LTX-2's video VAE", "vae", _RENAMES) as tensors:
        stages = [*(f"encoder.down_blocks.{number}" for number in range(4)), "encoder.mid_block"]
        widths = [tensors[f"{stage}.resnets.0.conv1.conv.weight"].shape[0] for stage in stages]
        config = {
            "latent_channels": widths[0],
            "block_out_channels": widths[1:],
            "layers_per_block": [count_layers(tensors, f"{stage}.resnets") for stage in stages],
        }
    ours = {name: tensor for name, tensor in tensors.items() if name.startswith(("encoder.", "latents_"))}
    return Part(path, config | RATIOS, ours, without=("decoder",))
