"""Turns stored posteriors into what a transformer takes, by the `reader` facts of a version's manifest."""

from typing import Any

import numpy as np
import torch

from vg_assets.training.stored import Memmaps, new_tensor

FLOAT = np.dtype("f4")


class Latents:
    def __init__(self, facts: dict[str, Any], task: str) -> None:
        self._by_channel: dict[str, np.ndarray] = {
            name: np.asarray(facts[name], FLOAT).reshape(-1, 1, 1, 1)
            for name in ("shift", "scale", "image_scale")
            if name in facts
        }
        self._by_band = {
            name: np.asarray(facts[f"audio_{name}"], FLOAT)[:, None]
            for name in ("shift", "scale")
            if f"audio_{name}" in facts
        }
        self._mask_channels: int = facts.get("image_mask_channels", 0)
        self._frame_multiple: int = facts.get("latent_frame_multiple", 1)
        self._first_frame = task == "i2v" and facts.get("image_condition") == "first_latent_frame"

    @property
    def form(self) -> tuple[int, int, bool]:
        """What decides the keys and shapes of a batch, beside the stored tensors."""
        return self._mask_channels, self._frame_multiple, self._first_frame

    def gather(
        self, tensors: Memmaps, places: np.ndarray, random: np.random.Generator, pin_memory: bool
    ) -> dict[str, torch.Tensor]:
        latent = tensors.take("mean", places, pin_memory)
        batch = {}
        if self._first_frame:
            batch["image_latent"] = _copy(latent.numpy()[:, :, :1], pin_memory)
            self._normalize(batch["image_latent"].numpy(), "scale", None, random)
        self._normalize(latent.numpy(), "scale", tensors["std"][places] if "std" in tensors else None, random)
        if missing := -latent.shape[2] % self._frame_multiple:
            # As CogVideoX's own trainer does it. Its pipeline drops such frames before it decodes.
            latent = _copy(latent.numpy()[:, :, [0] * missing + list(range(latent.shape[2]))], pin_memory)
        if "image_mean" in tensors:
            image = tensors["image_mean"][places]
            std = tensors["image_std"][places] if "image_std" in tensors else None
            self._normalize(image, "image_scale", std, random)
            batch["image_latent"] = self._condition(image, latent.shape, pin_memory)
        if "audio_mean" in tensors:
            batch["audio_latent"] = tensors.take("audio_mean", places, pin_memory)
            values = batch["audio_latent"].numpy()
            values -= self._by_band["shift"]
            values *= self._by_band["scale"]
            batch["has_audio"] = tensors.take("has_audio", places, pin_memory).view(torch.bool)
        return {"video_latent": latent, **batch}

    def _normalize(
        self, mean: np.ndarray, scale: str, std: np.ndarray | None, random: np.random.Generator
    ) -> None:
        """In place: sample around `mean` unless `std` is None, then shift and scale."""
        if std is not None:
            noise = random.standard_normal(mean.shape, FLOAT)
            noise *= std
            mean += noise
        mean -= self._by_channel["shift"]
        mean *= self._by_channel[scale]

    def _condition(self, image: np.ndarray, shape: torch.Size, pin_memory: bool) -> torch.Tensor:
        """What the diffusers pipeline joins to the noisy latent's channels, as B x C x F x H x W."""
        # A mask of the first frame may come before the channels. Zeros follow a condition of one frame.
        mask = self._mask_channels
        condition = new_tensor((shape[0], mask + shape[1], *shape[2:]), FLOAT, pin_memory)
        values = condition.numpy()
        values.fill(0)
        values[:, :mask, 0] = 1
        values[:, mask:, : image.shape[2]] = image
        return condition


def _copy(values: np.ndarray, pin_memory: bool) -> torch.Tensor:
    tensor = new_tensor(values.shape, FLOAT, pin_memory)
    tensor.numpy()[:] = values
    return tensor
