"""When each packet of a picture track is shown, in files that say so and in files that do not."""

import re
from collections import deque

import av
from av.video.frame import PictureType

from vg_assets.media.container import Media, time_base

_DEEP_CODECS = ("h264", "hevc", "vvc")  # these reorder by several frames, and older ones by one
_VOP = b"\x00\x00\x01\xb6"  # starts each picture of MPEG-4 Part 2
_EMPTY_VOP_BYTES = 7  # a header that says "not coded"; no coded picture is so short
_H264_SLICE = re.compile(rb"\x00\x00\x01([\x01\x21\x41\x61\x25\x45\x65].)", re.DOTALL)


class Clock:
    """Must see each packet in order. Taken together, the packets' times are the frames'.

    `in_stored_order` is for files whose times only count the packets. A decoder always gives frames in the order
    shown, so the times are then dealt out to the frames as they come.
    """

    def __init__(self, media: Media, in_stored_order: bool) -> None:
        assert media.video
        self._codec, self._format = media.video.codec_context, media.format
        self._name, self._is_deep = self._codec.name, self._codec.name in _DEEP_CODECS
        self._reorders = self._codec.has_b_frames
        self.in_stored_order = in_stored_order or (self._format in ("avi", "asf") and self._is_deep)
        self._step = round(1 / (float(media.video.guessed_rate or 25) * time_base(media.video))) or 1
        self._packet: av.Packet | None = None
        self._time: int | None = None
        self._latest: int | None = None
        self._pending: deque[int | None] = deque()
        self._packed_frames = 0  # that came early, and wait for an empty packet to stand in for them
        self._is_key = self._goes_back = self._may_have_b_frames = self._is_odd = False
        self.is_packed = False
        """Xvid and DivX store a B-frame in the packet of the frame after it."""
        self.has_skipped = False
        """Whether the decoder gave no frame for a packet whose time was to be dealt out."""

    @property
    def is_doubtful(self) -> bool:
        """Whether the packets so far suggest that their times are not the frames'."""
        return not self.in_stored_order and (
            self._is_odd or (self._may_have_b_frames and not self._goes_back)
        )

    def time(self, packet: av.Packet) -> int | None:
        """None for a packet that shows no frame."""
        if packet is not self._packet:
            self._packet, self._is_key = packet, packet.is_keyframe
            if is_flush(packet):  # the frame that was held back comes out one step after the last packet
                is_held = self.in_stored_order and self._reorders and not self._is_deep
                self._time = self._latest + self._step if is_held and self._latest is not None else None
            elif self._shows_a_frame(packet):
                self._time = self._stored_time(packet) if self.in_stored_order else self._own_time(packet)
            else:
                self._time = None
        return self._time

    def is_keyframe(self, packet: av.Packet) -> bool:
        return self.time(packet) is not None and self._is_key

    def is_at(self, packet: av.Packet, keyframe_pts: int) -> bool:
        return self.is_keyframe(packet) and self.time(packet) == keyframe_pts

    def is_clean_start(self, packet: av.Packet) -> bool:
        """Whether this keyframe is known to be shown first, at its own time: an IDR picture of H.264."""
        return self._name == "h264" and not self.in_stored_order and _h264_slice(packet)[0] & 31 == 5

    def is_whole(self, frame: av.VideoFrame) -> bool:
        """Of the first frame after a seek. Older decoders paint a predicted frame over grey, and newer ones wait."""
        is_predicted = frame.pict_type not in (PictureType.NONE, PictureType.I)
        return not frame.is_corrupt and (self._is_deep or not is_predicted)

    def enter(self, packet: av.Packet) -> None:
        """Note a packet that goes into the decoder."""
        if self.in_stored_order and (time := self.time(packet)) is not None:
            self._pending.append(time)

    def frame_time(self, frame: av.VideoFrame) -> int | None:
        """Of the next frame out of the decoder."""
        if not self.in_stored_order:
            return frame.best_effort_timestamp if frame.pts is None else frame.pts
        # A frame lags its packet by no more than the codec's depth. Older times are those of frames that were
        # dropped, such as the B-frames of an open GOP after a seek.
        while len(self._pending) > 1 + (self._codec.reorder_depth if self._is_deep else 0):
            self._pending.popleft()
            self.has_skipped = True
        return self._pending.popleft() if self._pending else None

    def _shows_a_frame(self, packet: av.Packet) -> bool:
        if not packet.size:  # Theora's way to repeat a frame
            return False
        if self._name == "vp8":  # an alternate reference frame is decoded but not shown
            return bool(memoryview(packet)[0] & 0x10)
        if self._name != "mpeg4":
            return True
        data = bytes(packet)
        pictures = data.count(_VOP)
        if pictures and len(data) > _EMPTY_VOP_BYTES:
            self._is_key &= data.partition(_VOP)[2][:1] < b"\x40"  # the first two bits are 0 for an I-frame
            self._packed_frames += pictures - 1
            self.is_packed |= pictures > 1
            return True
        self._is_key = False
        if self._packed_frames:
            self._packed_frames -= 1
            return True
        self._is_odd |= self._reorders
        return False

    def _own_time(self, packet: av.Packet) -> int | None:
        time = packet.dts if packet.pts is None else packet.pts
        if time is None:
            self._is_odd = True
        elif self._reorders and not self._goes_back:
            if self._latest is not None:
                self._goes_back = time < self._latest
                self._may_have_b_frames |= self._name != "h264" or _is_b_slice(_h264_slice(packet))
            self._latest = time
        return time

    def _stored_time(self, packet: av.Packet) -> int | None:
        # Matroska and NUT store no decoding times, so FFmpeg guesses them.
        guessed = self._format in ("matroska", "nut") and packet.pts is not None
        time = packet.pts if guessed else packet.dts
        if self._latest is not None and (time is None or time <= self._latest):
            time = self._latest + self._step
        self._latest = time
        return time


def is_flush(packet: av.Packet) -> bool:
    return not packet.size and packet.dts is None and packet.pts is None


def _h264_slice(packet: av.Packet) -> bytes:
    """The first two bytes of the first slice, or zeros. Units come after their length, or after a start code."""
    data, position = memoryview(packet), 0
    assert packet.stream
    if (packet.stream.codec_context.extradata or b"")[:1] != b"\x01":
        found = _H264_SLICE.search(data)
        return found[1] if found else bytes(2)
    while position + 6 <= len(data):
        if data[position + 4] & 31 in (1, 5):
            return bytes(data[position + 4 : position + 6])
        position += 4 + int.from_bytes(data[position : position + 4])
    return bytes(2)


def _is_b_slice(header: bytes) -> bool:
    """Macroblock 0, then the slice type 1 or 6, in Exp-Golomb code."""
    return header[1] >> 4 == 0b1_010 or header[1] >> 2 == 0b1_00111
