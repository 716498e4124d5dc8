"""Tallies a track's packets as they pass, in constant memory. Only frames at its ends are decoded."""

import math
import struct
from contextlib import suppress
from dataclasses import dataclass, replace

import av

from vg_assets.errors import Reason, Rejection
from vg_assets.media.container import Media, time_base
from vg_assets.media.picture import PictureDecoder, find_orientation
from vg_assets.media.requests import Probe

MAX_SAMPLE_RATE = 768_000

_ROUNDING_SECONDS = 0.002  # lists of cuts and some formats both round their times to the millisecond
_HELD_SECONDS = 0.1  # a cut that would wait longer than this for a new frame starts on the one on screen
_MAX_LEADING_PACKETS = 3000  # a recording may begin between keyframes


@dataclass(frozen=True)
class Span:
    """Seconds in the file's own time."""

    start: float
    end: float


class PictureTrack:
    """The frames that are shown, of the whole track or of a span."""

    def __init__(self, media: Media) -> None:
        self.stream = media.video
        self.zero: float | None = None
        self._look: Probe | None = None  # size and orientation, once a frame has been decoded
        self._fault: Rejection | None = None
        self._span: Span | None = None
        self._waiting: list[tuple[int, int]] = []  # pts and duration of the packets before that frame
        self._start, self._end = -math.inf, math.inf  # in ticks, as all below
        self._count, self._first, self._last, self._last_duration = 0, math.inf, -math.inf, 0
        self._before, self._before_end, self._goes_on = -math.inf, -math.inf, False
        self._keyframes: list[int] = []  # the last two up to the start
        if self.stream:
            self._tick, self._rate = time_base(self.stream), float(self.stream.average_rate or 0)
            try:
                self._decoder = PictureDecoder(media)
            except Rejection as fault:
                self._fault = fault

    def for_cut(self, media: Media, span: Span) -> "PictureTrack":
        """A new tally of the span alone, which need not decode again."""
        track = PictureTrack(media)
        track._look, track._fault, track._span = self._look, self.fault, span
        if self._look:
            track._start = max((span.start - _ROUNDING_SECONDS) / self._tick, self._start)
            track._end = (span.end - _ROUNDING_SECONDS) / self._tick
        return track

    @property
    def has_begun(self) -> bool:
        return self._look is not None

    @property
    def is_out(self) -> bool:
        """Whether no frame can come."""
        return self.stream is None or self._fault is not None

    @property
    def has_keyframe(self) -> bool:
        first = self._before if self._starts_on_held_frame() else self._first
        return any(pts <= first for pts in self._keyframes)

    @property
    def fault(self) -> Rejection | None:
        if self.stream and not self._look:
            return self._fault or Rejection(Reason.UNREADABLE, "no frame of the picture can be decoded")
        return None

    def add(self, packet: av.Packet) -> None:
        if self._fault:
            return
        pts = self._decoder.pts(packet) if packet.size else None
        if pts is not None and packet.is_keyframe and pts <= self._start + 2 * _ROUNDING_SECONDS / self._tick:
            self._keyframes = [*self._keyframes[-1:], pts]
        if pts is not None and not packet.is_discard:  # an edit list hides the discarded ones
            self._waiting.append((pts, packet.duration or 0))
        if not self._look:
            self._find_first_frame(packet)
        while self._look and self._waiting:
            self._tally(*self._waiting.pop())

    def describe(self) -> Probe:
        if self.fault:
            return Probe(picture_reason=self.fault.reason.value, picture_detail=self.fault.detail)
        if not self._look:
            return Probe()
        first, count, origin = self._first, self._count, self._first
        if self._starts_on_held_frame():
            assert self._span
            first, count, origin = self._before, count + 1, round(self._span.start / self._tick)
        if not count:
            return replace(
                self._look, picture_reason=Reason.TOO_SHORT.value, picture_detail="the cut holds no frame"
            )
        last = max(self._last, first)
        interval = (last - first) / (count - 1) if count > 1 else 0
        end = math.inf if self._goes_on else max(last + (self._last_duration or interval), self._before_end)
        seconds = (end - origin) * self._tick
        fps = 1 / (interval * self._tick) if interval else self._rate
        return replace(
            self._look,
            frames=count,
            fps=self._rate if math.isclose(fps, self._rate, rel_tol=0.01) else float(fps),
            video_seconds=float(min(seconds, self._span.end - self._span.start) if self._span else seconds),
            is_still=count == 1 and not self._span,
            origin_seconds=float(origin * self._tick),
            origin_pts=int(origin),
            first_pts=int(first),
            last_pts=int(last),
            keyframe_pts=max((pts for pts in self._keyframes if pts <= first), default=0),
        )

    def _find_first_frame(self, packet: av.Packet) -> None:
        frame = None
        with suppress(av.FFmpegError):
            frame = next(self._decoder.decode(packet), None)
        if frame is None:
            if len(self._waiting) > _MAX_LEADING_PACKETS:
                self._fault = self.fault
            return
        assert frame.pts is not None
        self._start, self.zero = frame.pts, float(frame.pts * self._tick)
        orientation = find_orientation(frame)
        try:
            width, height = self._decoder.shown_size(frame, orientation)
            self._look = Probe(width=width, height=height, orientation=orientation)
        except Rejection as fault:
            self._fault = fault

    def _tally(self, pts: int, duration: int) -> None:
        if pts >= self._end:
            self._goes_on = True
        elif pts >= self._start:
            self._count += 1
            self._first = min(self._first, pts)
            if pts > self._last:
                self._last, self._last_duration = pts, duration
        elif self._span and pts > self._before:
            self._before, self._before_end = pts, pts + duration

    def _starts_on_held_frame(self) -> bool:
        if self._before == -math.inf or (self._first - self._start) * self._tick <= _HELD_SECONDS:
            return False
        return (
            bool(self._count)
            or self._goes_on
            or (self._before_end - self._start) * self._tick > _HELD_SECONDS
        )


