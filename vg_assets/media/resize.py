"""Gives the pixels of torchvision's `v2.Resize` and `v2.CenterCrop`, without their slow import."""

import math

import numpy as np
import torch

from vg_assets.media.requests import Resize

_WORTHWHILE = 1.1  # a smaller crop saves less than the second call costs
# What `interpolate(antialias=True)` calls. Unlike it, they take a factor together with a size.
_KERNELS = {
    "bicubic": torch.ops.aten._upsample_bicubic2d_aa.default,
    "bilinear": torch.ops.aten._upsample_bilinear2d_aa.default,
}


def resize(rgb: np.ndarray, shown_size: tuple[int, int], target: Resize) -> np.ndarray:
    """uint8 (H, W, 3) to the target's size. `shown_size` is width and height in square pixels.

    torch scales along the rows, rounds, and scales along the columns. Taking the two passes apart gives the same
    pixels, and lets each leave out most of what the crop would drop.
    """
    width, height = scaled_size(shown_size, target)
    top, left = _margins(height, width, target)
    if width > _WORTHWHILE * target.width and rgb.shape[1] > width:
        rgb = _scale(rgb, len(rgb), width, target, columns=left + target.width)[:, left:]
        return _scale(rgb, height, target.width, target)[top : top + target.height]
    if height > _WORTHWHILE * target.height and len(rgb) > height and rgb.shape[1] != width:
        step = len(rgb) / height  # the filter reaches two steps to each side
        first, last = max(int((top - 2) * step) - 1, 0), int((top + target.height + 2) * step) + 2
        narrow = np.zeros((len(rgb), width, 3), np.uint8)
        narrow[first:last] = _scale(rgb[first:last], len(rgb[first:last]), width, target)
        rgb = narrow
    return crop_centre(_scale(rgb, height, width, target), target)


def scaled_size(shown_size: tuple[int, int], target: Resize) -> tuple[int, int]:
    """Width and height before the crop: 1280x720 covers 224x224 at 398x224."""
    if target.fit == "squash":
        return target.width, target.height
    width, height = shown_size
    least_width, least_height = (max(side, target.short_side or 0) for side in (target.width, target.height))
    if width * least_height > height * least_width:
        return width * least_height // height, least_height
    return least_width, height * least_width // width


def crop_centre(rgb: np.ndarray, target: Resize) -> np.ndarray:
    top, left = _margins(rgb.shape[0], rgb.shape[1], target)
    return rgb[top : top + target.height, left : left + target.width]


def _margins(height: int, width: int, target: Resize) -> tuple[int, int]:
    whole = math.floor if target.floor_crop else round
    return whole((height - target.height) / 2), whole((width - target.width) / 2)


def _scale(
    rgb: np.ndarray, height: int, width: int, target: Resize, columns: int | None = None
) -> np.ndarray:
    """The first `columns` of the scaled frame. It cannot start later, as the filter's phase would shift."""
    if rgb.shape[:2] == (height, width):
        return rgb
    # torch takes the inverse of the factor, and only the exact step is sure to give the same weights.
    factor = width / rgb.shape[1]
    if columns is None or 1 / factor != rgb.shape[1] / width:
        size, factors = (height, width), (None, None)
    else:
        size, factors = (height, columns), (None, factor)
    channels_last = torch.from_numpy(np.ascontiguousarray(rgb))[None].permute(
        0, 3, 1, 2
    )  # has the fast kernel
    scaled = _KERNELS[target.interpolation](channels_last, size, False, *factors)
    return scaled[0].permute(1, 2, 0).numpy()[:, :columns]
