"""Decodes a video once and gives its samples, a chunk at a time, in memory that does not grow with its length."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import av
import numpy as np
import torch
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, VideoReformatter

from vg_assets.errors import Reason, Rejection
from vg_assets.footage.bars import Margins, measure_margins
from vg_assets.footage.samples import SAMPLE, SAMPLES_A_SECOND, SHOT, SIDE, TRANSITION
from vg_assets.footage.transitions import REACH, find_transitions
from vg_assets.media.container import open_media, time_base
from vg_assets.media.decode import decode
from vg_assets.media.frames import Picture
from vg_assets.media.picture import PictureDecoder, turn
from vg_assets.media.requests import Clip, FramesByTime, Probe, Resize

_CHUNK = 640
_DETAILS_A_SECOND = 2
_SHARPNESS_SIDE = 256
_LARGEST_CONVERTED = 1280
_BLACK = 16
Viewer = Callable[[int, int, str], np.ndarray]
"""Gives one frame at a width, height and pixel format: upright, in full range, planes last."""


class _Frame(NamedTuple):
    time: float
    tiny: np.ndarray
    detail: tuple[float, Margins, Margins] | None


def scan(path: str, probe: Probe) -> Iterator[np.ndarray]:
    """Arrays of SAMPLE, in order. `probe` is the whole file's."""
    window: list[_Frame] = []
    sampler, done, next_detail = _Sampler(probe.fps), 0, 0.0
    for time, view in _views(path, probe):
        detail = None
        if time >= next_detail:
            next_detail = (math.floor(time * _DETAILS_A_SECOND) + 1) / _DETAILS_A_SECOND
            detail = _detail(view, probe)
        window.append(_Frame(time, view(2 * SIDE, 2 * SIDE, "yuv444p").copy(), detail))
        if len(window) == done + _CHUNK + REACH:
            yield sampler.take(window, done, done + _CHUNK)
            window, done = window[-2 * REACH :], REACH
    if not window:
        raise Rejection(Reason.UNREADABLE, "no frame of the picture can be decoded")
    yield sampler.take(window, done, len(window))


def _views(path: str, probe: Probe) -> Iterator[tuple[float, Viewer]]:
    """Damage is passed over. It rejects only the rows that are later encoded from that part."""
    scalers: dict[tuple[object, ...], VideoReformatter] = defaultdict(VideoReformatter)

    def scaled(frame: av.VideoFrame, *target: Any, way: str = "AREA") -> av.VideoFrame:
        options: dict[str, Any] = {"interpolation": way, "dst_color_range": ColorRange.JPEG, "threads": 1}
        return scalers[target].reformat(frame, *target, **options)

    def view(frame: av.VideoFrame, orientation: str, width: int, height: int, format: str) -> np.ndarray:
        size = (height, width) if "transpose" in orientation else (width, height)
        frame.color_trc, frame.color_primaries = ColorTrc.UNSPECIFIED, ColorPrimaries.UNSPECIFIED
        if (
            size[0] == 2 * SIDE and frame.width > 8 * size[0]
        ):  # 16 pixels give a cell's mean well enough, in a third of the time
            frame = scaled(frame, 4 * size[0], 4 * size[1], "yuv420p", way="POINT")
        pixels = scaled(frame, *size, format).to_ndarray()
        return turn(pixels.transpose(1, 2, 0) if pixels.ndim == 3 else pixels, orientation)

    def converted(
        resized: Callable[[Resize], np.ndarray], width: int, height: int, format: str
    ) -> np.ndarray:
        shrink = min(1.0, _LARGEST_CONVERTED / max(width, height))
        target = Resize(max(1, round(height * shrink)), max(1, round(width * shrink)), "squash")
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(resized(target)), "rgb24")
        return view(frame, "", target.width, target.height, format)

    if probe.is_still:
        shrink = min(1.0, 2 * _LARGEST_CONVERTED / max(probe.width, probe.height))
        size = Resize(round(probe.height * shrink), round(probe.width * shrink), "squash")
        (rgb,) = decode(Clip(path), probe, [FramesByTime(1, 1, size)])
        yield 0.0, partial(view, av.VideoFrame.from_ndarray(rgb[0], "rgb24"), "")
        return
    with open_media(path) as media:
        assert media.video
        decoder, tick = PictureDecoder(media, probe.in_stored_order), float(time_base(media.video))
        if media.video.codec_context.name in ("h264", "hevc"):  # a quarter of the time, and lost in scaling
            media.video.codec_context.options["skip_loop_filter"] = "all"
        media.skip_all_but(media.video)
        reached = probe.first_pts - 1
        for packet in media.packets():
            if packet.stream is not media.video:
                continue
            frames = []
            with suppress(av.FFmpegError):
                frames = list(decoder.decode(packet))
            for frame in frames:
                assert frame.pts is not None
                if reached < frame.pts <= probe.last_pts:
                    reached = frame.pts
                    time = (reached - probe.origin_pts) * tick
                    if probe.is_hdr or probe.is_transparent:
                        yield time, partial(converted, Picture(frame, decoder, probe).resized)
                    else:
                        yield time, partial(view, frame, probe.orientation)


