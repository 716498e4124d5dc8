"""Makes the pictures and videos of one row. It opens users' media, so it runs in a child process."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from vg_assets.errors import Rejection, VgAssetsError
from vg_assets.extract.readers import MediaReader
from vg_assets.extract.tasks import Cut, Source
from vg_assets.media.crop import size_after
from vg_assets.media.requests import (
    Clip,
    FramesByStride,
    FramesByTime,
    Probe,
    Request,
    Sound,
    StereoSound,
)
from vg_assets.review import pictures
from vg_assets.review.usage import used_span
from vg_assets.sources.locations import redact
from vg_assets.store.store import Store

SOURCE_SIDE, SOURCE_FPS = 480, 12.0
THUMBNAIL_SIDE, THUMBNAIL_SECONDS = 192, 5
LONGEST_REAL_TIME_SECONDS, TIME_LAPSE_FPS = 60, 8.0
"""Frames that are spread over a longer clip play faster than it, and without its sound."""
AAC_RATES = (48000, 44100, 32000, 24000, 22050, 16000)
LARGE_FILE_BYTES = 50e6


@dataclass(frozen=True)
class RowClip:
    """`content` is "" if the build never read the file."""

    source: Source
    content: str
    cut: Cut
    first_sample: int
    crop: str


class Shown(NamedTuple):
    suffix: str
    content: bytes
    waveform: bytes = b""


class SourceView(NamedTuple):
    shown: Shown
    seconds: float
    width: int
    height: int


class ClipViewer(MediaReader):
    def __init__(self, store: Store) -> None:
        super().__init__(store.downloads)
        self._store = store
        self._content = lru_cache(maxsize=1024)(self._find_content)

    def _find_content(self, source: Source) -> str:
        """For a large file, the build's record is quicker than hashing it again."""
        known = self._store.ledger("files", "path").read() if source.size > LARGE_FILE_BYTES else None
        if known is not None:
            same = known[(known["path"] == redact(source.location)) & (known["stamp"] == source.stamp)]
            if len(same):
                return str(same["content"].iloc[0])
        return self.content(source.location, source.stamp)

    @contextmanager
    def _clip(self, row: RowClip, cut: Cut) -> Iterator[tuple[Clip, Probe]]:
        from vg_assets.media.probe import probe

        if row.content and self._content(row.source) != row.content:
            raise VgAssetsError("the file has changed since this version was built")
        with self._open(row.source.location, row.source.stamp) as path:
            clip = Clip(str(path), *cut)
            yield clip, probe(clip)

    def thumbnail(self, row: RowClip) -> bytes:
        from vg_assets.media.decode import decode

        start, end = row.cut  # a short cut spares the probe a whole film
        with self._clip(row, (start, min(end or math.inf, (start or 0) + THUMBNAIL_SECONDS))) as (
            clip,
            probe,
        ):
            (frames,) = decode(clip, probe, [FramesByStride(1, pictures.shrunk(probe, THUMBNAIL_SIDE))])
        return video_or_still(frames, 1).content

    def source_view(self, row: RowClip, start: float, end: float) -> SourceView:
        """That stretch of the file, whole in width and height but small."""
        from vg_assets.media.decode import decode

        with self._clip(row, (start or None, end)) as (clip, probe):
            if not probe.frames:
                request = _plain_sound(probe, probe.audio_seconds)
                shown = _sound(decode(clip, probe, [request])[0], request.sample_rate)
                return SourceView(shown, probe.audio_seconds, 0, 0)
            pictured = FramesByTime(
                1, min(probe.fps, SOURCE_FPS) or SOURCE_FPS, pictures.shrunk(probe, SOURCE_SIDE)
            )
            pictured = replace(pictured, count=pictured.available(probe))
            (frames,), sound = _with_sound(clip, probe, [pictured], probe.video_seconds)
        shown = video_or_still(frames, pictured.fps, *sound)
        return SourceView(shown, 0.0 if probe.is_still else probe.video_seconds, probe.width, probe.height)

    def arrays(self, row: RowClip, requests: Sequence[Request]) -> list[np.ndarray]:
        with self._clip(row, row.cut) as (clip, probe):
            return _decode(clip, _cropped(probe, row.crop), requests, row.first_sample)

    def encoder_views(self, row: RowClip, requests: Sequence[Request]) -> list[Shown]:
        """Pictures play with the encoder's sound or, where no encoder takes any, with the clip's own."""
        with self._clip(row, row.cut) as (clip, probe):
            probe = _cropped(probe, row.crop)
            seconds = max(used_span(each, probe.frames, probe.fps)[1] for each in requests)
            is_real_time = seconds <= LONGEST_REAL_TIME_SECONDS
            heard = next((each for each in requests if isinstance(each, Sound | StereoSound)), None)
            if heard:
                arrays = _decode(clip, probe, requests, row.first_sample)
                sound: tuple[Any, ...] = _mono(arrays[requests.index(heard)]), heard.sample_rate
            else:
                arrays, sound = _with_sound(clip, probe, requests, seconds if is_real_time else 0)
        views = []
        for request, array in zip(requests, arrays, strict=True):
            if isinstance(request, FramesByTime | FramesByStride):
                skipped = used_span(request, probe.frames, probe.fps)[0]
                own = (sound[0][round(skipped * sound[1]) :], sound[1]) if sound else ()
                views.append(video_or_still(array, frame_rate(request, probe.frames, probe.fps), *own))
            else:
                views.append(_sound(_mono(array), request.sample_rate))
        return views


