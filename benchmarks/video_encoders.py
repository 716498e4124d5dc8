"""Times the video VAEs beside stock diffusers on a GPU, and gives the error of both against strict float32.

python -m benchmarks.video_encoders
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.video_stock import Family, load_stock, write_full_size_vae
from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.weights import find_weights
from vg_assets.media.requests import FramesByTime, Resize
from vg_assets.recipes.cogvideox.vae import CogVideoXVae
from vg_assets.recipes.wan.vae import WanVae

DEVICE = "cuda:0"
RECIPES: dict[Family, Any] = {"cogvideox": (CogVideoXVae, (49, 480, 720)), "wan": (WanVae, (81, 480, 832))}


def make_clip(frames: int, height: int, width: int, seed: int) -> Tensor:
    """Moving shapes at three scales, under grain, as uint8 (T, H, W, 3)."""
    generator = torch.Generator(DEVICE).manual_seed(seed)
    clip = torch.full((1, 3, frames, height, width), 127.5, device=DEVICE)
    for cell_frames, cell_pixels, strength in ((16, 120, 70), (4, 24, 35), (2, 4, 20), (1, 1, 4)):
        cells = (frames // cell_frames + 1, height // cell_pixels + 1, width // cell_pixels + 1)
        noise = torch.randn(1, 3, *cells, generator=generator, device=DEVICE)
        clip += strength * F.interpolate(noise, clip.shape[2:], mode="trilinear")
    return clip[0].movedim(0, -1).clamp(0, 255).byte().contiguous()


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = call()
    torch.cuda.synchronize()
    return result, time.perf_counter() - start


def measure(
    load: Callable[[], Callable[[Tensor], tuple[Tensor, ...]]],
    clips: list[Tensor],
    expected: tuple[Tensor, ...],
) -> dict[str, float]:
    """The first clip pays for the start and gives the error. The others give the rate."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    encode, load_seconds = timed(load)
    first, first_seconds = timed(partial(encode, clips[0]))
    seconds = [timed(partial(encode, clip))[1] for clip in clips[1:]]
    errors = [
        ((ours - truth).norm() / truth.norm()).item() for ours, truth in zip(first, expected, strict=True)
    ]
    return {
        "ms_a_clip": 1000 * statistics.median(seconds),
        "mean_error": errors[0],
        "std_error": errors[1],
        "load_seconds": load_seconds,
        "first_clip_seconds": first_seconds,
        "peak_gb": torch.cuda.max_memory_allocated() / 1e9,
    }


@torch.inference_mode()
def run(family: Family, clip_count: int = 4) -> dict[str, Any]:
    cls, (frames, height, width) = RECIPES[family]
    clips = [make_clip(frames, height, width, seed) for seed in range(clip_count)]
    with tempfile.TemporaryDirectory() as scratch, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        folder = write_full_size_vae(Path(scratch), family)
        request = FramesByTime(frames, 8, Resize(height, width, "cover"))
        spec = cls(weights=find_weights(folder, cls.checkpoint), frames=request, frame_count=frames)

        def load(runtime: Runtime) -> Callable[[Tensor], tuple[Tensor, ...]]:
            model = spec.load(runtime)
            return lambda clip: tuple(batch[0] for batch in spec.encode(model, clip[None]).values())

        expected = load(Runtime(DEVICE, "float32"))(clips[0])
        ours = measure(lambda: load(Runtime(DEVICE, path="fused")), clips, expected)
        stock = measure(lambda: load_stock(family, folder, DEVICE), clips, expected)
    speedup = stock["ms_a_clip"] / ours["ms_a_clip"]
    return {"gpu": torch.cuda.get_device_name(), "stock": stock, "ours": ours, "speedup": speedup}


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU.")
    print(json.dumps({family: run(family) for family in RECIPES}, indent=2))
