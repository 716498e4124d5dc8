"""CogVideoX's video VAE, from the `vae/` folder of a diffusers pipeline."""

from __future__ import annotations

from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar

from vg_assets.encoders.model_config import read_config
from vg_assets.encoders.single_files import name_of
from vg_assets.encoders.spec import Excerpt, Runtime, TensorSpec
from vg_assets.encoders.video_vae import VideoVae
from vg_assets.errors import VgAssetsError

if TYPE_CHECKING:
    from torch import Tensor

    from vg_assets.encoders.networks.video_autoencoder import VideoAutoencoder

FRAMES_A_LATENT = 4
CHUNK_FRAMES = 8
_FIXED = {"temporal_compression_ratio": FRAMES_A_LATENT, "act_fn": "silu", "use_quant_conv": False}


@dataclass(frozen=True, kw_only=True)
class CogVideoXVae(VideoVae):
    frames_a_latent: ClassVar[int] = FRAMES_A_LATENT
    fast_paths: ClassVar = ("fused", "fp16")

    def latent_channels(self) -> int:
        return self._config()["latent_channels"]

    def pixels_a_latent(self) -> int:
        return 2 ** (len(self._config()["block_out_channels"]) - 1)

    def load(self, runtime: Runtime) -> VideoAutoencoder:
        from vg_assets.recipes.cogvideox.network import CogVideoXAutoencoder

        return CogVideoXAutoencoder(self._folder, runtime)

    def excerpt(self, random: Random) -> Excerpt | None:
        """Two whole chunks, so that what one hands to the next is checked. The first takes the remainder."""
        return self._prefix(2 * CHUNK_FRAMES + self.frame_count % CHUNK_FRAMES)

    def reader_info(self) -> dict[str, Any]:
        channels = self.latent_channels()
        info = {"shift": [0.0] * channels, "scale": [self._config()["scaling_factor"]] * channels}
        # The transformers of 1.5 take latent frames in pairs.
        return info | {"latent_frame_multiple": 2} if self._is_1_5() else info

    def _is_1_5(self) -> bool:
        return bool(self._config().get("invert_scale_latents"))

    def _config(self) -> dict[str, Any]:
        if (path := self.weights.path).is_file():
            raise VgAssetsError(
                f"{path} is {name_of(path)}, in one file. CogVideoX's versions scale their latents differently, "
                "and only a diffusers pipeline says how: give one as `models.vae`."
            )
        config = read_config(self._folder, "_class_name", "AutoencoderKLCogVideoX")
        for name, value in _FIXED.items():
            if config.get(name, value) != value:
                raise VgAssetsError(
                    f"The VAE in {self._folder} has {name} {config[name]!r}. Only {value!r} is supported."
                )
        return config


@dataclass(frozen=True, kw_only=True)
class CogVideoXFirstFrame(CogVideoXVae):
    """The condition for image-to-video: the posterior of the first frame alone."""

    def tensors(self) -> dict[str, TensorSpec]:
        dims = self._dims("image_frames", 1)
        return {"image_mean": TensorSpec(dims), "image_std": TensorSpec(dims, positive=True)}

    def encode(self, model: VideoAutoencoder, batch: Tensor) -> dict[str, Tensor]:
        return {f"image_{name}": value for name, value in super().encode(model, batch[:, :1]).items()}

    def excerpt(self, random: Random) -> None:
        return None

    def reader_info(self) -> dict[str, Any]:
        """diffusers applies `invert_scale_latents` to this condition only, not to the video's latents."""
        info = super().reader_info()
        return info | {"image_scale": [1 / scale if self._is_1_5() else scale for scale in info["scale"]]}
