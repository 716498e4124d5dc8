"""Describes a clip from its packets and its first frame.

There is one clock. Its zero is the first picture that is shown, or the first sample where there is none.
"""

import math
from dataclasses import dataclass, replace

import av
from av.stream import Stream

from vg_assets.errors import Reason, Rejection
from vg_assets.media.container import Media, open_media, time_base
from vg_assets.media.requests import Clip, Probe
from vg_assets.media.tracks import PictureTrack, SoundTrack, Span

_PREROLL_SECONDS = 1.0  # sound decoders need a run-up, and a file may store sound ahead of its picture
_INTERLEAVE_SECONDS = 5.0  # how far behind its picture a file may store sound
_JUMP_SECONDS = 10.0  # FFmpeg's own line between a gap in a broadcast and a new clock
_MISSING_SECONDS = 0.5  # a header may overstate the length by this much


def probe(clip: Clip) -> Probe:
    """Describe the clip, or raise a Rejection. The fault of one track of two is left in the Probe."""
    start, end = clip.start_seconds or 0.0, math.inf if clip.end_seconds is None else clip.end_seconds
    if not 0 <= start < end:
        raise Rejection(Reason.BAD_ROW, f"cannot cut from {start:g} s to {end:g} s")
    with open_media(clip.path) as media:
        tracks = _Tracks(PictureTrack(media), SoundTrack(media))
        if media.is_image:  # a phone appends depth and gain maps to its photo; a viewer shows none of them
            tracks.add(next(media.packets()))
            return _describe(tracks, None)
        if not clip.is_cut:
            _scan(media, tracks, math.inf)
            return _describe(tracks, None)
        for packet in media.packets():
            tracks.add(packet)
            sound_is_known = tracks.sound.zero is not None or not tracks.sound.stream
            if tracks.picture.has_begun or (tracks.picture.is_out and sound_is_known):
                break
        _check_usable(tracks)
    return _probe_cut(clip.path, tracks, Span(tracks.zero + start, tracks.zero + end))


@dataclass
class _Tracks:
    picture: PictureTrack
    sound: SoundTrack

    def add(self, packet: av.Packet) -> None:
        for track in (self.picture, self.sound):
            if packet.stream is track.stream:
                track.add(packet)

    @property
    def zero(self) -> float:
        return next(zero for zero in (self.picture.zero, self.sound.zero, 0.0) if zero is not None)


def _probe_cut(path: str, head: _Tracks, span: Span) -> Probe:
    """Seek further and further back, until the scan has passed a keyframe and the sound before the cut."""
    back = _PREROLL_SECONDS
    while True:
        seek_seconds = span.start - back
        seeks = seek_seconds > head.zero
        back *= 4
        with open_media(path) as media:
            tracks = _Tracks(head.picture.for_cut(media, span), SoundTrack(media))
            if seeks:
                try:
                    media.seek(seek_seconds, by_picture=head.picture.has_begun)
                except av.FFmpegError:  # some formats cannot seek past their end
                    continue
            _scan(media, tracks, span.end)
            found = tracks.picture.has_keyframe if head.picture.has_begun else tracks.sound.covers(span.start)
            if found or not seeks:
                return replace(_describe(tracks, span), seeks=seeks, seek_seconds=seek_seconds)


def _scan(media: Media, tracks: _Tracks, end: float) -> None:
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
        if stream in chosen and not -_PREROLL_SECONDS < now - before < max_gap:
            detail = f"its clock jumps from {before:.2f} s to {now:.2f} s; remux it with `ffmpeg -c copy`"
            raise Rejection(Reason.UNREADABLE, detail)
        if now > end and chosen:
            times = [reached.get(stream, -math.inf) for stream in chosen]
            if min(times) > end + _PREROLL_SECONDS or times[0] > end + _INTERLEAVE_SECONDS:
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


def _check_usable(tracks: _Tracks) -> None:
    if not tracks.picture.has_begun and tracks.sound.zero is None:
        detail = tracks.sound.fault or "no picture or sound was found; the file may be cut off"
        raise tracks.picture.fault or Rejection(Reason.UNREADABLE, detail)


def _describe(tracks: _Tracks, span: Span | None) -> Probe:
    if span is None:
        _check_usable(tracks)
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
