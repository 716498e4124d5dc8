"""Settles by decoding what a clip's packets left in doubt. Ordinary files need none of these."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile, islice, pairwise, takewhile

import av
import numpy as np
from av.stream import Disposition

from vg_assets.media.channels import Cancellation
from vg_assets.media.container import Media, decode_packet, open_media
from vg_assets.media.picture import PictureDecoder, is_transparent, turn
from vg_assets.media.requests import Probe
from vg_assets.media.timing import Clock

_ORDER_PACKETS = 60


def times_are_false(path: str) -> bool:
    """Whether the first frames come out of the decoder without times, or with times that do not rise."""
    with open_media(path) as media:
        assert media.video
        media.skip_all_but(media.video)
        times = []
        for packet in islice(
            (each for each in media.packets() if each.stream is media.video), _ORDER_PACKETS
        ):
            with suppress(av.FFmpegError):
                frames = decode_packet(media.video.codec_context, packet)
                times += [frame.best_effort_timestamp if frame.pts is None else frame.pts for frame in frames]
    return None in times or any(later <= earlier for earlier, later in pairwise(times))


def try_keyframe(path: str, probe: Probe) -> tuple[bool, Clock]:
    """Whether decoding from the probe's keyframe gives a whole picture in time for the clip's first frame.

    It does not where a file calls every packet a keyframe, or refreshes its picture a strip at a time.
    """
    with _decoding(path, probe) as (frames, clock):
        frame = next(frames, None)
        return frame is not None and clock.is_whole(frame) and (frame.pts or 0) <= probe.first_pts, clock


def turns_transparent(path: str, probe: Probe) -> bool:
    with _decoding(path, probe) as (frames, _):
        shown = takewhile(lambda frame: (frame.pts or 0) <= probe.last_pts, frames)
        return any((frame.pts or 0) >= probe.first_pts and is_transparent(frame) for frame in shown)


def first_frame(path: str, probe: Probe) -> np.ndarray | None:
    """Upright uint8 (H, W, 3), with nothing else done to it."""
    with _decoding(path, probe) as (frames, _):
        frame = next(frames, None)
        return None if frame is None else turn(frame.to_ndarray(format="rgb24", threads=1), probe.orientation)


def has_damaged_tiles(path: str) -> bool:
    """libheif paints a tile that it cannot decode green, and says nothing. To FFmpeg each tile is a track."""
    with open_media(path) as media:
        unseen = {each for each in media.container.streams.video if each.disposition & Disposition.dependent}
        for packet in media.packets():
            if packet.stream in unseen and packet.size and not packet.is_corrupt:
                # A decoder for each tile in turn: all of them at once would take many times the picture's memory.
                codec = av.CodecContext.create(packet.stream.codec_context.name, "r")
                codec.extradata, codec.thread_count = packet.stream.codec_context.extradata, 1
                codec.options["err_detect"] = "explode"
                with suppress(av.FFmpegError):
                    if decode_packet(codec, packet) + decode_packet(codec, None):
                        unseen.remove(packet.stream)
    return bool(unseen)


def find_inverted_channels(path: str, probe: Probe, is_cut: bool) -> int:
    """Listen to all of the clip's sound."""
    start, end = probe.origin_seconds, probe.origin_seconds + probe.audio_seconds
    cancellation = Cancellation()
    with _opened(path, probe) as media:
        assert media.audio
        codec = media.audio.codec_context
        media.skip_all_but(media.audio)
        for packet in media.packets():
            if packet.stream is media.audio:
                with suppress(av.FFmpegError):
                    for frame in decode_packet(codec, packet):
                        if is_cut and (frame.time or 0) >= end:
                            return cancellation.inverted()
                        if not is_cut or (frame.time or 0) >= start:
                            cancellation.add(frame)
    return cancellation.inverted()


@contextmanager
def _opened(path: str, probe: Probe) -> Iterator[Media]:
    with open_media(path) as media:
        if probe.seeks:
            media.seek(probe.seek_seconds, by_picture=probe.width > 0)
        yield media


@contextmanager
def _decoding(path: str, probe: Probe) -> Iterator[tuple[Iterator[av.VideoFrame], Clock]]:
    """The frames from where the clip's decoding starts. Damage is left for that decoding to report."""

    def frames() -> Iterator[av.VideoFrame]:
        packets = (packet for packet in media.packets() if packet.stream is media.video)
        for packet in dropwhile(
            lambda each: probe.seeks and not clock.is_at(each, probe.keyframe_pts), packets
        ):
            with suppress(av.FFmpegError):
                yield from list(decoder.decode(packet))

    with _opened(path, probe) as media:
        media.skip_all_but(media.video)
        decoder = PictureDecoder(media, probe.in_stored_order)
        clock = decoder.clock
        yield frames(), clock
