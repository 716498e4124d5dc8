"""Chooses each request's frames as they are decoded. Only a chosen frame is converted, and only once."""

from collections import deque
from collections.abc import Sequence
from fractions import Fraction

import av
import numpy as np

from vg_assets.errors import Reason, Rejection
from vg_assets.media.container import Media, time_base
from vg_assets.media.crop import cropped, size_after, size_before
from vg_assets.media.faults import machine_fault
from vg_assets.media.hdr import HDR_TRANSFERS, tone_map
from vg_assets.media.picture import PictureDecoder
from vg_assets.media.requests import FramesByStride, FramesByTime, Probe, Resize
from vg_assets.media.resize import crop_centre, resize, scaled_size

_REORDER_PACKETS = 16  # the most that H.264 stores a frame ahead of its time
_LOST_SECONDS = 0.25  # a recording that stops short may end on packets that give no frame


class Picture:
    """A decoded frame that is converted when it is first wanted."""

    def __init__(self, frame: av.VideoFrame, decoder: PictureDecoder, probe: Probe) -> None:
        self._frame, self._decoder, self._probe = frame, decoder, probe
        self._shown_size = size_after(decoder.shown_size(frame, probe.orientation), probe.crop)
        self._rgb: np.ndarray | None = None

    def resized(self, target: Resize) -> np.ndarray:
        frame, decoder, probe = self._frame, self._decoder, self._probe
        if frame.color_trc in HDR_TRANSFERS:
            size = size_before(scaled_size(self._shown_size, target), probe.crop)
            scaled = cropped(decoder.to_scaled_hdr(frame, probe.orientation, size), probe.crop)
            return tone_map(
                crop_centre(scaled, target), frame.color_trc, frame.color_primaries, probe.hdr_peak
            )
        if self._rgb is None:
            convert = decoder.to_rgb_over_white if probe.is_transparent else decoder.to_rgb
            self._rgb = cropped(convert(frame, probe.orientation), probe.crop)
        return resize(self._rgb, self._shown_size, target)


class _Choice:
    """One request's array, filled from the front."""

    def __init__(self, request: FramesByTime | FramesByStride, count: int) -> None:
        self.request = request
        self.array = np.empty((count, request.resize.height, request.resize.width, 3), np.uint8)
        self.filled = 0

    def fill(self, picture: Picture, until: int) -> None:
        until = min(until, len(self.array))
        if until > self.filled:
            self.array[self.filled : until] = picture.resized(self.request.resize)
            self.filled = until


class _ByTime(_Choice):
    """Output frame k is the last source frame whose slot is k or less."""

    def __init__(self, request: FramesByTime, probe: Probe, tick: Fraction) -> None:
        super().__init__(request, request.count)
        self._slots_a_tick = (tick * Fraction(request.fps).limit_denominator(100_000)).as_integer_ratio()
        self._origin = probe.origin_pts
        self._held: Picture | None = None

    def offer(self, picture: Picture, pts: int) -> None:
        if self._held:
            self.fill(self._held, self._slot(pts))
        self._held = picture

    def finish(self) -> None:
        if self._held:
            self.fill(self._held, len(self.array))

    def may_want(self, pts: int, later_pts: int) -> bool:
        return self._slot(pts) < min(self._slot(later_pts), len(self.array))

    def _slot(self, pts: int) -> int:
        """The time since the origin, in output frames, rounded half up in exact fractions."""
        numerator, denominator = self._slots_a_tick
        return (2 * (pts - self._origin) * numerator + denominator) // (2 * denominator)


class _ByStride(_Choice):
    def __init__(self, request: FramesByStride, probe: Probe) -> None:
        self._numbers = request.choose(probe.frames)
        self._seen = 0
        super().__init__(request, len(self._numbers))

    def offer(self, picture: Picture, pts: int) -> None:
        if self._seen in self._numbers:
            self.fill(picture, self.filled + 1)
        self._seen += 1

    def finish(self) -> None:
        """No frame can stand in for another."""

    def may_want(self, pts: int, later_pts: int) -> bool:
        return True  # every frame must be counted


class FrameReader:
    """Takes the picture's packets in order, until `done`."""

    def __init__(self, media: Media, probe: Probe, requests: Sequence[FramesByTime | FramesByStride]) -> None:
        assert media.video
        self._probe, self._tick = probe, time_base(media.video)
        self._decoder = PictureDecoder(media, probe.in_stored_order)
        self._choices = [
            _ByTime(request, probe, self._tick)
            if isinstance(request, FramesByTime)
            else _ByStride(request, probe)
            for request in requests
        ]
        self._unmet = self._choices
        self._at_keyframe = not probe.seeks
        self._recent: deque[int] = deque(maxlen=_REORDER_PACKETS)
        self._reached: int | None = None

    @property
    def done(self) -> bool:
        return not self._unmet

    def add(self, packet: av.Packet) -> None:
        pts = self._decoder.clock.time(packet)
        self._at_keyframe = self._at_keyframe or self._decoder.clock.is_at(packet, self._probe.keyframe_pts)
        if not self._at_keyframe:
            return
        try:
            for frame in self._decoder.decode(packet, skippable=pts is not None and self._is_unwanted(pts)):
                self._offer(frame)
                if self.done:
                    return
        except av.FFmpegError as error:
            if machine_fault(error):
                raise
            if self._reached is not None or pts is None or pts > self._probe.first_pts:
                raise self._damaged() from error
        except Rejection as fault:
            raise Rejection(fault.reason, fault.detail, self._unmet[0].request) from None

    def arrays(self) -> dict[FramesByTime | FramesByStride, np.ndarray]:
        if self._reached is not None and (self._probe.last_pts - self._reached) * self._tick < _LOST_SECONDS:
            self._finish()
        if self._unmet:
            raise self._damaged()
        return {choice.request: choice.array for choice in self._choices}

    def _is_unwanted(self, pts: int) -> bool:
        """Whether the packets so far prove that no request will choose this frame."""
        later = min((other for other in self._recent if pts < other <= self._probe.last_pts), default=None)
        self._recent.append(pts)
        if pts < self._probe.first_pts:
            return True
        return later is not None and not any(choice.may_want(pts, later) for choice in self._unmet)

    def _offer(self, frame: av.VideoFrame) -> None:
        pts = frame.pts
        assert pts is not None
        if pts < self._probe.first_pts:
            return
        if pts <= self._probe.last_pts:
            if frame.is_corrupt:
                raise self._damaged()
            picture, self._reached = Picture(frame, self._decoder, self._probe), pts
            for choice in self._unmet:
                choice.offer(picture, pts)
            self._drop_met()
        if pts >= self._probe.last_pts:
            self._finish()
            if self._unmet:
                raise self._damaged()

    def _finish(self) -> None:
        for choice in self._unmet:
            choice.finish()
        self._drop_met()

    def _drop_met(self) -> None:
        self._unmet = [choice for choice in self._unmet if choice.filled < len(choice.array)]

    def _damaged(self) -> Rejection:
        ticks = 0 if self._reached is None else max(self._reached - self._probe.origin_pts, 0)
        detail = f"the picture is damaged or missing after {float(ticks * self._tick):.2f} s"
        return Rejection(Reason.UNREADABLE, detail, self._unmet[0].request)
