"""Turns stored latents back into pictures, as far as the device can afford."""

import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vg_assets.errors import VgAssetsError
from vg_assets.extract.compute import Compute
from vg_assets.extract.pools import local_devices, usable_cores, worker_config
from vg_assets.extract.tasks import Feature
from vg_assets.stages.encode.features import Features
from vg_assets.store.manifest import FeatureEntry

if TYPE_CHECKING:
    from vg_assets.extract.device import Device

VIDEO, AUDIO = "video_latents", "audio_latents"
MOST_FRAMES = sys.maxsize
CPU_PIXELS, CPU_WORK = 250_000, 1e14
"""What a CPU may reconstruct, over all rows: in pixels, and in pixels times bytes of weights."""


def same_feature(features: Features, entry: FeatureEntry) -> Feature:
    """The config's feature, if it is still the one that computed the entry."""
    is_known = entry.asset in features.split.dataset.assets
    feature = features.get(entry.asset, entry.bucket) if is_known else None
    if feature is None or feature.fingerprint != entry.fingerprint:
        raise VgAssetsError(f"the settings or weights of {entry.asset} are no longer this version's")
    return feature


def has_decoder(feature: Feature) -> bool:
    method = "reconstruct" if feature.asset == VIDEO else "mel_and_reconstruction"
    return hasattr(feature.spec, method) and getattr(feature.spec, "has_decoder", True)


def shortfall(frames: int) -> str:
    """The note for a reconstruction of only so many frames."""
    what = f"The reconstruction stops after frame {frames}" if frames else "No reconstruction"
    return f"{what}: without a GPU here, the VAE's decoder would take too long."


class LatentDecoder:
    """Runs on the first of the devices. Models load when they are first needed."""

    def __init__(self, compute: Compute, output: Path) -> None:
        self._compute, self._output = compute, output

    @cached_property
    def _device(self) -> "Device":
        from vg_assets.extract.device import Device

        device = local_devices(self._compute)[0]
        return Device(worker_config(self._compute, self._output, device, usable_cores()))

    def affordable_frames(self, feature: Feature, shapes: Sequence[Sequence[int]]) -> int:
        """For clips of these frames, heights and widths. Decoders are causal, so they can stop early."""
        if self._device.is_gpu:
            return MOST_FRAMES
        weight_bytes = sum(file.stat().st_size for file in feature.spec.weights.files)
        for frames in (MOST_FRAMES, 9, 1):
            pixels = sum(min(count, frames) * height * width for count, height, width in shapes)
            if pixels <= CPU_PIXELS and pixels * weight_bytes <= CPU_WORK:
                return frames
        return 0

    def video(self, feature: Feature, mean: np.ndarray, frames: int, of: int) -> Any:
        """The first `frames` of a clip `of` so many, as a tensor of 3 x frames x height x width, in -1..1."""
        spec: Any = feature.spec
        mean = mean[:, : (frames - 1) * (mean.shape[1] - 1) // max(of - 1, 1) + 1]
        return self._run(feature, spec.reconstruct, mean)[0].half().cpu()

    def mels(self, feature: Feature, sound: np.ndarray, mean: np.ndarray) -> list[np.ndarray]:
        """The sound's mel spectrogram, and its reconstruction."""
        spec: Any = feature.spec
        pair = self._run(feature, spec.mel_and_reconstruction, sound, mean)
        return [mel[0].float().cpu().numpy() for mel in pair]

    def _run(self, feature: Feature, method: Callable[..., Any], *rows: np.ndarray) -> Any:
        import torch

        where = "cuda" if self._device.is_gpu else "cpu"
        with self._device.active():
            model = self._device.model(feature, feature.precision)
            return method(model, *(torch.tensor(row[None], device=where) for row in rows))

    def close(self) -> None:
        if "_device" in vars(self):
            self._device.unload()
