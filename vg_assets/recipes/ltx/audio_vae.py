"""LTX-2's audio VAE, from a pipeline's `audio_vae/` folder or from one of Lightricks' files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from vg_assets.encoders.model_config import pipeline_part
from vg_assets.encoders.single_files import Part, opened_as
from vg_assets.encoders.spec import EncoderSpec, Runtime, TensorSpec
from vg_assets.encoders.tensor_files import count_layers
from vg_assets.encoders.video_vae import WEIGHTS_FILE
from vg_assets.encoders.weights import Checkpoint
from vg_assets.errors import VgAssetsError
from vg_assets.media.requests import StereoSound
from vg_assets.recipes.ltx.vae import STATISTICS

if TYPE_CHECKING:
    from torch import Tensor

    from vg_assets.recipes.ltx.networks.audio import AudioEncoder

SAMPLE_RATE, HOP_SAMPLES, FFT_SAMPLES = 16_000, 160, 1024
COMPRESSION = 4
"""Of both the mel's frames and its bands."""
_FIXED = {
    "sample_rate": SAMPLE_RATE,
    "mel_hop_length": HOP_SAMPLES,
    "in_channels": 2,
    "causality_axis": "height",
}


@dataclass(frozen=True, kw_only=True)
class LtxAudioVae(EncoderSpec):
    """The posterior's mode for the first `seconds` of a clip. `has_audio` is 0 where they are all silence."""

    seconds: float

    checkpoint: ClassVar[Checkpoint] = Checkpoint(
        needs=("audio_vae/config.json", f"audio_vae/{WEIGHTS_FILE}"), single_file=True
    )
    fast_paths: ClassVar = ()  # it is a thousandth of the video's work

    def request(self) -> StereoSound:
        return StereoSound(SAMPLE_RATE, self.seconds)

    def tensors(self) -> dict[str, TensorSpec]:
        config = self._part().config
        mel_frames = 1 + self.request().samples // HOP_SAMPLES
        dims = {
            "audio_channels": config["latent_channels"],
            "audio_frames": -(-mel_frames // COMPRESSION),
            "audio_bins": config["mel_bins"] // COMPRESSION,
        }
        return {"audio_mean": TensorSpec(dims), "has_audio": TensorSpec({}, "uint8")}

    def load(self, runtime: Runtime) -> AudioEncoder:
        from vg_assets.recipes.ltx.networks.audio import AudioEncoder

        return AudioEncoder(self._part(), FFT_SAMPLES, runtime.device)

    def encode(self, model: AudioEncoder, batch: Tensor) -> dict[str, Tensor]:
        return {"audio_mean": model(batch), "has_audio": batch.flatten(1).ne(0).any(1).byte()}

    def reader_info(self) -> dict[str, Any]:
        """Each pair of a channel and a band has its own statistics."""
        part, (channels, _, bands) = self._part(), self.tensors()["audio_mean"].shape
        mean, std = (part.tensor(name).values().astype(float) for name in ("latents_mean", "latents_std"))
        if len(mean) != channels * bands:
            raise VgAssetsError(f"{part} has {len(mean)} statistics for {channels} x {bands} latent values.")
        return {
            "audio_shift": mean.reshape(channels, bands).tolist(),
            "audio_scale": (1 / std).reshape(channels, bands).tolist(),
        }

    def _part(self) -> Part:
        if self.weights.path.is_file():
            return _single_file(self.weights.path)
        part = pipeline_part(
            self.weights.path / "audio_vae", "_class_name", "AutoencoderKLLTX2Audio", files=WEIGHTS_FILE
        )
        part.require(_FIXED)
        if 2 ** (len(part.config["ch_mult"]) - 1) != COMPRESSION:
            raise VgAssetsError(
                f"The VAE in {part} does not shorten sound by {COMPRESSION}, as LTX-2's does."
            )
        return part


def _single_file(path: Path) -> Part:
    rules = ((r"^audio_vae\.", ""), *STATISTICS)
    with opened_as(path, "LTX-2's audio VAE", "audio_vae", rules) as tensors:
        widths = [tensors[f"encoder.down.{level}.block.0.conv1.conv.weight"].shape[0] for level in range(3)]
        channels = tensors["encoder.conv_out.conv.weight"].shape[0] // 2
        config = {
            "base_channels": widths[0],
            "ch_mult": [width // widths[0] for width in widths],
            "num_res_blocks": count_layers(tensors, "encoder.down.0.block"),
            "latent_channels": channels,
            "mel_bins": tensors["latents_mean"].shape[0] // channels * COMPRESSION,
        }
    ours = {name: tensor for name, tensor in tensors.items() if name.startswith(("encoder.", "latents_"))}
    return Part(path, config, ours)
