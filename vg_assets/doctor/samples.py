"""Made-up inputs for any encoder. They are never flat: a GPU multiplies zeros faster, and rounds them exactly."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from vg_assets.encoders.spec import EncoderSpec
from vg_assets.extract.tasks import CaptionedClip
from vg_assets.media.requests import FramesByStride, Sound, StereoSound

_WORDS = "a dog runs along the beach while waves break and two children laugh under an orange evening sky"
_SCALES = ((16, 120, 70), (4, 24, 35), (2, 4, 20), (1, 1, 4))
"""Of the shapes in a clip: how many frames they last, their size in pixels, and their contrast."""


def sample_input(spec: EncoderSpec, seed: int) -> Any:
    """What a worker would give this encoder for one row."""
    random, request = np.random.default_rng(seed), spec.request()
    caption = " ".join(random.choice(_WORDS.split(), random.integers(10, 60)))
    if request is None:
        return caption
    if isinstance(request, Sound | StereoSound):
        tones = np.sin(np.arange(request.samples) * random.uniform(0.01, 0.5, (4, 1))).mean(0)
        shape = (2, request.samples) if isinstance(request, StereoSound) else (request.samples,)
        array = (0.6 * tones + random.normal(0, 0.05, shape)).astype(np.float32)
    else:
        if isinstance(request, FramesByStride):
            count = len(request.choose(request.skip_start + request.max_count + request.skip_end))
        else:
            count = request.count
        array = sample_frames(count, request.resize.height, request.resize.width, seed)
    return CaptionedClip(caption, array) if spec.inputs == "both" else array


def sample_frames(count: int, height: int, width: int, seed: int) -> np.ndarray:
    """Moving shapes at three scales, under grain, as uint8 (T, H, W, 3)."""
    generator = torch.Generator().manual_seed(seed)
    clip = torch.full((1, 3, count, height, width), 127.5)
    for frames, pixels, contrast in _SCALES:
        noise = torch.randn(
            1, 3, count // frames + 1, height // pixels + 1, width // pixels + 1, generator=generator
        )
        clip.add_(F.interpolate(noise, clip.shape[2:], mode="trilinear"), alpha=contrast)
    return clip[0].movedim(0, -1).clamp_(0, 255).byte().contiguous().numpy()
