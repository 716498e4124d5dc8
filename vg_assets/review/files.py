"""The files that previews and `log_video` have in common. Importing this loads no torch."""

from collections.abc import Iterable
from pathlib import Path

GRID, LATENTS, OUTLIER = "grid.mp4", "latent.pt", "outliers"


def row_file(kind: str, number: int, suffix: str) -> str:
    """`number` is the row's line of `captions.txt`, from 0."""
    return f"{kind}/{number:06d}{suffix}"


def write_captions(folder: Path, captions: Iterable[str]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "captions.txt"
    path.write_text("".join(" ".join(caption.splitlines()) + "\n" for caption in captions), encoding="utf-8")
    return path
