"""Wan 2.1's video VAE, from the `vae/` folder of a diffusers pipeline. Wan 2.2's A14B models use it too."""

from __future__ import annotations

from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar

from vg_assets.encoders.model_config import read_config
from vg_assets.encoders.spec import Excerpt, Runtime, TensorSpec
from vg_assets.encoders.video_vae import VideoVae
from vg_assets.errors import VgAssetsError

if TYPE_CHECKING:
    from torch import Tensor

    from vg_assets.encoders.networks.video_autoencoder import VideoAutoencoder

FRAMES_A_LATENT = 4
AUDITED_FRAMES = 17


@dataclass(frozen=True, kw_only=True)
class WanVae(VideoVae):
    frames_a_latent: ClassVar[int] = FRAMES_A_LATENT
    fast_paths: ClassVar = ("fused", "fp16")

    def latent_channels(self) -> int:
        return self._config()["z_dim"]

    def pixels_a_latent(self) -> int:
        return 2 ** (len(self._config()["dim_mult"]) - 1)

    def load(self, runtime: Runtime) -> VideoAutoencoder:
        from diffusers import AutoencoderKLWan

        from vg_assets.encoders.networks.video_autoencoder import VideoAutoencoder
        from vg_assets.recipes.wan.network import WanEncoder

        return VideoAutoencoder(AutoencoderKLWan, WanEncoder, self._folder, runtime)

    def excerpt(self, random: Random) -> Excerpt | None:
        return self._prefix(AUDITED_FRAMES)

    def reader_info(self) -> dict[str, Any]:
        config = self._config()
        return {"shift": config["latents_mean"], "scale": [1 / std for std in config["latents_std"]]}

    def _config(self) -> dict[str, Any]:
        config = read_config(self._folder, "_class_name", "AutoencoderKLWan")
        if config.get("is_residual") or config.get("patch_size"):
            raise VgAssetsError(
                f"{self._folder} has the patchified VAE of Wan 2.2 TI2V-5B, which is not supported. "
                "Give a model with Wan 2.1's VAE under `models:`."
            )
        ratio = 2 ** sum(config["temperal_downsample"][: len(config["dim_mult"]) - 1])  # diffusers' spelling
        if ratio != FRAMES_A_LATENT:
            raise VgAssetsError(
                f"The VAE in {self._folder} shortens time by {ratio}. Only {FRAMES_A_LATENT} is supported."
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
