"""Describes a clip from its packets and its first frame.

There is one clock. Its zero is the first picture that is shown, or the first sample where there is none.
"""

import math
from dataclasses import dataclass, replace

import av
from av.stream import Stream

from vg_assets.errors import Reason, Rejection
from vg_assets.media.container import Media, time_base
from vg_assets.media.picture_track import PictureTrack, Span
from vg_assets.media.requests import Probe
from vg_assets.media.sound_track import SoundTrack

PREROLL_SECONDS = 1.0  # sound decoders need a run-up, and a file may store sound ahead of its picture
_INTERLEAVE_SECONDS = 5.0  # how far behind its picture a file may store sound
_JUMP_SECONDS = 10.0  # FFmpeg's own line between a gap in a broadcast and a new clock
_MISSING_SECONDS = 0.5  # a header may overstate the length by this much


@dataclass
class Tracks:
    picture: PictureTrack
    sound: SoundTrack

    def add(self, packet: av.Packet) -> None:
        for track in (self.picture, self.sound):
            if packet.stream is track.stream:
                track.add(packet)

    @property
    def zero(self) -> float:
        return next(zero for zero in (self.picture.zero, self.sound.zero, 0.0) if zero is not None)


def scan(media: Media, tracks: Tracks, end: float) -> None:
    """Show the tracks their packets, until both are past `end`."""
    chosen: list[Stream] = [track.stream for track in (tracks.picture, tracks.sound) if track.stream]
    ticks = {stream: float(stream.time_base or 0) for stream in media.container.streams}
    reached: dict[Stream, float] = {}
    max_gap = _JUMP_SECONDS if media.format in ("mpegts", "mpeg") else math.inf
    last_end = 0.0
    for packet in media.packets():
        tracks.add(packet)
        stream = packet.stream
        if stream is None or packet.dts is None:
            continue
        now = packet.dts * ticks[stream]
        last_end = max(last_end, (max(packet.pts or 0, packet.dts) + (packet.duration or 0)) * ticks[stream])
        before, reached[stream] = reached.get(stream, now), now
        if stream in chosen and not -PREROLL_SECONDS < now - before < max_gap:
            detail = f"its clock jumps from {before:.2f} s to {now:.2f} s; remux it with `ffmpeg -c copy`"
            raise Rejection(Reason.UNREADABLE, detail)
        if now > end and chosen:
            times = [reached.get(stream, -math.inf) for stream in chosen]
            if min(times) > end + PREROLL_SECONDS or times[0] > end + _INTERLEAVE_SECONDS:
                return
    if last_end < end and (reached or end == math.inf):  # a seek past the end meets nothing
        _check_whole(media, chosen, last_end)


def _check_whole(media: Media, streams: list[Stream], found_seconds: float) -> None:
    """Compare what is there with what the header promises, in the formats whose header is no estimate."""
    container, promised = media.container, 0.0
    if media.format == "mov":
        entries = [stream.index_entries[-1] for stream in streams if len(stream.index_entries)]
        size = max((entry.pos + entry.size for entry in entries), default=0)
        if container.size is not None and size > container.size:
            raise Rejection(Reason.TRUNCATED, f"found {container.size:,} bytes of {size:,} or more")
    elif media.format == "avi" and media.video:
        promised = float(media.video.frames * time_base(media.video))
    elif media.format in ("matroska", "flac", "flv"):
        promised = (container.duration or 0) / av.time_base
    if found_seconds < promised - _MISSING_SECONDS:
        raise Rejection(Reason.TRUNCATED, f"found {found_seconds:.2f} s of {promised:.2f} s")


def check_usable(tracks: Tracks) -> None:
    if not tracks.picture.has_begun and tracks.sound.zero is None:
        detail = tracks.sound.fault or "no picture or sound was found; the file may be cut off"
        raise tracks.picture.fault or Rejection(Reason.UNREADABLE, detail)


def describe(tracks: Tracks, span: Span | None) -> Probe:
    if span is None:
        check_usable(tracks)
    found = tracks.picture.describe()
    if not found.frames:
        found = replace(found, origin_seconds=span.start if span else tracks.zero)
    seconds = span.end - span.start if span else math.inf
    sound = tracks.sound
    samples = round(min(max(sound.end - found.origin_seconds, 0), seconds) * sound.sample_rate)
    if not found.frames and not samples:
        raise tracks.picture.fault or Rejection(Reason.TOO_SHORT, "the cut starts after the end of the file")
    return replace(
        found,
        sample_rate=sound.sample_rate,
        samples=samples,
        audio_seconds=samples / (sound.sample_rate or 1),
        sound_detail=sound.fault,
    )
