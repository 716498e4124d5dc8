"""Opens a media file, and nothing but that file, and picks the tracks that a player would play."""

import errno
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream
from av.video.stream import VideoStream

from vg_assets.errors import Reason, Rejection
from vg_assets.media.faults import check_allocations, machine_fault, transient_faults

# FFmpeg's names for formats that contain their own media. HLS, concat, SDP and the like point elsewhere.
_FORMATS = (
    "mov,matroska,mpegts,mpeg,avi,flv,asf,ogg,mxf,nut,dv,rm,ivf,yuv4mpegpipe,gif,apng,webp_anim,"
    "wav,w64,flac,mp3,aac,aiff,caf,au,ac3,eac3,amr,wv,ape,nistsphere,"
    "jpeg_pipe,jpeg_mpf,mjpeg,png_pipe,webp_pipe,bmp_pipe,tiff_pipe"
)
_COVER = Disposition.attached_pic | Disposition.timed_thumbnails
_IMAGE_CODECS = ("mjpeg", "png", "bmp", "webp", "gif")


class Media:
    """An open file with its chosen picture and sound tracks, either of which may be missing."""

    def __init__(self, container: InputContainer) -> None:
        self.container = container
        self.format = container.format.name.split(",")[0]
        # A JPEG with others appended may be taken for `jpeg_mpf` or `mjpeg`.
        self.is_image = self.format.endswith(("_pipe", "_mpf", "mjpeg"))
        pictures = [stream for stream in container.streams.video if not stream.disposition & _COVER]
        self.video = max(pictures, key=_rank_picture, default=None)
        self.audio = max(container.streams.audio, key=_rank_sound, default=None)
        self._has_seeked = False
        self.false_times_end = -math.inf
        """Where the packets that were left out after a seek end, in seconds, if they had a keyframe and false times."""
        for stream in (self.video, self.audio):
            if stream and stream.codec_context:
                stream.codec_context.thread_count = 1

    def packets(self) -> Iterator[av.Packet]:
        """Every track's packets, then an empty one for each track, which flushes its decoder."""
        packets = self.container.demux()
        try:
            if self._has_seeked and self.format == "mpeg" and self.video:
                yield from self._until_times_are_true(packets)
            for packet in packets:
                check_allocations()
                yield packet
        except av.InvalidDataError:  # how some formats report that the file was cut off
            check_allocations()
            for stream in self.container.streams:
                packet = av.Packet()
                packet.stream, packet.time_base = stream, time_base(stream)
                yield packet

    def seek(self, seconds: float, by_picture: bool) -> None:
        """Go to about this time. Some formats land late, or between keyframes."""
        stream = self.video if by_picture else self.audio
        assert stream
        self.container.seek(int(seconds / time_base(stream)), stream=stream)
        check_allocations()
        self._has_seeked = True

    def skip_all_but(self, *wanted: Stream | None) -> None:
        """Spare the reading of the other tracks, where the format allows it."""
        for stream in self.container.streams:
            if stream not in wanted:
                stream.discard = Discard.all

    def _until_times_are_true(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Leave out the picture's first packets after a seek in MPEG-PS.

        The seek may land inside a frame, whose tail then takes the next frame's time. FFmpeg counts on from there
        until the file gives a time again, in the next packet that has a position.
        """
        expected, has_keyframe = None, False
        for packet in packets:
            if packet.stream is not self.video or not packet.size:
                yield packet
            elif packet.pos is not None and expected is not None:
                if has_keyframe and packet.dts != expected:
                    self.false_times_end = float(max(expected, packet.dts or 0) * packet.time_base)
                yield packet
                return
            else:
                expected = (packet.dts or 0) + (packet.duration or 0)
                has_keyframe |= packet.is_keyframe


@contextmanager
def open_file(path: str) -> Iterator["_File"]:
    """Faults of the disk and the machine, inside the block too, become transient Rejections."""
    try:
        with transient_faults(), _File(path) as file:
            try:
                yield file
            finally:
                if file.error:  # to the decoder it looked like the end of the file
                    raise file.error
    except OSError as error:
        reason = Reason.MISSING_FILE if isinstance(error, FileNotFoundError) else Reason.READ_ERROR
        raise Rejection(reason, f"cannot read {path}: {error.strerror}") from error


@contextmanager
def open_media(path: str) -> Iterator[Media]:
    """Open a file by its content, whatever its name. Faults, inside the block too, become Rejections."""
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
    with open_file(path) as file:
        media = None
        try:
            with av.open(file, "r", container_options=options) as container:
                check_allocations()
                yield (media := Media(container))
        except av.FFmpegError as error:
            detail = "not a whole video, sound file or image of a known format (playlists are not followed)"
            detail = f"the file is damaged: {error.strerror}" if media else detail
            is_cut_off = error.errno == errno.EIO and file.has_ended  # some formats' word for an early end
            raise Rejection(Reason.UNREADABLE, detail if file.seek(0, 2) else "the file is empty") from (
                None if is_cut_off else error
            )


def decode_packet(codec: av.CodecContext, packet: av.Packet | None) -> list[Any]:
    """The frames that come out. An FFmpegError from here is the packet's fault, and never the machine's."""
    try:
        return list(codec.decode(packet))
    except av.FFmpegError as error:
        if machine_fault(error):
            raise OSError(error.errno, error.strerror) from None
        raise
    finally:
        check_allocations()


def time_base(stream: Stream) -> Fraction:
    """Seconds a tick. Every track that is read from a file has one."""
    assert stream.time_base
    return Fraction(stream.time_base.num, stream.time_base.den)


class _File(io.FileIO):
    """Keeps the disk's faults apart from the file's: FFmpeg reports the two alike."""

    error: OSError | MemoryError | None = None
    has_ended = False

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.name = "clip"  # FFmpeg would read a format, or a pattern of files, into the real name

    def read(self, size: int | None = -1) -> bytes:
        try:
            check_allocations()  # reading clears C's errno
            data = super().read(size)
        except (OSError, MemoryError) as error:
            self.error = error
            return b""
        self.has_ended |= not data
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return super().seek(offset, whence)
        except OSError as error:  # a damaged header can ask for any offset
            if machine_fault(error):
                self.error = error
            return -1


def _rank_picture(stream: VideoStream) -> tuple[bool, bool, bool, int]:
    """Cover art is not always tagged as such: it may be a track of one frame."""
    codec = stream.codec_context
    if not codec:
        return False, False, False, 0
    is_default = bool(stream.disposition & Disposition.default)
    return stream.frames != 1, codec.name not in _IMAGE_CODECS, is_default, codec.width * codec.height


def _rank_sound(stream: AudioStream) -> tuple[bool, bool]:
    return stream.codec_context is not None, bool(stream.disposition & Disposition.default)