def _detail(view: Viewer, probe: Probe) -> tuple[float, Margins, Margins]:
    """The sharpness inside the black margins, the margins, and their borders."""
    scale = _SHARPNESS_SIDE / min(probe.width, probe.height)
    luma = view(round(probe.width * scale), round(probe.height * scale), "gray")
    margins, borders = measure_margins(luma)
    if any(margins):
        margins, borders = measure_margins(view(probe.width, probe.height, "gray"))
    left, top, right, bottom = (np.array(margins) * (luma.shape[::-1] * 2)).astype(int) + 2
    luma = luma[top:-bottom, left:-right].astype(np.int16)
    laplacian = 4 * luma[1:-1, 1:-1] - luma[:-2, 1:-1] - luma[2:, 1:-1] - luma[1:-1, :-2] - luma[1:-1, 2:]
    return float(laplacian.var(dtype=np.float32)) if laplacian.size else 0.0, margins, borders


class _Sampler:
    """Takes the samples of one chunk after another."""

    def __init__(self, fps: float) -> None:
        self._fps, self._slot, self._in_shot = fps, -1, False
        self._last_luma: np.ndarray | None = None

    def take(self, window: list[_Frame], first: int, last: int) -> np.ndarray:
        """Of the frames from `first` up to `last`. The others are there to be compared with."""
        tiny = np.stack([frame.tiny for frame in window]).transpose(0, 3, 1, 2)
        in_shot, is_cut = np.ones(len(window), bool), np.zeros(len(window) + 1, bool)
        for start, end in find_transitions(_without_bars(tiny), self._fps):
            in_shot[start:end], is_cut[end] = False, True
        samples = []
        for number in range(first, last):
            frame, begins = window[number], 0
            if in_shot[number] and (is_cut[number] or not self._in_shot):
                begins = SHOT
            elif self._in_shot and not in_shot[number]:
                begins = TRANSITION
            slot = math.floor(frame.time * SAMPLES_A_SECOND)
            if begins or frame.detail or slot > self._slot:
                samples.append(self._sample(frame, begins, tiny[number].astype(np.int16)))
            self._slot, self._in_shot = slot, bool(in_shot[number])
        return np.array(samples, SAMPLE)

    def _sample(self, frame: _Frame, begins: int, tiny: np.ndarray) -> tuple:
        luma = tiny[0]
        change = 0.0 if self._last_luma is None else np.abs(luma - self._last_luma).mean() / 255
        self._last_luma = luma
        halved = (luma[::2, ::2] + luma[::2, 1::2] + luma[1::2, ::2] + luma[1::2, 1::2] + 2) // 4
        detail = frame.detail or (math.nan, math.nan, math.nan)
        return frame.time, begins, change, halved, tiny[1:].mean((1, 2)).round(), *detail


def _without_bars(tiny: np.ndarray) -> np.ndarray:
    """Bars are the same in every shot, and would make any two look alike."""
    is_lit = tiny[:, 0].max(0) > _BLACK
    rows, columns = (np.flatnonzero(is_lit.any(axis)) for axis in (1, 0))
    if min(len(rows), len(columns)) > SIDE // 2:
        top, left = (
            lines[0] + 1 if lines[0] else 0 for lines in (rows, columns)
        )  # the first line is part bar
        bottom, right = (lines[-1] if lines[-1] < 2 * SIDE - 1 else None for lines in (rows, columns))
        tiny = tiny[:, :, top:bottom, left:right]
    scaled = torch.nn.functional.interpolate(
        torch.from_numpy(tiny), (SIDE, SIDE), mode="bilinear", antialias=True
    )
    return scaled.numpy().astype(np.float32, order="C")
