"""The log-mel spectrogram that LTX-2's audio VAE was trained on, and diffusers' encoder."""

from dataclasses import replace

import torch.nn.functional as F
from diffusers import AutoencoderKLLTX2Audio
from torch import Tensor
from torchaudio.transforms import MelSpectrogram

from vg_assets.encoders.networks.parts import load_diffusers
from vg_assets.encoders.single_files import Part

QUIETEST = 1e-5


class AudioEncoder:
    def __init__(self, part: Part, fft_samples: int, device: str) -> None:
        unused = ("decoder", "latents_mean", "latents_std")
        self.stock = load_diffusers(AutoencoderKLLTX2Audio, replace(part, without=unused)).to(device)
        config = self.stock.config
        self.mel = MelSpectrogram(
            config.sample_rate,
            fft_samples,
            hop_length=config.mel_hop_length,
            n_mels=config.mel_bins,
            power=1.0,
            norm="slaney",
            mel_scale="slaney",
        ).to(device)

    def __call__(self, sound: Tensor) -> Tensor:
        """(B, 2, samples) to the posterior's mode, (B, C, T, bands / 4)."""
        frames = 1 + sound.shape[-1] // self.mel.hop_length
        # The first and last window mirror half their length, which one frame of a still may not fill.
        sound = F.pad(sound, (0, max(self.mel.n_fft // 2 + 1 - sound.shape[-1], 0)))
        mel = self.mel(sound)[..., :frames].clamp_min(QUIETEST).log()
        return self.stock.encode(mel.transpose(2, 3).contiguous()).latent_dist.mode()
