"""Tallies a picture track's packets as they pass, in constant memory. Only its first frame is decoded."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import av

from vg_assets.errors import Reason, Rejection
from vg_assets.media.container import Media, time_base
from vg_assets.media.hdr import HDR_TRANSFERS, find_peak
from vg_assets.media.picture import PictureDecoder, find_orientation, has_alpha, is_transparent
from vg_assets.media.requests import Probe
from vg_assets.media.timing import Clock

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

    def __init__(self, media: Media, in_stored_order: bool) -> None:
        self.stream = media.video
        self.zero: float | None = None
        self.may_turn_transparent = False
        self.has_hidden_packets = False  # with data, and no frame to show
        self._in_stored_order, self._is_gif = in_stored_order, media.format == "gif"
        self._look: Probe | None = None  # size and orientation, once a frame has been decoded
        self._fault: Rejection | None = None
        self._span: Span | None = None
        self._waiting: list[tuple[int, int]] = []  # pts and duration of the packets before that frame
        self._start, self._end = -math.inf, math.inf  # in ticks, as all below
        self._count, self._first, self._last, self._last_duration = 0, math.inf, -math.inf, 0
        self._before, self._before_end, self._goes_on = -math.inf, -math.inf, False
        self._hidden_end = -math.inf
        self._keyframes: dict[
            int, bool
        ] = {}  # the first and the last two up to the start: is each a clean one?
        if self.stream:
            self._tick, self._rate = time_base(self.stream), float(self.stream.average_rate or 0)
            try:
                self._decoder = PictureDecoder(media, in_stored_order)
            except Rejection as fault:
                self._fault = fault

    def for_cut(self, media: Media, span: Span) -> "PictureTrack":
        """A new tally of the span alone, which need not decode again."""
        track = PictureTrack(media, self._in_stored_order)
        track._look, track._fault, track._span = self._look, self.fault, span
        track.may_turn_transparent = self.may_turn_transparent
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
    def clock(self) -> Clock:
        return self._decoder.clock

    @property
    def keyframes(self) -> dict[int, bool]:
        """Where decoding might start, the nearest first, and whether each is known to be a clean start."""
        first = self._before if self._starts_on_held_frame() else self._first
        return {pts: clean for pts, clean in sorted(self._keyframes.items(), reverse=True) if pts <= first}

    @property
    def fault(self) -> Rejection | None:
        if self.stream and not self._look:
            return self._fault or Rejection(Reason.UNREADABLE, "no frame of the picture can be decoded")
        return None

    def add(self, packet: av.Packet) -> None:
        if self._fault:
            return
        clock = self._decoder.clock
        pts = clock.time(packet)
        if pts is None:
            if packet.pts is not None and not packet.is_discard:  # the frame before it stays on screen
                self._hidden_end = max(self._hidden_end, packet.pts + (packet.duration or 0))
                self.has_hidden_packets |= bool(packet.size) and self._start <= packet.pts < self._end
        else:
            if clock.is_keyframe(packet) and pts <= self._start + 2 * _ROUNDING_SECONDS / self._tick:
                self._keyframes[pts] = clock.is_clean_start(packet)
                if len(self._keyframes) > 3:
                    del self._keyframes[list(self._keyframes)[1]]
            if not packet.is_discard:  # an edit list hides the discarded ones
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
                self._look, picture_reason=Reason.TOO_SHORT.value, picture_detail="the cut has no frame"
            )
        last = max(self._last, first)
        interval = (last - first) / (count - 1) if count > 1 else 0
        end = max(last + (self._last_duration or interval), self._before_end, self._hidden_end)
        end = math.inf if self._goes_on else end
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
        except Rejection as fault:
            self._fault = fault
            return
        transparent = is_transparent(frame)
        # FFmpeg paints the transparent pixels of a GIF white by itself.
        self.may_turn_transparent = has_alpha(frame) and not transparent and not self._is_gif
        self._look = Probe(
            width=width,
            height=height,
            orientation=orientation,
            in_stored_order=self._in_stored_order,
            is_hdr=frame.color_trc in HDR_TRANSFERS,
            hdr_peak=find_peak(frame),
            is_transparent=transparent,
        )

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
