"""Splices real shots into videos whose transitions are known, with flashes and fast pans as traps."""

from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

WIDTH, HEIGHT, FPS = 320, 180, 25
KNOWN_CUTS = {
    "bikes.mp4": (30, 76, 137, 187, 242),
    "cityCC0.mpg": (116,),
    "Megamind.avi": (1, 98, 154, 200),
}
"""The first frame of each later shot, model-labelled. Any other file must be one shot."""


class Truth(NamedTuple):
    """Frames `first` to `last` (without it) belong to neither shot. For a cut, the two are equal."""

    kind: str
    first: int
    last: int


def read_shots(folder: Path) -> list[np.ndarray]:
    shots = []
    for file in sorted(folder.iterdir()):
        with av.open(file) as container:
            frames = [
                frame.to_ndarray(width=WIDTH, height=HEIGHT, format="rgb24", interpolation="AREA")
                for frame in islice(container.decode(video=0), 400)
            ]
        edges = (0, *KNOWN_CUTS.get(file.name, ()), len(frames))
        shots += [np.stack(frames[first:last]) for first, last in pairwise(edges) if last - first >= 25]
    return shots


def splice(shots: list[np.ndarray], count: int, seed: int) -> tuple[list[np.ndarray], list[Truth]]:
    """Frames with `count` transitions: half are cuts, and the rest dissolves and fades of 0.3 to 1.6 s."""
    random = np.random.default_rng(seed)
    kinds = random.choice(["cut", "dissolve", "fade"], count, p=[0.5, 0.3, 0.2]).tolist()
    lengths = [0 if kind == "cut" else int(random.integers(8, 41)) for kind in kinds]
    frames: list[np.ndarray] = []
    truth, tail, number = [], np.empty(0), 0
    for kind, before, after in zip(["", *kinds], [0, *lengths], [*lengths, 0], strict=True):
        number = (number + int(random.integers(1, len(shots)))) % len(shots)
        body = int(random.integers(25, 70))
        piece = _piece(shots[number], before + body + after, random)
        trap, at = random.choice(["", "flash", "pan"], p=[0.5, 0.25, 0.25]), before + body // 2 - 5
        if trap == "flash":
            _flash(piece, at, random)
        elif trap == "pan":
            _pan(piece, at, random)
        if kind:
            truth.append(Truth(kind, len(frames), len(frames) + before))
            frames += _blend(kind, tail, piece[:before], random)
        frames += list(piece[before : before + body])
        tail = piece[before + body :]
    return frames, truth


def _piece(shot: np.ndarray, length: int, random: np.random.Generator) -> np.ndarray:
    """A shot that is too short plays forwards, then backwards."""
    last = len(shot) - 1
    numbers = (random.integers(max(1, len(shot) - length)) + np.arange(length)) % (2 * last)
    return shot[last - abs(last - numbers)]


def _flash(piece: np.ndarray, at: int, random: np.random.Generator) -> None:
    """One to four frames, up to pure white, that die away."""
    strength, length = random.uniform(0.4, 1), int(random.integers(1, 5))
    for step in range(length):
        share = strength * (1 - step / length)
        piece[at + step] = np.clip(piece[at + step] * (1 + share) + 255 * share**2, 0, 255)


def _pan(piece: np.ndarray, at: int, random: np.random.Generator) -> None:
    """A view of 40% of the width sweeps across the picture in 6 to 14 frames, with motion blur."""
    length, width, height = int(random.integers(6, 15)), 0.4 * WIDTH, 0.4 * HEIGHT
    top, backwards = random.uniform(0.2, 0.8) * (HEIGHT - height), random.random() < 0.5
    for number, frame in enumerate(piece):
        moments = np.clip((number - at + np.linspace(0, 0.5, 6)) / length, 0, 1)
        places = np.unique(_eased(1 - moments if backwards else moments)) * (WIDTH - width)
        image = Image.fromarray(frame)
        views = [image.resize((WIDTH, HEIGHT), 2, (x, top, x + width, top + height)) for x in places]
        piece[number] = np.mean(views, axis=0) if len(views) > 1 else views[0]


def _eased(shares: np.ndarray) -> np.ndarray:
    return shares * shares * (3 - 2 * shares)


def _blend(kind: str, old: np.ndarray, new: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    shares = np.arange(1, len(new) + 1, dtype=np.float32) / (len(new) + 1)
    shares = _eased(shares) if random.random() < 0.3 else shares
    blank = 255 if random.random() < 0.2 else 0
    for share, before, after in zip(shares, old, new, strict=False):
        if kind == "dissolve":
            yield (before * (1 - share) + after * share).astype(np.uint8)
        else:
            seen = max(0, abs(2 * share - 1) * 1.1 - 0.1)
            yield ((before if share < 0.5 else after) * seen + blank * (1 - seen)).astype(np.uint8)


def f1_scores(truths: list[list[Truth]], found: list[list[tuple[int, int]]]) -> dict[str, float]:
    """A detection counts for one transition within two frames of it. More inside a gradual one cost nothing.

    PySceneDetect does not say which kind it found, so every false alarm counts against both kinds.
    """
    hits, totals, false = {"cuts": 0, "gradual": 0}, {"cuts": 0, "gradual": 0}, 0
    for truth, spans in zip(truths, found, strict=True):
        met: set[Truth] = set()
        for first, last in spans:
            near = [each for each in truth if first <= each.last + 2 and last >= each.first - 2]
            false += not near or (near[0].kind == "cut" and near[0] in met)
            met.update(near[:1])
        for each in truth:
            kind = "cuts" if each.kind == "cut" else "gradual"
            totals[kind] += 1
            hits[kind] += each in met
    scores = {f"{kind} F1": round(2 * hits[kind] / (hits[kind] + totals[kind] + false), 3) for kind in hits}
    return scores | {f"{kind} found": hits[kind] for kind in hits} | totals | {"false alarms": false}