def frame_rate(request: FramesByTime | FramesByStride, frames: int, fps: float) -> float:
    if isinstance(request, FramesByTime):
        return request.fps
    is_real_time = used_span(request, frames, fps)[1] <= LONGEST_REAL_TIME_SECONDS
    return fps / request.choose(frames).step if is_real_time else TIME_LAPSE_FPS


def _cropped(probe: Probe, crop: str) -> Probe:
    width, height = size_after((probe.width, probe.height), crop)
    return replace(probe, crop=crop, width=width, height=height)


def _decode(clip: Clip, probe: Probe, requests: Sequence[Request], first_sample: int = 0) -> list[np.ndarray]:
    from vg_assets.media.decode import decode_windows

    (arrays,) = decode_windows(clip, probe, requests, [first_sample])
    if isinstance(arrays, Rejection):
        raise arrays
    return arrays


def _with_sound(
    clip: Clip, probe: Probe, requests: Sequence[Request], seconds: float
) -> tuple[list[np.ndarray], tuple[Any, ...]]:
    """The arrays, and the clip's sound with its rate, if it has any that can be decoded."""
    if probe.sample_rate and seconds:
        request = _plain_sound(probe, seconds)
        try:
            *arrays, sound = _decode(clip, probe, [*requests, request])
            return arrays, (sound, request.sample_rate)
        except Rejection as rejection:
            if rejection.request != request:
                raise
    return _decode(clip, probe, requests), ()


def _mono(sound: np.ndarray) -> np.ndarray:
    return np.atleast_2d(sound).mean(axis=0)


def _plain_sound(probe: Probe, seconds: float) -> Sound:
    rate = probe.sample_rate if probe.sample_rate in AAC_RATES else 44100
    samples = max(1, math.ceil(seconds * rate))
    return Sound(rate, samples, normalize=False, slack_samples=samples + 1)


def written(suffix: str, write: Callable[..., None], *arguments: Any, **options: Any) -> Shown:
    with TemporaryDirectory() as folder:
        write(file := Path(folder, f"view{suffix}"), *arguments, **options)
        return Shown(suffix, file.read_bytes())


def video_or_still(frames: np.ndarray, fps: float, *sound: Any) -> Shown:
    from vg_assets.media.write import write_video

    if len(frames) == 1:
        return written(".jpg", pictures.write_still, frames[0])
    sound = (sound[0][: round(len(frames) / fps * sound[1])], sound[1]) if sound else ()
    return written(".mp4", write_video, frames, fps, *sound, preset="ultrafast")


def _sound(sound: np.ndarray, sample_rate: int) -> Shown:
    from vg_assets.media.write import write_audio

    waveform = written(".jpg", pictures.write_waveform, sound).content
    return written(".flac", write_audio, sound, sample_rate)._replace(waveform=waveform)
