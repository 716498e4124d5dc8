"""The small still images of a preview."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vg_assets.media.requests import Probe, Resize

STRIP, MEL, MEL_RECONSTRUCTION = "strip", "mel", "mel_reconstruction"
STRIP_FRAMES = 5
STRIP_HEIGHT, STRIP_FRAME_WIDTH = 96, 170
MEL_SIZE, WAVEFORM_SIZE = (400, 160), (640, 120)


def shrunk(probe: Probe, side: int) -> Resize:
    """The whole picture, with even sides of at most this length."""
    scale = min(1, side / max(probe.width, probe.height, 1))
    height, width = (max(2, round(each * scale / 2) * 2) for each in (probe.height, probe.width))
    return Resize(height, width, "squash", "bilinear")


def write_strip(path: Path, frames: np.ndarray) -> None:
    """A few of the uint8 frames (T, H, W, 3) in a line, from the first to the last."""
    chosen = np.unique(np.linspace(0, len(frames) - 1, STRIP_FRAMES).round().astype(int))
    box = (STRIP_FRAME_WIDTH, STRIP_HEIGHT)
    tiles = [np.asarray(ImageOps.contain(Image.fromarray(frames[number]), box)) for number in chosen]
    Image.fromarray(np.hstack(tiles)).save(path, quality=75)


def write_still(path: Path, pixels: np.ndarray) -> None:
    Image.fromarray(pixels).save(path, quality=90)


def write_waveform(path: Path, sound: np.ndarray) -> None:
    """The peak of each stretch of the sound. Full scale fills the height."""
    width, height = WAVEFORM_SIZE
    starts = np.linspace(0, sound.shape[-1], width, endpoint=False).astype(int)
    peaks = np.maximum.reduceat(np.abs(np.atleast_2d(sound)).max(axis=0), starts)
    is_inside = np.abs(np.linspace(-1, 1, height))[:, None] <= np.maximum(peaks, 1.5 / height)
    write_still(path, np.array([(16, 19, 28), (139, 149, 255)], np.uint8)[is_inside.astype(int)])


def write_mel(path: Path, mel: np.ndarray, true_mel: np.ndarray) -> None:
    """(bins, frames) with low tones at the bottom, in the colours that span `true_mel`."""
    levels = (np.nan_to_num(mel) - true_mel.min()) / max(np.ptp(true_mel), 1e-6)
    grey = Image.fromarray((levels.clip(0, 1)[::-1] * 255).astype(np.uint8)).resize(MEL_SIZE)
    ImageOps.colorize(grey, black="#0b0724", mid="#b73779", white="#fcf3a6").save(path, quality=80)
