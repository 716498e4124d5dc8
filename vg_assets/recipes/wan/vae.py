"""Wan 2.1's video VAE, from a pipeline's `vae/` folder or from one file. Wan 2.2's A14B models use it too."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar

from vg_assets.encoders.model_config import read_config
from vg_assets.encoders.single_files import Part
from vg_assets.encoders.spec import ComputePath, Excerpt, Runtime, TensorSpec
from vg_assets.encoders.video_vae import VideoVae
from vg_assets.errors import VgAssetsError
from vg_assets.recipes.wan.single_files import vae_file

if TYPE_CHECKING:
    from torch import Tensor

    from vg_assets.encoders.networks.video_autoencoder import VideoAutoencoder

FRAMES_A_LATENT = 4
AUDITED_FRAMES = 17
# The original files do not have these: they are constants in Wan's code.
MEAN = (
    -0.7571, -0.7089, -0.9113, 0.1075, -0.1745, 0.9653, -0.1517, 1.5508,
    0.4134, -0.0715, 0.5517, -0.3632, -0.1922, -0.9497, 0.2503, -0.2921,
)  # fmt: skip
STD = (
    2.8184, 1.4541, 2.3275, 2.6558, 1.2196, 1.7708, 2.6052, 2.0743,
    3.2687, 2.1526, 2.8652, 1.5579, 1.6382, 1.1253, 2.8251, 1.9160,
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class WanVae(VideoVae):
    name: ClassVar[str] = "Wan 2.1's VAE"
    published: ClassVar[dict[str, Any]] = {"is_residual": False, "latents_mean": MEAN, "latents_std": STD}
    """What a single file does not say of itself."""
    frames_a_latent: ClassVar[int] = FRAMES_A_LATENT
    fast_paths: ClassVar[tuple[ComputePath, ...]] = ("fused", "fp16")

    def latent_channels(self) -> int:
        return self._config()["z_dim"]

    def pixels_a_latent(self) -> int:
        config = self._config()
        return 2 ** (len(config["dim_mult"]) - 1) * (config.get("patch_size") or 1)

    def load(self, runtime: Runtime) -> VideoAutoencoder:
        from diffusers import AutoencoderKLWan

        from vg_assets.encoders.networks.video_autoencoder import VideoAutoencoder
        from vg_assets.recipes.wan.network import WanEncoder

        return VideoAutoencoder(AutoencoderKLWan, WanEncoder, self._source, runtime)

    def excerpt(self, random: Random) -> Excerpt | None:
        return self._prefix(AUDITED_FRAMES)

    def reader_info(self) -> dict[str, Any]:
        config = self._config()
        return {"shift": config["latents_mean"], "scale": [1 / std for std in config["latents_std"]]}

    @property
    def _source(self) -> Path | Part:
        path = self.weights.path
        return vae_file(path, self.name, self.published) if path.is_file() else self._folder

    def _config(self) -> dict[str, Any]:
        config = read_config(source := self._source, "_class_name", "AutoencoderKLWan")
        is_5b = bool(config.get("is_residual") or config.get("patch_size"))
        if is_5b != self.published["is_residual"]:
            other = "the patchified VAE of Wan 2.2 TI2V-5B" if is_5b else "Wan 2.1's VAE"
            raise VgAssetsError(
                f"{source} has {other}, and this recipe needs {self.name}. Give that under `models:`, "
                f"or use the recipe `{'wan-5b' if is_5b else 'wan'}`."
            )
        if len(config["latents_mean"]) != config["z_dim"]:
            raise VgAssetsError(f"{source} is not {self.name}: its latents have {config['z_dim']} channels.")
        ratio = 2 ** sum(config["temperal_downsample"][: len(config["dim_mult"]) - 1])  # diffusers' spelling
        if ratio != FRAMES_A_LATENT:
            raise VgAssetsError(
                f"The VAE in {source} shortens time by {ratio}. Only {FRAMES_A_LATENT} is supported."
            )
        return config


@dataclass(frozen=True, kw_only=True)
class WanFirstFrame(WanVae):
    """The condition for image-to-video: the posterior's mode, for the first frame followed by zeros."""

    def tensors(self) -> dict[str, TensorSpec]:
        return {"image_mean": super().tensors()["mean"]}

    def encode(self, model: VideoAutoencoder, batch: Tensor) -> dict[str, Tensor]:
        posterior = model.encode(batch[:, :1], tiling=self.tiling, blank_frames=self.frame_count - 1)
        return {"image_mean": posterior.mode()}

    def excerpt(self, random: Random) -> None:
        return None

    def reader_info(self) -> dict[str, Any]:
        info = super().reader_info()
        # The condition starts with a mask: a channel for each of the frames that a latent frame stands for.
        return info | {"image_scale": info["scale"], "image_mask_channels": FRAMES_A_LATENT}
