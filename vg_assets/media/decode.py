"""Meets every request for a clip in one pass over its file."""

from collections.abc import Sequence

import numpy as np
from av.stream import Stream

from vg_assets.errors import Reason, Rejection
from vg_assets.media.container import Media, open_media
from vg_assets.media.crop import cropped
from vg_assets.media.decord_frames import read_with_decord
from vg_assets.media.faults import transient_faults
from vg_assets.media.frames import FrameReader
from vg_assets.media.requests import Clip, FramesByStride, FramesByTime, Probe, Request, Sound, StereoSound
from vg_assets.media.resize import resize
from vg_assets.media.sound import SoundReader
from vg_assets.media.stereo import StereoReader, silence
from vg_assets.media.stills import read_still


def decode(clip: Clip, probe: Probe, requests: Sequence[Request]) -> list[np.ndarray]:
    """One C-contiguous array for each request; equal requests share one.

    Raises a Rejection, whose `request` is set if the others might still be met.
    """
    (arrays,) = decode_windows(clip, probe, requests, [0])
    if isinstance(arrays, Rejection):
        raise arrays
    return arrays


@transient_faults()
def decode_windows(
    clip: Clip, probe: Probe, requests: Sequence[Request], first_samples: Sequence[int]
) -> list[list[np.ndarray] | Rejection]:
    """As `decode`, for each of some windows of the sound. They share the pictures, and the whole sound's peak.

    The fault of one window takes that window's place.
    """
    distinct = list(dict.fromkeys(requests))
    for request in distinct:
        request.check(probe)
    sounds = tuple(request for request in distinct if isinstance(request, Sound))
    pictures = [request for request in distinct if isinstance(request, FramesByTime | FramesByStride)]
    arrays: dict[Request, np.ndarray] = {}
    if probe.by_pillow:
        arrays.update(_read_still(clip, probe, pictures).items())
    elif not (probe.is_hdr or probe.is_transparent or probe.crop):  # decord would show these wrongly
        by_decord = [
            each for each in pictures if isinstance(each, FramesByStride) and each.decoder == "decord"
        ]
        arrays.update((each, read_with_decord(clip, probe, each)) for each in by_decord)
    by_pyav = [each for each in pictures if each not in arrays]
    sound = SoundReader(probe, sounds, first_samples, clip.is_cut) if sounds else None
    stereo = [request for request in distinct if isinstance(request, StereoSound)]
    in_stereo = [StereoReader(probe, request, clip.is_cut) for request in stereo if probe.sample_rate]
    # A packet is decoded once, so sound that is wanted in two forms takes a second pass, without the picture.
    listeners: list[SoundReader | None] = [*filter(None, [sound]), *in_stereo]
    for reader in listeners or ([None] if by_pyav else []):
        with open_media(clip.path) as media:
            frames = FrameReader(media, probe, by_pyav) if by_pyav else None
            _feed(media, probe, frames, reader)
            arrays.update(frames.arrays().items() if frames else ())
        by_pyav = []
    arrays |= {request: silence(request) for request in stereo}
    arrays |= {each.request: each.stereo() for each in in_stereo}

    def window(first: int) -> list[np.ndarray] | Rejection:
        try:
            heard = {request: sound.waveform(request, first) for request in sounds} if sound else {}
        except Rejection as rejection:
            return rejection
        return [(arrays | heard)[request] for request in requests]

    return list(map(window, first_samples))


def _read_still(
    clip: Clip, probe: Probe, requests: Sequence[FramesByTime | FramesByStride]
) -> dict[FramesByTime | FramesByStride, np.ndarray]:
    still = read_still(clip.path)
    if not still:
        raise Rejection(Reason.READ_ERROR, "the image could be read when it was probed, and now cannot")
    rgb = cropped(still.rgb, probe.crop)
    size = rgb.shape[1], rgb.shape[0]
    return {request: resize(rgb, size, request.resize)[None].copy() for request in requests}


def _feed(media: Media, probe: Probe, frames: FrameReader | None, sound: SoundReader | None) -> None:
    """Hand each reader its packets until it is done. The seek is the probe's, whatever is asked for."""
    if probe.seeks:
        media.seek(probe.seek_seconds, by_picture=probe.width > 0)
    pairs = ((media.video, frames), (media.audio, sound))
    readers: dict[Stream, FrameReader | SoundReader] = {
        stream: reader for stream, reader in pairs if stream and reader
    }
    media.skip_all_but(*readers)
    for packet in media.packets():
        if packet.stream not in readers:
            continue
        reader = readers[packet.stream]
        reader.add(packet)
        if reader.done:
            del readers[packet.stream]
            if not readers:
                return
            media.skip_all_but(*readers)
