"""Which part of a source an encoder takes, in the picture and in time."""

from typing import Any

import numpy as np
from pydantic import TypeAdapter

from vg_assets.media.requests import FramesByStride, FramesByTime, Request, Resize
from vg_assets.store.manifest import Manifest

_REQUEST: TypeAdapter[Request] = TypeAdapter(Request)


def requests_of(manifest: Manifest, bucket: str) -> dict[Request, list[str]]:
    """What the version's encoders asked of a clip in this bucket, each with the assets that asked."""
    found: dict[Request, list[str]] = {}
    for entry in manifest.features:
        if entry.input and entry.bucket == bucket:
            found.setdefault(_REQUEST.validate_python(entry.input), []).append(entry.asset)
    return found


def kept_shares(width: Any, height: Any, resize: Resize) -> tuple[Any, Any]:
    """The shares of a picture's width and height that the centre crop keeps. Takes numbers or arrays."""
    if resize.fit == "squash":
        return width / width, height / height
    least_width, least_height = (max(side, resize.short_side or 0) for side in (resize.width, resize.height))
    scale = np.maximum(least_width / width, least_height / height)
    return resize.width / (width * scale), resize.height / (height * scale)


def used_span(request: Request, frames: int, fps: float) -> tuple[float, float]:
    """From when to when the request takes of a clip, in seconds from the clip's or its window's start."""
    if isinstance(request, FramesByTime):
        return 0.0, request.count / request.fps
    if isinstance(request, FramesByStride):
        chosen = request.choose(frames)
        return (chosen[0] / fps, min(chosen[-1] + chosen.step, frames) / fps) if chosen and fps else (0, 0)
    return 0.0, request.samples / request.sample_rate
