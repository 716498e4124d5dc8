"""Tallies a sound track's packets as they pass, in constant memory. Only a few are decoded."""

import math
import struct
from contextlib import suppress

import av

from vg_assets.media.channels import Cancellation
from vg_assets.media.container import Media, decode_packet, time_base

MAX_SAMPLE_RATE = 768_000

_SAMPLED_PACKETS = 24  # one in so many is listened to, until the channels clearly agree


class SoundTrack:
    """Where the sound begins and ends, in the file's own time."""

    def __init__(self, media: Media, start: float = -math.inf, end: float = math.inf) -> None:
        self.stream = media.audio
        self.cancellation = Cancellation()
        self._listens_from, self._listens_until, self._count = start, end, 0
        self.sample_rate = 0
        self.zero: float | None = None
        self.end = -math.inf
        self.fault = ""
        self._has_channels = False
        self._previous: av.Packet | None = None
        if self.stream:
            self._tick = float(time_base(self.stream))
            if not self.stream.codec_context:
                self.fault = "there is no decoder for the sound's codec"

    @property
    def may_cancel(self) -> bool:
        """Whether there are several channels, and what was heard of them leaves room for doubt."""
        return self._has_channels and not self.cancellation.is_ruled_out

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
        elif self.may_cancel and previous:
            self._listen(previous, packet)
        self.end = max(self.end, packet.pts * self._tick + seconds)

    def _count_samples(self, previous: av.Packet, packet: av.Packet) -> int:
        """Only some formats take the padding off a packet's duration. The decoder always drops it."""
        return sum(frame.samples for frame in self._decode_after(previous, packet))

    def _listen(self, previous: av.Packet, packet: av.Packet) -> None:
        if self._listens_from <= (packet.pts or 0) * self._tick < self._listens_until:
            self._count += 1
            if self._count % _SAMPLED_PACKETS == 2:
                with suppress(av.FFmpegError):
                    for frame in self._decode_after(previous, packet):
                        self.cancellation.add(frame)

    def _decode_after(self, previous: av.Packet, packet: av.Packet) -> list[av.AudioFrame]:
        """A packet's samples, and in Vorbis their number, depend on the one before."""
        assert self.stream
        decode_packet(self.stream.codec_context, previous)
        return decode_packet(self.stream.codec_context, packet)

    def _find_first_frame(self, packet: av.Packet) -> None:
        assert self.stream
        try:
            frames = decode_packet(self.stream.codec_context, packet)
        except av.FFmpegError:
            self.fault = "the sound cannot be decoded"
            return
        if frames and frames[0].sample_rate > MAX_SAMPLE_RATE:
            self.fault = f"the sound is at {frames[0].sample_rate:,} Hz; the limit is {MAX_SAMPLE_RATE:,}"
        elif frames:
            self.sample_rate, self.zero, self.fault = frames[0].sample_rate, frames[0].time or 0.0, ""
            self._has_channels = frames[0].layout.nb_channels > 1


def _ends_in_padding(packet: av.Packet) -> bool:
    if not packet.has_sidedata("skip_samples"):
        return False
    _, at_end = struct.unpack_from("<II", bytes(packet.get_sidedata("skip_samples")))
    return at_end > 0