class SoundTrack:
    """Where the sound begins and ends, in the file's own time."""

    def __init__(self, media: Media) -> None:
        self.stream = media.audio
        self.sample_rate = 0
        self.zero: float | None = None
        self.end = -math.inf
        self.fault = ""
        self._previous: av.Packet | None = None
        if self.stream:
            self._tick = float(time_base(self.stream))
            if not self.stream.codec_context:
                self.fault = "there is no decoder for the sound's codec"

    def covers(self, seconds: float) -> bool:
        """Whether sound was met before this time."""
        return self.zero is not None and self.zero < seconds

    def add(self, packet: av.Packet) -> None:
        assert self.stream
        if self.zero is None and self.stream.codec_context:
            self._find_first_frame(packet)
        if packet.pts is None or packet.is_discard:
            return
        seconds = (packet.duration or 0) * self._tick
        previous, self._previous = self._previous, packet
        if _ends_in_padding(packet):
            if self.sample_rate and previous:
                with suppress(av.FFmpegError):
                    seconds = self._count_samples(previous, packet) / self.sample_rate
            if not seconds:  # nothing but padding
                return
        self.end = max(self.end, packet.pts * self._tick + seconds)

    def _count_samples(self, previous: av.Packet, packet: av.Packet) -> int:
        """Only some formats take the padding off a packet's duration. The decoder always drops it."""
        assert self.stream
        self.stream.codec_context.decode(previous)  # a Vorbis packet's length depends on the one before
        return sum(frame.samples for frame in self.stream.codec_context.decode(packet))

    def _find_first_frame(self, packet: av.Packet) -> None:
        assert self.stream
        try:
            frames = self.stream.codec_context.decode(packet)
        except av.FFmpegError:
            self.fault = "the sound cannot be decoded"
            return
        if frames and frames[0].sample_rate > MAX_SAMPLE_RATE:
            self.fault = f"the sound is at {frames[0].sample_rate:,} Hz; the limit is {MAX_SAMPLE_RATE:,}"
        elif frames:
            self.sample_rate, self.zero, self.fault = frames[0].sample_rate, frames[0].time or 0.0, ""


def _ends_in_padding(packet: av.Packet) -> bool:
    if not packet.has_sidedata("skip_samples"):
        return False
    _, at_end = struct.unpack_from("<II", bytes(packet.get_sidedata("skip_samples")))
    return at_end > 0
