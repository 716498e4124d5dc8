"""Saves a batch for people to watch, as CogVideo's `log_video` does."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import interpolate

from vg_assets.errors import VgAssetsError
from vg_assets.media.write import write_video
from vg_assets.review.files import GRID, LATENTS, row_file, write_captions
from vg_assets.training.ranks import current_rank

GRID_SIDE_PIXELS = 2048
"""Many hardware decoders refuse much larger video."""

Batch = torch.Tensor | np.ndarray | Sequence[torch.Tensor | np.ndarray]
"""B x C x F x H x W, or a list of C x F x H x W whose sizes may differ."""


@torch.no_grad()
def log_video(
    folder: str | Path,
    captions: Sequence[str],
    *,
    inputs: Batch | None = None,
    reconstructions: Batch | None = None,
    samples: Batch | None = None,
    latents: Batch | None = None,
    decode: Callable[[torch.Tensor], torch.Tensor] | None = None,
    fps: float | Sequence[float] = 8,
    only_log_video_latents: bool = False,
) -> list[Path]:
    """Write `captions.txt`, `inputs/000000.mp4` and the like, and `grid.mp4`. Return the files.

    Pixels are in -1..1. Without `reconstructions`, `decode` makes them from `latents`, in batches of one.
    `only_log_video_latents` writes the captions and `latent.pt`. Ranks other than 0 do nothing.
    """
    if current_rank() != 0:
        return []
    folder = Path(folder)
    given = {"inputs": inputs, "reconstructions": reconstructions, "samples": samples}
    rates = np.asarray(fps if np.ndim(fps) else [fps] * len(captions), dtype=float).tolist()
    for name, batch in {**given, "latents": latents, "fps": rates}.items():
        if batch is not None and len(batch) != len(captions):
            raise VgAssetsError(f"There are {len(captions)} captions, but {name} has {len(batch)} rows.")
    if not all(rate > 0 for rate in rates):
        raise VgAssetsError(f"fps is {fps}; it must be above 0.")
    if latents is None and (only_log_video_latents or decode):
        raise VgAssetsError("`decode` and `only_log_video_latents` need `latents`.")
    if latents is not None and only_log_video_latents:
        return [write_captions(folder, captions), _write_latents(folder, latents)]

    columns: dict[str, Any] = given
    if reconstructions is None and latents is not None and decode:
        columns["reconstructions"] = (decode(torch.as_tensor(latent)[None])[0] for latent in latents)
    clips = {name: [_frames(name, x) for x in batch] for name, batch in columns.items() if batch is not None}
    if not clips or not len(captions):
        raise VgAssetsError("Nothing to show: give inputs, reconstructions, samples, or latents with decode.")

    files = [write_captions(folder, captions)]
    for name, column in clips.items():
        (folder / name).mkdir(exist_ok=True)
        for row, (frames, rate) in enumerate(zip(column, rates, strict=True)):
            files.append(folder / row_file(name, row, ".mp4"))
            write_video(files[-1], frames, rate)
    files.append(folder / GRID)
    write_video(files[-1], _grid(list(clips.values()), rates), max(rates))
    return files


def _write_latents(folder: Path, latents: Batch) -> Path:
    def alone(latent: Any) -> torch.Tensor:
        # Saving a view would save the whole of what it views.
        return torch.as_tensor(latent).detach().to("cpu", copy=True)

    path = folder / LATENTS
    torch.save([alone(row) for row in latents] if isinstance(latents, Sequence) else alone(latents), path)
    return path


def _frames(name: str, clip: Any) -> np.ndarray:
    """3 x F x H x W in -1..1, to F x H x W x 3 in 0..255."""
    clip = torch.as_tensor(clip)
    if clip.ndim != 4 or len(clip) != 3 or not clip.is_floating_point():
        raise VgAssetsError(
            f"A row of {name} is {clip.dtype} shaped {tuple(clip.shape)}, "
            "not floats shaped 3 x frames x height x width."
        )
    levels = clip.cpu().float().nan_to_num().clamp_(-1, 1).add_(1).mul_(127.5).round_()
    return levels.byte().permute(1, 2, 3, 0).contiguous().numpy()


def _grid(columns: list[list[np.ndarray]], rates: list[float]) -> Iterator[np.ndarray]:
    """A line for each row, with its clips side by side. A clip that ends early holds its last frame."""
    cells = [(row, x, clip) for x, column in enumerate(columns) for row, clip in enumerate(column)]
    tallest, widest = np.max([clip.shape[1:3] for *_, clip in cells], axis=0)
    scale = min(1, GRID_SIDE_PIXELS / max(tallest * len(rates), widest * len(columns)))
    height, width = _scaled((tallest, widest), scale)
    speeds = [rate / max(rates) for rate in rates]
    for number in range(max(math.ceil(len(clip) / speeds[row]) for row, _, clip in cells)):
        grid = torch.zeros(len(rates), height, len(columns), width, 3, dtype=torch.uint8)
        for row, x, clip in cells:
            frame = torch.from_numpy(clip[min(int(number * speeds[row]), len(clip) - 1)])
            size = _scaled(frame.shape[:2], scale)
            small = interpolate(frame[None].permute(0, 3, 1, 2), size, mode="bilinear", antialias=True)
            grid[row, : size[0], x, : size[1]] = small[0].permute(1, 2, 0)
        yield grid.view(len(rates) * height, len(columns) * width, 3).numpy()


def _scaled(size: Sequence[int], scale: float) -> list[int]:
    return [max(1, int(side * scale)) for side in size]
