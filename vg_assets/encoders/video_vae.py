"""What the specs of the video VAEs share. Each takes nk + 1 frames to k + 1 latent frames."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from vg_assets.encoders.spec import EncoderSpec, Excerpt, TensorSpec
from vg_assets.encoders.weights import Checkpoint
from vg_assets.errors import VgAssetsError
from vg_assets.media.requests import FramesByStride, FramesByTime

if TYPE_CHECKING:
    from torch import Tensor

    from vg_assets.encoders.networks.video_autoencoder import VideoAutoencoder

WEIGHTS_FILE = "diffusion_pytorch_model.safetensors"


@dataclass(frozen=True, kw_only=True)
class VideoVae(EncoderSpec):
    """`frame_count` is the clip's. Tiling saves memory on large frames, is slow, and changes the result."""

    frames: FramesByTime | FramesByStride
    frame_count: int
    tiling: bool = False

    frames_a_latent: ClassVar[int]
    """The n of the family's frame rule."""
    checkpoint: ClassVar[Checkpoint] = Checkpoint(
        needs=("vae/config.json", f"vae/{WEIGHTS_FILE}"), single_file=True
    )
    batch_size: ClassVar[int] = 1
    # A trained VAE's std came to 6e-3 in fp16, and to 3.5e-2 in bfloat16: see benchmarks/trained_rounding.py.
    audit_limit: ClassVar[float] = 2e-2

    @abstractmethod
    def latent_channels(self) -> int: ...

    @abstractmethod
    def pixels_a_latent(self) -> int:
        """Along each side."""

    @classmethod
    def latent_frames(cls, frames: int) -> int:
        return (frames - 1) // cls.frames_a_latent + 1

    def request(self) -> FramesByTime | FramesByStride:
        return self.frames

    def tensors(self) -> dict[str, TensorSpec]:
        dims = self._dims("latent_frames", self.latent_frames(self.frame_count))
        return {"mean": TensorSpec(dims), "std": TensorSpec(dims, positive=True)}

    def encode(self, model: VideoAutoencoder, batch: Tensor) -> dict[str, Tensor]:
        posterior = model.encode(batch, tiling=self.tiling)
        return {"mean": posterior.mean, "std": posterior.std}

    def reconstruct(self, model: VideoAutoencoder, mean: Tensor) -> Tensor:
        """Unscaled latents (B, C, F, H, W) to pixels (B, 3, T, H, W) in -1..1, for previews."""
        # Given an even F, CogVideoX's decoder makes four frames of the first latent frame too.
        return model.decode(mean)[:, :, -((mean.shape[2] - 1) * self.frames_a_latent + 1) :]

    @property
    def has_decoder(self) -> bool:
        return True

    @property
    def _folder(self) -> Path:
        return self.weights.path / "vae"

    def _dims(self, frames_name: str, frames: int) -> dict[str, int]:
        height, width, step = self.frames.resize.height, self.frames.resize.width, self.pixels_a_latent()
        if min(height, width) < 1 or height % step or width % step:
            raise VgAssetsError(
                f"The video VAE takes a height and width in multiples of {step}, not {height} x {width}."
            )
        return {
            "latent_channels": self.latent_channels(),
            frames_name: frames,
            "latent_height": height // step,
            "latent_width": width // step,
        }

    def _prefix(self, frames: int) -> Excerpt | None:
        if frames >= self.frame_count:
            return None
        return Excerpt(slice(0, frames), slice(0, self.latent_frames(frames)), axis=1)
