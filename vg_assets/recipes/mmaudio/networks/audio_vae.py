"""diffusers' MMAudio VAE, filled from MMAudio's own checkpoints. It is cheap, so it stays in float32."""

import math
from functools import cached_property
from pathlib import Path

import torch
from diffusers.models.autoencoders import autoencoder_mmaudio as mmaudio
from torch import Tensor, nn

from vg_assets.encoders.loading import fill, pick_tensors, read_checkpoint
from vg_assets.recipes.mmaudio.shapes import Mel


def empty_autoencoder(mel: Mel, sizes: dict[str, int]) -> nn.Module:
    with torch.device("meta"):
        return mmaudio.MMAudioAutoencoder(mel_bins=mel.bins, channel_multipliers=(1, 2, 4), **sizes)


class AudioVaeNetwork:
    def __init__(self, path: Path, mel: Mel, sizes: dict[str, int], device: str) -> None:
        self._path, self._device, self._log_base = path, device, mel.log_base
        self._natural_log_mel = mmaudio.MMAudioMelSpectrogram(
            mel.sample_rate, mel.fft_samples, mel.bins, mel.hop_samples
        ).to(device)
        self._autoencoder = empty_autoencoder(mel, sizes)
        shapes = dict.fromkeys(("data_mean", "data_std"), (1, mel.bins, 1))
        statistics = pick_tensors(read_checkpoint(path), shapes, path)
        self._mel_mean, self._mel_std = (value.to(device, torch.float32) for value in statistics.values())
        self._encoder = self._load("encoder")

    def log_mel(self, sound: Tensor) -> Tensor:
        """(B, samples) -> (B, bins, frames)"""
        return self._natural_log_mel(sound) / math.log(self._log_base)

    def posterior(self, sound: Tensor) -> tuple[Tensor, Tensor]:
        """(B, samples) -> the mean and the standard deviation, each (B, T, C)"""
        moments = self._encoder((self.log_mel(sound) - self._mel_mean) / self._mel_std)
        posterior = mmaudio.DiagonalGaussianDistribution(moments)
        return posterior.mean.mT.contiguous(), posterior.std.mT.contiguous()

    def decode(self, latents: Tensor) -> Tensor:
        """(B, T, C) -> (B, bins, frames)"""
        return self._decoder(latents.mT) * self._mel_std + self._mel_mean

    @cached_property
    def _decoder(self) -> nn.Module:
        """The larger half of the checkpoint, which only previews need."""
        return self._load("decoder")

    def _load(self, name: str) -> nn.Module:
        half = self._autoencoder.get_submodule(name)
        fill(half, self._path, self._device, f"{name}.")
        # The published weights are raw, and diffusers expects them normalized.
        for layer in half.modules():
            if isinstance(layer, nn.Conv1d):
                rms = layer.weight.square().mean((1, 2), keepdim=True).sqrt()
                weight = layer.weight / (1e-4 + rms) / math.sqrt(layer.weight[0].numel())
                layer.weight = nn.Parameter(weight, requires_grad=False)
        return half
