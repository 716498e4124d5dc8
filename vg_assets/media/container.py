"""Opens a media file, and nothing but that file, and picks the tracks that a player would play."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream
from av.video.stream import VideoStream

from vg_assets.errors import Reason, Rejection

# FFmpeg's names for formats that hold their own media. HLS, concat, SDP and the like point elsewhere.
_FORMATS = (
    "mov,matroska,mpegts,mpeg,avi,flv,asf,ogg,mxf,nut,dv,rm,ivf,yuv4mpegpipe,gif,apng,"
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
        for stream in (self.video, self.audio):
            if stream and stream.codec_context:
                stream.codec_context.thread_count = 1

    def packets(self) -> Iterator[av.Packet]:
        """Every track's packets, then an empty one for each track, which flushes its decoder."""
        try:
            yield from self.container.demux()
        except av.InvalidDataError:  # how some formats report that the file was cut off
            for stream in self.container.streams:
                packet: av.Packet = av.Packet()
                packet.stream, packet.time_base = stream, time_base(stream)
                yield packet

    def seek(self, seconds: float, by_picture: bool) -> None:
        """Go to about this time. Some formats land late, or between keyframes."""
        stream = self.video if by_picture else self.audio
        assert stream
        self.container.seek(int(seconds / time_base(stream)), stream=stream)

    def skip_all_but(self, *wanted: Stream | None) -> None:
        """Spare the reading of the other tracks, where the format allows it."""
        for stream in self.container.streams:
            if stream not in wanted:
                stream.discard = Discard.all


@contextmanager
def open_media(path: str) -> Iterator[Media]:
    """Open a file by its content, whatever its name. Faults, inside the block too, become Rejections."""
    try:
        with _File(path) as file:
            try:
                with _open_container(file) as container:
                    yield Media(container)
            finally:
                if file.error:  # to FFmpeg it looked like the end of the file
                    raise file.error
    except av.FFmpegError as error:
        raise Rejection(Reason.UNREADABLE, f"the file is damaged: {error.strerror}") from error
    except OSError as error:
        reason = Reason.MISSING_FILE if isinstance(error, FileNotFoundError) else Reason.READ_ERROR
        raise Rejection(reason, f"cannot read {path}: {error.strerror}") from error


def time_base(stream: Stream) -> Fraction:
    """Seconds a tick. Every track that is read from a file has one."""
    assert stream.time_base
    return Fraction(stream.time_base.num, stream.time_base.den)


class _File(io.FileIO):
    """Keeps the disk's faults apart from the file's: FFmpeg reports the two alike."""

    error: OSError | None = None

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.name = "clip"  # FFmpeg would read a format, or a pattern of files, into the real name

    def read(self, size: int | None = -1) -> bytes:
        try:
            return super().read(size)
        except OSError as error:
            self.error = error
            return b""

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return super().seek(offset, whence)
        except OSError:  # a damaged header can ask for any offset
            return -1


def _open_container(file: _File) -> InputContainer:
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
    try:
        return av.open(file, "r", container_options=options)
    except av.FFmpegError as error:
        detail = "not a whole video, sound file or image of a known format (playlists are not followed)"
        raise Rejection(Reason.UNREADABLE, detail if file.seek(0, 2) else "the file is empty") from error


def _rank_picture(stream: VideoStream) -> tuple[bool, bool, bool, int]:
    """Cover art is not always tagged as such: it may be a track of one frame."""
    codec = stream.codec_context
    if not codec:
        return False, False, False, 0
    is_default = bool(stream.disposition & Disposition.default)
    return stream.frames != 1, codec.name not in _IMAGE_CODECS, is_default, codec.width * codec.height


def _rank_sound(stream: AudioStream) -> tuple[bool, bool]:
    return stream.codec_context is not None, bool(stream.disposition & Disposition.default)
