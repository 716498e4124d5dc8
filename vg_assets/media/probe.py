"""Describes a clip, and finds how it must be decoded.

A clip's `revision` has a mark for each fix that changes its arrays. Marks are part of stored rows' keys, so neither
their words nor their conditions may change.
"""

import math
from dataclasses import replace

import av
import numpy as np

from vg_assets.errors import TRANSIENT_REASONS, Reason, Rejection
from vg_assets.media import trials
from vg_assets.media.container import open_media
from vg_assets.media.faults import machine_fault, transient_faults
from vg_assets.media.picture_track import PictureTrack, Span
from vg_assets.media.requests import Clip, Probe
from vg_assets.media.scan import PREROLL_SECONDS, Tracks, check_usable, describe, scan
from vg_assets.media.sound_track import SoundTrack
from vg_assets.media.stills import Still, read_still

_SAME_PICTURE_LEVELS = 3  # on average, between two right decoders: they interpolate chroma differently


class _FalseTimes(Exception):
    """The clip must be probed again, with its frames timed in stored order."""


@transient_faults()
def probe(clip: Clip) -> Probe:
    """Describe the clip, or raise a Rejection. The fault of one track of two is left in the Probe."""
    start, end = clip.start_seconds or 0.0, math.inf if clip.end_seconds is None else clip.end_seconds
    if not 0 <= start < end:
        raise Rejection(Reason.BAD_ROW, f"cannot cut from {start:g} s to {end:g} s")
    if still := read_still(clip.path):
        return _probe_still(clip.path, still)
    cut = Span(start, end) if clip.is_cut else None
    try:
        return _probe_media(clip.path, cut, in_stored_order=False)
    except _FalseTimes:
        return _marked(_probe_media(clip.path, cut, in_stored_order=True), "order")


def _marked(found: Probe, mark: str, is_changed: bool = True) -> Probe:
    return replace(found, revision=f"{found.revision}+{mark}") if is_changed else found


def _probe_still(path: str, still: Still) -> Probe:
    """An image that FFmpeg shows as a viewer does is left to FFmpeg, so that its stored rows stay valid."""
    height, width, _ = still.rgb.shape
    is_damaged = False
    try:
        is_damaged = trials.has_damaged_tiles(path)
        found = _probe_media(path, None, in_stored_order=False)
        is_whole = found.is_still and (found.width, found.height) == (width, height) and not is_damaged
        if is_whole and found.is_hdr:  # Pillow gives only 8 bits of it
            return found
        if is_whole and not found.is_transparent and _is_same(trials.first_frame(path, found), still):
            return found
    except Rejection as rejection:
        if rejection.reason in TRANSIENT_REASONS:
            raise
    if is_damaged:
        raise Rejection(Reason.UNREADABLE, "some of the image's tiles are damaged or cut off")
    found = Probe(width, height, frames=1, fps=25.0, video_seconds=0.04, is_still=True, by_pillow=True)
    return _marked(found, "still")


def _is_same(rgb: np.ndarray | None, still: Still) -> bool:
    if rgb is None or rgb.shape != still.rgb.shape:
        return False
    change = np.maximum(rgb, still.rgb) - np.minimum(rgb, still.rgb)
    return bool(change.max() <= 1 if still.is_edited else change.mean() < _SAME_PICTURE_LEVELS)


def _probe_media(path: str, cut: Span | None, in_stored_order: bool) -> Probe:
    with open_media(path) as media:
        head = Tracks(PictureTrack(media, in_stored_order), SoundTrack(media))
        if media.is_image:  # a phone appends depth and gain maps to its photo; a viewer shows none of them
            head.add(next(media.packets()))
            found = describe(head, None)
            return _marked(found, "alpha", found.is_transparent)
        if cut:
            for packet in media.packets():
                head.add(packet)
                sound_is_known = head.sound.zero is not None or not head.sound.stream
                if head.picture.has_begun or (head.picture.is_out and sound_is_known):
                    break
            check_usable(head)
        else:
            scan(media, head, math.inf)
            found = _describe(path, head, None, Probe())
    if cut:
        found = _probe_cut(path, head, Span(head.zero + cut.start, head.zero + cut.end))
    return _marked(found, "start", head.picture.has_begun and head.picture.clock.has_skipped)


def _probe_cut(path: str, head: Tracks, span: Span) -> Probe:
    """Seek further and further back, until the scan has passed a good keyframe and the sound before the cut."""
    back, has_moved = PREROLL_SECONDS, False
    while True:
        seek_seconds = span.start - back
        seeks = seek_seconds > head.zero
        back *= 4
        with open_media(path) as media:
            tracks = Tracks(head.picture.for_cut(media, span), SoundTrack(media, span.start, span.end))
            if seeks:
                try:
                    media.seek(seek_seconds, by_picture=head.picture.has_begun)
                except av.FFmpegError as error:  # some formats cannot seek past their end
                    if machine_fault(error):
                        raise
                    continue
            scan(media, tracks, span.end)
            place = Probe(seeks=seeks, seek_seconds=seek_seconds)
            if seeks and head.picture.has_begun:
                _check_times(path, tracks.picture)
                keyframe, is_changed = _choose_keyframe(path, tracks.picture, place)
                has_moved |= is_changed or media.false_times_end > span.start
                if keyframe is None:
                    continue
                place = replace(place, keyframe_pts=keyframe)
            elif seeks and not tracks.sound.covers(span.start):
                continue
            return _marked(_describe(path, tracks, span, place), "seek", has_moved)


def _choose_keyframe(path: str, picture: PictureTrack, place: Probe) -> tuple[int | None, bool]:
    """The nearest one that works, if any, and whether simply taking the nearest would give other frames."""
    found = replace(picture.describe(), seeks=True, seek_seconds=place.seek_seconds)
    for number, (pts, is_clean) in enumerate(picture.keyframes.items()):
        if is_clean or not found.frames:
            return pts, number > 0
        works, clock = trials.try_keyframe(path, replace(found, keyframe_pts=pts))
        if works:
            return pts, number > 0 or clock.has_skipped
    return None, bool(picture.keyframes)


def _check_times(path: str, picture: PictureTrack) -> None:
    if picture.has_begun and not picture.clock.in_stored_order:
        clock = picture.clock
        if clock.is_packed or (clock.is_doubtful and trials.times_are_false(path)):
            raise _FalseTimes


def _describe(path: str, tracks: Tracks, span: Span | None, place: Probe) -> Probe:
    picture = tracks.picture
    if not place.seeks:
        _check_times(path, picture)
    found = describe(tracks, span)
    found = replace(
        found, seeks=place.seeks, seek_seconds=place.seek_seconds, keyframe_pts=place.keyframe_pts
    )
    if picture.may_turn_transparent and found.frames > 1:
        found = replace(found, is_transparent=trials.turns_transparent(path, found))
    if tracks.sound.may_cancel and found.samples:
        found = replace(found, inverted_channels=trials.find_inverted_channels(path, found, span is not None))
    found = _marked(found, "alpha", found.is_transparent)
    found = _marked(found, "count", picture.has_hidden_packets)
    found = _marked(found, "phase", bool(found.inverted_channels))
    # Where the picture is refused, a cut's sound starts at the cut, and not at its first frame.
    is_shifted = span is not None and abs(found.origin_seconds - span.start) * found.sample_rate >= 0.5
    return _marked(found, "hdr", found.is_hdr and is_shifted)
