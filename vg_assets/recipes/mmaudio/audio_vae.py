"""MMAudio's two audio VAEs: sound in, the posterior's mean and standard deviation out."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from vg_assets.encoders.sizes import read_sizes, ticks
from vg_assets.encoders.spec import EncoderSpec, Runtime, TensorSpec
from vg_assets.encoders.weights import Checkpoint
from vg_assets.errors import VgAssetsError
from vg_assets.media.requests import Sound
from vg_assets.recipes.mmaudio.shapes import Mel

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class AudioVae(EncoderSpec):
    duration: float
    normalize: bool

    mel: ClassVar[Mel]
    published_sizes: ClassVar[dict[str, int]]
    batch_size = 16
    fast_paths = ()

    def __post_init__(self) -> None:
        if self._latents() < 1:
            raise VgAssetsError(f"The duration must be above 0 s, not {self.duration}.")

    def request(self) -> Sound:
        step = self.mel.latent_samples
        return Sound(self.mel.sample_rate, self._latents() * step, self.normalize, slack_samples=step)

    def tensors(self) -> dict[str, TensorSpec]:
        channels = read_sizes(self.published_sizes, self.weights)["latent_channels"]
        dims = {"latent_seq_len": self._latents(), "latent_dim": channels}
        return {"mean": TensorSpec(dims), "std": TensorSpec(dims, positive=True)}

    def load(self, runtime: Runtime) -> Any:
        from vg_assets.recipes.mmaudio.networks.audio_vae import AudioVaeNetwork

        sizes = read_sizes(self.published_sizes, self.weights)
        return AudioVaeNetwork(self.weights.path, self.mel, sizes, runtime.device)

    def encode(self, model: Any, batch: "Tensor") -> dict[str, "Tensor"]:
        mean, std = model.posterior(batch)
        return {"mean": mean, "std": std}

    def mel_and_reconstruction(
        self, model: Any, sound: "Tensor", mean: "Tensor"
    ) -> tuple["Tensor", "Tensor"]:
        """(B, samples) and (B, T, C) -> the true log-mel and the decoded one, each (B, bins, frames)."""
        return model.log_mel(sound), model.decode(mean)

    def _latents(self) -> int:
        return math.ceil(ticks(self.duration, self.mel.sample_rate) / self.mel.latent_samples)


@dataclass(frozen=True, kw_only=True)
class AudioVae16k(AudioVae):
    checkpoint = Checkpoint(needs=("ext_weights/v1-16.pth",))
    mel = Mel(sample_rate=16_000, bins=80, fft_samples=1024, hop_samples=256, log_base=10)
    published_sizes: ClassVar = {"latent_channels": 20, "hidden_channels": 384, "layers_per_block": 2}


@dataclass(frozen=True, kw_only=True)
class AudioVae44k(AudioVae):
    checkpoint = Checkpoint(needs=("ext_weights/v1-44.pth",))
    mel = Mel(sample_rate=44_100, bins=128, fft_samples=2048, hop_samples=512, log_base=math.e)
    published_sizes: ClassVar = {"latent_channels": 40, "hidden_channels": 512, "layers_per_block": 2}
