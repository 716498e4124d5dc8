"""The usual way to do each whole job, written plainly. Each returns its times and its first rows.

Each has a twin, `*_truth`, that gives those rows in strict float32.
"""

import os
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from tensordict import TensorDict
from torch.utils.data import DataLoader, Dataset

from benchmarks.mmaudio_stock import allow_tf32, load_stock
from benchmarks.usual_decoding import Clips, SoundWindows, frames_by_stride, frames_by_time
from benchmarks.workloads import Workload

Models = dict[str, Path]
Rows = dict[str, np.ndarray]
KEPT_ROWS = 2
FPS = {"cogvideox": 8, "wan": 16, "wan-5b": 24, "ltx-2": 24}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _figures(started: float, marks: list[tuple[float, int]], rows: dict[str, np.ndarray]) -> dict[str, Any]:
    """`marks` are times with the clips done by then. The steady rate runs from the first to the last."""
    (first, before), (last, done) = marks[0], marks[-1]
    return {
        "clips": done,
        "first_row_seconds": first - started,
        "seconds_a_clip": (last - first) / (done - before),
        "whole_seconds": time.time() - started,
        "rows": rows,
    }


def _items(load: Workload, files: list[Path]) -> Dataset:
    return (SoundWindows if load.is_sound else Clips)(files, load.recipe[-3:])


def _encode(
    stock: Any, batch: dict, captions: list[list[str]], autocast: Any = None
) -> dict[str, torch.Tensor]:
    mean, std = stock.audio(batch["audio"].to(DEVICE))
    rows = {"mean": mean.cpu(), "std": std.cpu()}
    with autocast or nullcontext():
        if "clip" in batch:
            rows["clip_features"] = stock.clip(batch["clip"].to(DEVICE)).float().cpu()
            rows["sync_features"] = stock.sync(batch["sync"].to(DEVICE)).float().cpu()
        rows["text_features"] = stock.text([captions[file][0] for file in batch["file"]]).float().cpu()
    return rows


@torch.inference_mode()
def mmaudio(
    started: float, load: Workload, models: Models, files: list[Path], out: Path, *, skilled: bool = False
) -> dict[str, Any]:
    """MMAudio's loop. `skilled` adds bfloat16 autocast and `torch.compile`, as a practised user would."""
    items, captions = _items(load, files), load.captions()
    size = min(8, max(1, len(items) // 3))
    batches = iter(DataLoader(items, size, num_workers=os.cpu_count() or 1))
    stock = load_stock(models, DEVICE, load.audio_vae)
    allow_tf32(True)
    if skilled:
        for block in (*stock.clip_model.visual.transformer.resblocks, *stock.sync_model.blocks):
            block.compile()
    out.mkdir(parents=True)
    marks = []
    for number, batch in enumerate(batches):
        autocast = torch.autocast(DEVICE, torch.bfloat16) if skilled else None
        torch.save(_encode(stock, batch, captions, autocast), out / f"{number:06d}.pth")
        marks.append((time.time(), min(len(items), (number + 1) * size)))
    saved = [torch.load(file, weights_only=True) for file in sorted(out.glob("*.pth"))]
    merged = {name: torch.cat([each[name] for each in saved]) for name in saved[0]}
    TensorDict(merged).memmap_(str(out / "memmap"))
    return _figures(started, marks, {name: value[:KEPT_ROWS].numpy() for name, value in merged.items()})


@torch.inference_mode()
def mmaudio_truth(load: Workload, models: Models, files: list[Path]) -> Rows:
    allow_tf32(False)
    batch = next(iter(DataLoader(_items(load, files), KEPT_ROWS)))
    rows = _encode(load_stock(models, DEVICE, load.audio_vae), batch, load.captions())
    return {name: value.numpy() for name, value in rows.items()}


def _frames(load: Workload, file: Path) -> torch.Tensor:
    if load.recipe == "scepter":
        return frames_by_stride(file, *load.shape)
    return frames_by_time(file, *load.shape, FPS[load.recipe])


def video(started: float, load: Workload, models: Models, files: list[Path], out: Path) -> dict[str, Any]:
    """Stock diffusers, a clip at a time, decoding in between."""
    from benchmarks.video_stock import load_stock

    encode, marks = load_stock(load.family, *models.values(), DEVICE, tiling=load.recipe == "scepter"), []
    out.mkdir(parents=True)
    for number, file in enumerate(files):
        mean, std = encode(_frames(load, file))
        torch.save({"mean": mean.cpu(), "std": std.cpu()}, out / f"{number:06d}.pth")
        marks.append((time.time(), number + 1))
    first = torch.load(out / "000000.pth", weights_only=True)
    return _figures(started, marks, {name: value[None].numpy() for name, value in first.items()})


@torch.inference_mode()
def video_truth(load: Workload, models: Models, files: list[Path]) -> Rows:
    from benchmarks.video_stock import CLASSES

    allow_tf32(False)
    vae = CLASSES[load.family].from_pretrained(*models.values(), subfolder="vae").to(DEVICE)
    vae.use_tiling = load.recipe == "scepter"
    pixels = _frames(load, files[0]).to(DEVICE).movedim(-1, 0).contiguous()[None] / 127.5 - 1
    posterior = vae.encode(pixels).latent_dist
    names = ("mean",) if load.recipe == "ltx-2" else ("mean", "std")
    return {name: getattr(posterior, name).cpu().numpy() for name in names}


def _text_states(folder: Path) -> Any:
    """A function from a batch of captions to each one's states, cut to its own tokens."""
    from transformers import AutoTokenizer, CLIPTextModel

    tokenizer, model = AutoTokenizer.from_pretrained(folder), CLIPTextModel.from_pretrained(folder).to(DEVICE)

    def encode(captions: list[str]) -> list[np.ndarray]:
        tokens = tokenizer(captions, padding=True, return_tensors="pt").to(DEVICE)
        states, lengths = model(**tokens).last_hidden_state.cpu(), tokens.attention_mask.sum(1).tolist()
        return [state[:length].numpy() for state, length in zip(states, lengths, strict=True)]

    return encode


@torch.inference_mode()
def opensora(started: float, load: Workload, models: Models, files: list[Path], out: Path) -> dict[str, Any]:
    """Decode each whole video to count its frames; one text batch a video."""
    import datasets

    encode, rows, marks = _text_states(models["text"]), [], []
    for number, (file, captions) in enumerate(zip(files, load.captions(), strict=False)):
        with av.open(file) as container:
            frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
        if len(frames) <= 600:
            rows += [{"video_file": file.name, "text_latent_states": states} for states in encode(captions)]
        marks.append((time.time(), number + 1))
    datasets.Dataset.from_list(rows).save_to_disk(out)
    return _figures(started, marks, {"text_latent_states": rows[0]["text_latent_states"][None]})


@torch.inference_mode()
def opensora_truth(load: Workload, models: Models, files: list[Path]) -> Rows:
    return {"text_latent_states": _text_states(models["text"])(load.captions()[0])[0][None]}
