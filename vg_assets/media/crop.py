"""The part of a picture that is kept, written as `1280x536+0+92 of 1280x720`, in upright, square pixels."""

import re

import numpy as np


def crop_text(width: int, height: int, margins: tuple[float, float, float, float]) -> str:
    """`margins` are the shares to remove at the left, top, right and bottom. Empty if that is nothing."""
    left, top, right, bottom = (
        round(share * side) for share, side in zip(margins, (width, height) * 2, strict=True)
    )
    kept = width - left - right, height - top - bottom
    return "" if kept == (width, height) else f"{kept[0]}x{kept[1]}+{left}+{top} of {width}x{height}"


def _numbers(crop: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", crop)))


def crop_size(crop: str) -> tuple[int, int]:
    width, height, *_ = _numbers(crop)
    return width, height


def crop_shares(crop: str) -> tuple[float, float, float, float]:
    """Left, top, width and height, as shares of the whole picture."""
    if not crop:
        return 0.0, 0.0, 1.0, 1.0
    width, height, left, top, whole_width, whole_height = _numbers(crop)
    return left / whole_width, top / whole_height, width / whole_width, height / whole_height


def size_after(size: tuple[int, int], crop: str) -> tuple[int, int]:
    """A picture may change its size mid-stream, so a crop counts as shares of it."""
    if not crop:
        return size
    width, height, _, _, whole_width, whole_height = _numbers(crop)
    return max(1, round(size[0] * width / whole_width)), max(1, round(size[1] * height / whole_height))


def size_before(size: tuple[int, int], crop: str) -> tuple[int, int]:
    """The size to scale a whole picture to, for its crop to have this size."""
    if not crop:
        return size
    width, height, _, _, whole_width, whole_height = _numbers(crop)
    return round(size[0] * whole_width / width), round(size[1] * whole_height / height)


def cropped(pixels: np.ndarray, crop: str) -> np.ndarray:
    """Of an upright (H, W, 3) picture at any scale."""
    if not crop:
        return pixels
    _, _, left, top, whole_width, whole_height = _numbers(crop)
    height, width = pixels.shape[:2]
    kept_width, kept_height = size_after((width, height), crop)
    left = min(round(left * width / whole_width), width - kept_width)
    top = min(round(top * height / whole_height), height - kept_height)
    return np.ascontiguousarray(pixels[top : top + kept_height, left : left + kept_width])
