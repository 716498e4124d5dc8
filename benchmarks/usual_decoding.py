"""The usual ways to decode, which the baselines share."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

import av
import numpy as np
import torch
from av.filter import Graph
from torch.utils.data import Dataset
from torchaudio.transforms import Resample
from torchvision.transforms import v2

SOUND = {"16k": (16_000, 128_000), "44k": (44_100, 353_280)}
"""The rate and the samples of 8 s."""
TO_FLOAT = v2.ToDtype(torch.float32, scale=True)
TO_SIGNED = v2.Compose([TO_FLOAT, v2.Normalize([0.5] * 3, [0.5] * 3)])
_CLIP = v2.Compose([v2.Resize((384, 384), v2.InterpolationMode.BICUBIC), TO_FLOAT])
_SYNC = v2.Compose([v2.Resize(224, v2.InterpolationMode.BICUBIC), v2.CenterCrop(224), TO_SIGNED])


class Clips(Dataset):
    """One decode of the file, every frame of both rates to full-size RGB, then resizing.

    An item has float32 `clip` (T, 3, 384, 384) in 0..1, `sync` (T, 3, 224, 224) in -1..1 and `audio` (samples,).
    """

    def __init__(self, paths: list[Path], rate: str = "16k") -> None:
        self.paths, self.rate = paths, rate

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: int) -> dict:
        with av.open(self.paths[number]) as container:
            video, audio = container.streams.video[0], container.streams.audio[0]
            video.codec_context.thread_count = 1
            clip, sync = _AtRate(video, 8, 8), _AtRate(video, 25, 8)
            chunks, source_rate = [], audio.codec_context.sample_rate
            for frame in container.decode(video, audio):
                if isinstance(frame, av.AudioFrame):
                    chunks.append(frame.to_ndarray())
                else:
                    clip.push(frame)
                    sync.push(frame)
            clip.push(None)
            sync.push(None)
        sound = _resampled(_normalized(chunks), source_rate, self.rate)
        return {"file": number, "clip": _CLIP(clip.frames()), "sync": _SYNC(sync.frames()), "audio": sound}


class SoundWindows(Dataset):
    """An item is one window of a file, which is read whole for its peak. The windows come from the headers."""

    def __init__(self, paths: list[Path], rate: str) -> None:
        self.paths, self.rate, self.windows = paths, rate, []
        for number, path in enumerate(paths):
            with av.open(path) as container:
                stream = container.streams.audio[0]
                samples, length = stream.duration, int(8.1 * stream.codec_context.sample_rate)
            count = min(5, samples // length)
            self.windows += [
                (number, n * ((samples - length) // max(count - 1, 1)), length) for n in range(count)
            ]

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, window: int) -> dict:
        number, first, length = self.windows[window]
        with av.open(self.paths[number]) as container:
            frames = list(container.decode(audio=0))
        mono = _normalized([frame.to_ndarray() for frame in frames])
        return {"file": number, "audio": _resampled(mono[first : first + length], frames[0].rate, self.rate)}


def _normalized(chunks: list[np.ndarray]) -> torch.Tensor:
    mono = torch.from_numpy(np.concatenate(chunks, axis=1)).float().mean(dim=0)
    return mono / mono.abs().max() * 0.95


def _resampled(mono: torch.Tensor, source_rate: int, rate: str) -> torch.Tensor:
    sample_rate, samples = SOUND[rate]
    return _resampler(source_rate, sample_rate)(mono)[:samples]


class _AtRate:
    """FFmpeg's `fps` and `format` filters, into one tensor."""

    def __init__(self, stream: av.VideoStream, fps: int, duration: float) -> None:
        self._graph = graph = Graph()
        graph.threads = 1
        filters = graph.add("fps", str(fps)), graph.add("format", "rgb24"), graph.add("buffersink")
        graph.link_nodes(graph.add_buffer(template=stream), *filters).configure()
        codec = stream.codec_context
        self._frames = torch.empty((int(fps * duration), codec.height, codec.width, 3), dtype=torch.uint8)
        self._count = 0

    def push(self, frame: av.VideoFrame | None) -> None:
        self._graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                rgb = self._graph.vpull()
                if self._count < len(self._frames):
                    self._frames[self._count] = torch.from_numpy(rgb.to_ndarray())
                    self._count += 1

    def frames(self) -> torch.Tensor:
        return self._frames[: self._count].permute(0, 3, 1, 2)


@cache
def _resampler(source_rate: int, sample_rate: int) -> Resample:
    return Resample(
        source_rate, sample_rate, "sinc_interp_kaiser", 64, 0.9475937167399596, 14.769656459379492
    )


def frames_by_time(path: Path, count: int, height: int, width: int, fps: int) -> torch.Tensor:
    """Decode in order, keep the frames of the rate, and resize them to cover. Gives uint8 (T, H, W, 3)."""
    with av.open(path) as container:
        graph = Graph()
        source = graph.add_buffer(template=container.streams.video[0])
        graph.link_nodes(source, graph.add("fps", str(fps)), graph.add("buffersink")).configure()

        def chosen() -> Iterator[av.VideoFrame]:
            for frame in container.decode(video=0):
                graph.vpush(frame)
                with suppress(av.BlockingIOError):
                    while True:
                        yield graph.vpull()

        frames = _stacked(islice(chosen(), count))
    scale = max(height / frames.shape[2], width / frames.shape[3])
    size = [max(side, int(own * scale)) for side, own in zip((height, width), frames.shape[2:], strict=True)]
    resized = v2.functional.resize(frames, size, v2.InterpolationMode.BICUBIC)
    return v2.functional.center_crop(resized, [height, width]).permute(0, 2, 3, 1)


def frames_by_stride(path: Path, count: int, height: int, width: int) -> torch.Tensor:
    """scepter's frames, from the count in the file's header, squashed. Gives uint8 (T, H, W, 3)."""
    with av.open(path) as container:
        step = container.streams.video[0].frames // count
        frames = _stacked(islice(container.decode(video=0), 0, (count - 1) * step + 1, step))
    return v2.functional.resize(frames, [height, width]).permute(0, 2, 3, 1)


def _stacked(frames: Iterator[av.VideoFrame]) -> torch.Tensor:
    return torch.from_numpy(np.stack([frame.to_ndarray(format="rgb24") for frame in frames])).permute(
        0, 3, 1, 2
    )
