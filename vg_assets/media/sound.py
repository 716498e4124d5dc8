"""Lays a sound track on the clip's clock, in mono, then normalizes and resamples it as MMAudio does."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

import av
import numpy as np
import torch
from av.stream import Stream
from torchaudio.transforms import Resample

from vg_assets.errors import Reason, Rejection
from vg_assets.media.channels import mix_channels
from vg_assets.media.container import decode_packet
from vg_assets.media.requests import Probe, Request, Sound

_PEAK = 0.95
_SILENT_PEAK = 1e-6
_FILTER_WIDTH, _ROLLOFF, _KAISER_BETA = 64, 0.9475937167399596, 14.769656459379492
_MAX_RATIO_TERM = 2000  # the filter table grows as the product of the two terms: 44,101 to 16,000 needs 5 GB
_JITTER_SECONDS = 0.03  # timestamps wobble by less; more is a real gap or overlap
_UNTIMED_FORMATS = ("aac", "mp3")  # FFmpeg makes their timestamps up, wrongly where the rate changes
_MAX_DAMAGED_PACKETS = 4  # tags and seeks leave a few scraps that are no sound


class SoundReader:
    """Takes the sound's packets in order, until `done`. Keeps the peak, and a stretch from each start."""

    sample_shape: tuple[int, ...] = ()

    def __init__(self, probe: Probe, requests: Sequence[Sound], starts: Sequence[int], is_cut: bool) -> None:
        self._rate, self._origin = probe.sample_rate, probe.origin_seconds
        self._inverted = probe.inverted_channels
        length = max(_source_samples(request, self._rate) for request in requests)
        self._stretches = {start: np.zeros((length, *self.sample_shape), np.float32) for start in starts}
        self._first = 0 if is_cut else -math.inf
        self._last = probe.samples if is_cut else math.inf
        needs_peak = any(request.normalize for request in requests)
        self._stop = self._last if needs_peak else min(self._last, max(starts) + length)
        self._position: int | None = None  # of the next sample
        self._peak = 0.0
        self._damaged_at: list[int] = []
        self._converters: dict[tuple[int, str, str], av.AudioResampler] = {}

    @property
    def done(self) -> bool:
        return self._position is not None and self._position >= self._stop

    def add(self, packet: av.Packet) -> None:
        assert packet.stream
        try:
            frames = decode_packet(packet.stream.codec_context, packet)
        except av.FFmpegError:
            self._damaged_at.append(self._position or 0)
            del self._damaged_at[_MAX_DAMAGED_PACKETS + 1 :]
            return
        for frame in frames:
            position = self._locate(frame, packet.stream)
            samples = self._samples(frame)
            self._place(samples, position)
            self._position = position + len(samples)

    def waveform(self, request: Sound, start: int) -> np.ndarray:
        """The request's float32 (samples,), from one of the `starts`."""
        source = self._stretches[start][: _source_samples(request, self._rate)]
        reach = math.inf if request.normalize else start + len(source)
        self._check_damage(request, self._peak if request.normalize else source, reach)
        request.check_length(max(int(min(self._position or 0, self._last)) - start, 0), self._rate)
        if request.normalize:
            if self._peak <= _SILENT_PEAK:
                raise Rejection(Reason.SILENT_AUDIO, f"the sound's peak is {self._peak:.1g}", request)
            source = source / np.float32(self._peak) * np.float32(_PEAK)
        resampled = _resampler(self._rate, request.sample_rate)(torch.from_numpy(source))
        return resampled[: request.samples].numpy().copy()

    def _check_damage(self, request: Request, values: np.ndarray | float, reach: float) -> None:
        is_damaged = sum(position < reach for position in self._damaged_at) > _MAX_DAMAGED_PACKETS
        if is_damaged or not np.isfinite(values).all():
            raise Rejection(Reason.UNREADABLE, "the sound is damaged", request)

    def _locate(self, frame: av.AudioFrame, stream: Stream) -> int:
        """Straight after the last frame, unless the timestamp shows a gap or an overlap."""
        if (time := frame.time) is None:
            return self._position or 0
        stamped = round((time - self._origin) * self._rate)
        if self._position is None:
            return stamped
        is_near = abs(stamped - self._position) <= _JITTER_SECONDS * self._rate
        return self._position if is_near or stream.container.format.name in _UNTIMED_FORMATS else stamped

    def _mix(self, frame: av.AudioFrame) -> np.ndarray:
        return mix_channels(frame, self._inverted)

    def _samples(self, frame: av.AudioFrame) -> np.ndarray:
        if frame.sample_rate == self._rate:
            return self._mix(frame)
        # The rate changed mid-stream.
        key = frame.sample_rate, frame.format.name, frame.layout.name
        if key not in self._converters:
            self._converters[key] = av.AudioResampler(rate=self._rate)
        parts = [self._mix(part) for part in self._converters[key].resample(frame)]
        return np.concatenate([np.empty((0, *self.sample_shape), np.float32), *parts])

    def _place(self, samples: np.ndarray, position: int) -> None:
        first, last = int(max(position, self._first)), int(min(position + len(samples), self._last))
        if first >= last:
            return
        peak = float(np.abs(samples[first - position : last - position]).max())
        self._peak = math.inf if math.isnan(peak) else max(self._peak, peak)
        for start, stretch in self._stretches.items():
            low, high = max(first, start), min(last, start + len(stretch))
            if low < high:
                stretch[low - start : high - start] = samples[low - position : high - position]


def rate_ratio(source_rate: int, rate: int) -> Fraction:
    """Source samples for each new one. Exact for every usual pair of rates."""
    ratio = Fraction(source_rate, rate)
    near = min(ratio, 1 / ratio).limit_denominator(_MAX_RATIO_TERM) or min(ratio, 1 / ratio)
    return near if ratio < 1 else 1 / near


def _source_samples(request: Sound, source_rate: int) -> int:
    """How much of the source the request depends on: the filter reads past the last sample kept."""
    ratio = rate_ratio(source_rate, request.sample_rate)
    return math.ceil(request.samples * ratio + _FILTER_WIDTH * max(float(ratio), 1) / _ROLLOFF) + 1


@lru_cache(maxsize=8)
def _resampler(source_rate: int, rate: int) -> Resample:
    return Resample(
        *rate_ratio(source_rate, rate).as_integer_ratio(),
        resampling_method="sinc_interp_kaiser",
        lowpass_filter_width=_FILTER_WIDTH,
        rolloff=_ROLLOFF,
        beta=_KAISER_BETA,
    )
