"""Times each MMAudio encoder alone, at full size, beside the stock model with TF32 on.

    python -m benchmarks.mmaudio_encoders

`tuned` is the stock model under fp16 autocast with `torch.compile`: our own networks must beat that by a tenth
to be worth keeping. Errors are relative to the stock model in strict float32.
It wants a GPU: a CPU takes minutes for a clip.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmarks.mmaudio_stock import Stock, allow_tf32, write_random_checkpoints
from vg_assets.encoders.spec import EncoderSpec, Runtime
from vg_assets.encoders.weights import find_weights
from vg_assets.media.requests import FramesByTime, Sound
from vg_assets.recipes.mmaudio.audio_vae import AudioVae, AudioVae16k, AudioVae44k
from vg_assets.recipes.mmaudio.dfn_clip import ClipFrames, ClipText
from vg_assets.recipes.mmaudio.synchformer import Synchformer

ENCODERS: dict[str, tuple[Any, str]] = {
    "clip_frames": (ClipFrames, "clip"),
    "synchformer": (Synchformer, "sync"),
    "audio_vae_16k": (AudioVae16k, "audio_vae_16k"),
    "audio_vae_44k": (AudioVae44k, "audio_vae_44k"),
    "clip_text": (ClipText, "clip"),
}
STOCK_CLIPS = 8


def make_spec(encoder: str, paths: dict[str, Path], duration: float = 8) -> EncoderSpec:
    cls, model = ENCODERS[encoder]
    settings: dict[str, Any] = {} if cls is ClipText else {"duration": duration}
    if issubclass(cls, AudioVae):
        settings["normalize"] = True
    return cls(weights=find_weights(paths[model], cls.checkpoint), **settings)


def make_batch(spec: EncoderSpec, rows: int, device: str = "cpu") -> Any:
    """Seeded inputs that differ in more than their noise."""
    generator, request = torch.Generator(device).manual_seed(0), spec.request()

    def uniform(*shape: int) -> Tensor:
        return torch.rand(rows, *shape, generator=generator, device=device)

    if isinstance(request, Sound):
        phase = torch.arange(request.samples, device=device) * uniform(1)
        return 0.4 * phase.sin() + 0.2 * uniform(1) * (uniform(request.samples) - 0.5)
    if isinstance(request, FramesByTime):
        side = request.resize.height
        coarse = (
            uniform(request.count, 4, 4, 3).repeat_interleave(side // 4, 2).repeat_interleave(side // 4, 3)
        )
        return (200 * coarse + 55 * uniform(request.count, side, side, 3)).to(torch.uint8)
    return [f"{row} dogs bark" + " and a bell rings" * (row % 25) for row in range(rows)]


def stock_call(spec: EncoderSpec, stock: Stock, batch: Any) -> Callable[[], tuple[Tensor, ...]]:
    """The stock model on this batch, which is first brought to the form that it takes."""
    if isinstance(spec, ClipText):
        return lambda: (stock.text(batch),)
    if isinstance(spec, AudioVae):
        return lambda: stock.audio(batch)
    frames = batch.permute(0, 1, 4, 2, 3).contiguous() / 255
    model, frames = (stock.clip, frames) if isinstance(spec, ClipFrames) else (stock.sync, frames * 2 - 1)
    return lambda: (model(frames),)


def relative_error(found: Tensor, expected: Tensor) -> float:
    return float((found - expected).norm() / expected.norm())


def _timed(call: Callable[[], Any], device: str) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    if device != "cpu":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start, result


def _steady_seconds(call: Callable[[], Any], device: str) -> float:
    """The median of two seconds of calls: long enough for a GPU to reach its power limit."""
    _timed(call, device)
    times: list[float] = []
    while sum(times) < 2:
        times.append(_timed(call, device)[0])
    return statistics.median(times)


@torch.inference_mode()
def measure(encoder: str, paths: dict[str, Path], device: str) -> dict[str, float]:
    spec = make_spec(encoder, paths)
    rows, stock_rows = spec.batch_size, spec.batch_size if encoder == "clip_text" else STOCK_CLIPS
    inputs = make_batch(spec, max(rows, stock_rows), device)
    allow_tf32(False)
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats(device)
    figures: dict[str, float] = {"batch": rows}
    figures["load_s"], model = _timed(
        lambda: spec.load(Runtime(device, path="fused" if device != "cpu" else None)), device
    )
    figures["first_call_s"], outputs = _timed(lambda: spec.encode(model, inputs[:rows]), device)
    figures["ms_a_row"] = 1000 * _steady_seconds(lambda: spec.encode(model, inputs[:rows]), device) / rows
    if device != "cpu":
        figures["peak_gb"] = torch.cuda.max_memory_allocated(device) / 1e9

    stock = Stock(paths, device, audio_vae=ENCODERS[encoder][1])
    exact = stock_call(spec, stock, inputs[:rows])()
    figures["error"] = max(map(relative_error, outputs.values(), exact))
    allow_tf32(True)
    figures["stock_error"] = max(map(relative_error, stock_call(spec, stock, inputs[:rows])(), exact))
    usual = stock_call(spec, stock, inputs[:stock_rows])
    figures["stock_ms_a_row"] = 1000 * _steady_seconds(usual, device) / stock_rows
    figures["ratio"] = figures["stock_ms_a_row"] / figures["ms_a_row"]
    if not isinstance(spec, AudioVae):  # ours is the stock model
        for block in _blocks(spec, stock):
            block.compile()
        with torch.autocast(device, torch.float16):
            figures["tuned_first_call_s"], tuned = _timed(usual, device)
            figures["tuned_ms_a_row"] = 1000 * _steady_seconds(usual, device) / stock_rows
        shared = min(rows, stock_rows)
        figures["tuned_error"] = relative_error(tuned[0][:shared], exact[0][:shared])
        figures["ratio_to_tuned"] = figures["tuned_ms_a_row"] / figures["ms_a_row"]
    allow_tf32(False)
    return figures


def _blocks(spec: EncoderSpec, stock: Stock) -> Iterable[torch.nn.Module]:
    if isinstance(spec, Synchformer):
        return stock.sync_model.blocks
    tower = stock.clip_model.visual if isinstance(spec, ClipFrames) else stock.clip_model
    return tower.transformer.resblocks


def run(encoders: Iterable[str] = ENCODERS, paths: dict[str, Path] | None = None) -> dict[str, Any]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with tempfile.TemporaryDirectory() as folder:
        paths = paths or write_random_checkpoints(Path(folder))
        figures = {encoder: measure(encoder, paths, device) for encoder in encoders}
    return {"device": torch.cuda.get_device_name() if device == "cuda" else "cpu", **figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ENCODERS, default=ENCODERS)
    print(json.dumps(run(parser.parse_args().only), indent=2))
