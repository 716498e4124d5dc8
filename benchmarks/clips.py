"""Makes many clips that cost as much to decode as downloaded ones, for little more than the cost of one.

A pool of one-second scenes is encoded once. Each clip joins its own sequence of them, with its own sound.
"""

import math
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from vg_assets.demo.clips import tones
from vg_assets.media.write import add_sound_track, mux_sound, write_audio

# x264 undershoots on scenes this short, and lands near the 1.2 Mbit/s of a 720p VGGSound clip.
_BITS_A_PIXEL = 1_650_000 / (1280 * 720 * 30)
_SAMPLE_RATE = 44100
_LAYERS = 3


def make_clips(
    folder: Path, count: int, *, size: tuple[int, int], seconds: float, fps: int = 30
) -> list[Path]:
    """Write H.264 High and AAC clips of `size` (width, height), rounded up to whole seconds.

    No frame repeats within a clip. No two clips have the same sound, or the same first 8 s of picture.
    """
    folder.mkdir(parents=True, exist_ok=True)
    orders = _draw_orders(count, math.ceil(seconds))
    paths = [folder / f"clip_{number:05d}.mp4" for number in range(count)]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        scenes = {seed: Path(scratch, f"{seed}.mp4") for order in orders for seed in order}
        list(pool.map(lambda seed: _write_scene(scenes[seed], seed, size, fps), scenes))
        list(pool.map(lambda n: _join(paths[n], [scenes[seed] for seed in orders[n]], n), range(count)))
    return paths


def make_sounds(folder: Path, count: int, *, seconds: float) -> list[Path]:
    """Write FLAC files of tones under noise, which keeps them as large as recordings are."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"sound_{number:05d}.flac" for number in range(count)]
    for seed, path in enumerate(paths):
        sound = tones(seed, seconds, _SAMPLE_RATE)
        write_audio(path, sound + np.random.default_rng(seed).normal(0, 0.02, len(sound)), _SAMPLE_RATE)
    return paths


def _draw_orders(count: int, length: int) -> list[list[int]]:
    head, pool = min(length, 8), length
    while math.perm(pool, head) < 2 * count:
        pool += 1
    random = np.random.default_rng(0)
    orders: dict[tuple[int, ...], list[int]] = {}
    while len(orders) < count:
        order = random.permutation(pool)[:length].tolist()
        orders[tuple(order[:head])] = order
    return list(orders.values())


def _write_scene(path: Path, seed: int, size: tuple[int, int], fps: int) -> None:
    kilobits = round(_BITS_A_PIXEL * size[0] * size[1] * fps / 1000)
    # `stitchable` keeps the headers the same for every scene.
    settings = f"stitchable=1:bitrate={kilobits}:vbv-maxrate={kilobits}:vbv-bufsize={kilobits}:ref=3:subme=4"
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "veryfast", "x264-params": settings})
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.thread_count = 1
        for number, frame in enumerate(_film(seed, size, fps)):
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _film(seed: int, size: tuple[int, int], count: int) -> Iterator[av.VideoFrame]:
    """Bands of cloudy texture that pan at their own speeds. Scaling up makes the steps fractional."""
    random, scaler = np.random.default_rng(seed), VideoReformatter()
    width, height, margin = size[0] * 5 // 8, size[1] * 5 // 8, 4 * count
    texture = np.full((3, height + 2 * margin, width + 2 * margin), 128.0, np.float32)
    for cells, contrast in ((6, 70), (24, 40), (96, 25), (320, 12)):
        noise = random.integers(0, 256, (3, cells * 9 // 16 + 1, cells), dtype=np.uint8)
        coarse = av.VideoFrame.from_ndarray(noise, format="yuv444p")
        fine = scaler.reformat(coarse, texture.shape[2], texture.shape[1], threads=1).to_ndarray()
        texture += (fine / np.float32(128) - 1) * np.float32([1, 0.3, 0.3])[:, None, None] * contrast
    canvas = texture.clip(16, 235).astype(np.uint8)
    speeds = random.uniform(1, 4, (_LAYERS, 2)) * random.choice([-1, 1], (_LAYERS, 2))
    for number in range(count):
        views = [canvas[:, y : y + height, x : x + width] for y, x in (margin + speeds * number).astype(int)]
        bands = [np.array_split(view, _LAYERS, axis=1)[layer] for layer, view in enumerate(views)]
        frame = av.VideoFrame.from_ndarray(np.concatenate(bands, axis=1), format="yuv444p")
        yield scaler.reformat(frame, *size, format="yuv420p", threads=1)


def _join(path: Path, scenes: list[Path], seed: int) -> None:
    with av.open(path, "w") as container:
        with av.open(scenes[0]) as first:
            video = container.add_stream_from_template(first.streams.video[0])
        audio = add_sound_track(container, "aac", _SAMPLE_RATE)
        mux_sound(container, audio, tones(seed, len(scenes), _SAMPLE_RATE))
        for second, scene in enumerate(scenes):
            with av.open(scene) as source:
                for packet in source.demux(video=0):
                    if packet.size:
                        offset = int(Fraction(second) / packet.time_base)
                        packet.pts, packet.dts, packet.stream = (
                            packet.pts + offset,
                            packet.dts + offset,
                            video,
                        )
                        container.mux(packet)
