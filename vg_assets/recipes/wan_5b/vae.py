"""Wan 2.2 TI2V-5B's VAE: Wan 2.1's class, with 2 x 2 patches of pixels, shortcuts and 48 channels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from vg_assets.encoders.spec import Runtime
from vg_assets.recipes.wan.vae import WanVae

if TYPE_CHECKING:
    from vg_assets.encoders.networks.video_autoencoder import VideoAutoencoder

# The original files do not have these: they are constants in Wan's code.
MEAN = (
    -0.2289, -0.0052, -0.1323, -0.2339, -0.2799, 0.0174, 0.1838, 0.1557, -0.1382, 0.0542, 0.2813, 0.0891,
    0.1570, -0.0098, 0.0375, -0.1825, -0.2246, -0.1207, -0.0698, 0.5109, 0.2665, -0.2108, -0.2158, 0.2502,
    -0.2055, -0.0322, 0.1109, 0.1567, -0.0729, 0.0899, -0.2799, -0.1230, -0.0313, -0.1649, 0.0117, 0.0723,
    -0.2839, -0.2083, -0.0520, 0.3748, 0.0152, 0.1957, 0.1433, -0.2944, 0.3573, -0.0548, -0.1681, -0.0667,
)  # fmt: skip
STD = (
    0.4765, 1.0364, 0.4514, 1.1677, 0.5313, 0.4990, 0.4818, 0.5013, 0.8158, 1.0344, 0.5894, 1.0901,
    0.6885, 0.6165, 0.8454, 0.4978, 0.5759, 0.3523, 0.7135, 0.6804, 0.5833, 1.4146, 0.8986, 0.5659,
    0.7069, 0.5338, 0.4889, 0.4917, 0.4069, 0.4999, 0.6866, 0.4093, 0.5709, 0.6065, 0.6415, 0.4944,
    0.5726, 1.2042, 0.5458, 1.6887, 0.3971, 1.0600, 0.3943, 0.5537, 0.5444, 0.4089, 0.7468, 0.7744,
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Wan5bVae(WanVae):
    name: ClassVar[str] = "Wan 2.2 TI2V-5B's VAE"
    published: ClassVar = {
        "is_residual": True,
        "patch_size": 2,
        "scale_factor_spatial": 16,
        "latents_mean": MEAN,
        "latents_std": STD,
    }
    fast_paths: ClassVar = ("fp16",)

    def load(self, runtime: Runtime) -> VideoAutoencoder:
        from vg_assets.recipes.wan_5b.network import Wan5bAutoencoder

        return Wan5bAutoencoder(self._source, runtime)

    def reader_info(self) -> dict[str, Any]:
        """The VAE is causal, so the first latent frame is that of the first frame alone."""
        return super().reader_info() | {"image_condition": "first_latent_frame"}
