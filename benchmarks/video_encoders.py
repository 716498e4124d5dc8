"""Times the video VAEs on a GPU, beside stock diffusers as it is and tuned. Errors are against strict float32.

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
from torch import Tensor

from benchmarks.video_stock import Family, load_stock, write_full_size_vae
from vg_assets.doctor.samples import sample_frames
from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.weights import find_weights
from vg_assets.media.requests import FramesByTime, Resize
from vg_assets.recipes.cogvideox.vae import CogVideoXVae
from vg_assets.recipes.wan.vae import WanVae

DEVICE = "cuda:0"
RECIPES: dict[Family, Any] = {"cogvideox": (CogVideoXVae, (49, 480, 720)), "wan": (WanVae, (81, 480, 832))}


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
    clips = [
        torch.from_numpy(sample_frames(frames, height, width, seed)).to(DEVICE) for seed in range(clip_count)
    ]
    with tempfile.TemporaryDirectory() as scratch, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        folder = write_full_size_vae(Path(scratch), family)
        request = FramesByTime(frames, 8, Resize(height, width, "cover"))
        spec = cls(weights=find_weights(folder, cls.checkpoint), frames=request, frame_count=frames)

        def load(runtime: Runtime) -> Callable[[Tensor], tuple[Tensor, ...]]:
            model = spec.load(runtime)
            return lambda clip: tuple(batch[0] for batch in spec.encode(model, clip[None]).values())

        expected = load(Runtime(DEVICE, "float32"))(clips[0])
        contestants = {
            "fused": lambda: load(Runtime(DEVICE, path="fused")),
            "fp16": lambda: load(Runtime(DEVICE, path="fp16")),
            "stock": lambda: load_stock(family, folder, DEVICE),
            "tuned": lambda: load_stock(family, folder, DEVICE, tuned=True),
        }
        figures = {name: measure(start, clips, expected) for name, start in contestants.items()}
    ratios = {
        f"ratio_to_{name}": figures[name]["ms_a_clip"] / figures["fused"]["ms_a_clip"]
        for name in ("stock", "tuned")
    }
    return {"gpu": torch.cuda.get_device_name(), **figures, **ratios}


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU.")
    print(json.dumps({family: run(family) for family in RECIPES}, indent=2))
