"""Writes videos that browsers play, and plain sound files."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.video.reformatter import ColorRange

# AVCOL_SPC_SMPTE170M, the matrix that PyAV converts with. Browsers guess BT.709 for a large untagged video.
_BT601 = 6


def write_video(
    path: str | Path,
    frames: Iterable[np.ndarray],
    fps: float,
    sound: np.ndarray | None = None,
    sample_rate: int = 44100,
    *,
    quality: int = 18,
    preset: str = "veryfast",
) -> None:
    """Write uint8 (H, W, 3) frames and float32 sound, (samples,) or (2, samples), as an H.264 and AAC mp4.

    4:2:0 H.264 has even sides, so an odd side gains a copy of its last row or column. `quality` is x264's CRF.
    """
    remaining = iter(frames)
    first = next(remaining, None)
    if first is None:
        raise ValueError(f"No frames to write to {path}")
    height, width = first.shape[:2]
    padding = ((0, height % 2), (0, width % 2), (0, 0))
    with av.open(f"file:{path}", "w", format="mp4", options={"movflags": "+faststart"}) as container:
        video = container.add_stream(
            "libx264", Fraction(fps).limit_denominator(1001), {"preset": preset, "crf": str(quality)}
        )
        codec = video.codec_context
        codec.width, codec.height, codec.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        codec.colorspace, codec.color_range = _BT601, ColorRange.MPEG
        codec.thread_count = 1  # the bytes would otherwise depend on the machine's cores
        if sound is not None:
            mux_sound(container, add_sound_track(container, "aac", sample_rate, stereo=sound.ndim > 1), sound)
        for number, pixels in enumerate(chain([first], remaining)):
            frame = av.VideoFrame.from_ndarray(np.pad(pixels, padding, mode="edge"), format="rgb24")
            frame.pts = number
            container.mux(video.encode(frame))
        container.mux(video.encode())


def write_audio(path: str | Path, sound: np.ndarray, sample_rate: int) -> None:
    """Write float32 (samples,) sound in the format that the name ends in, such as .flac or .wav."""
    with av.open(f"file:{path}", "w") as container:
        mux_sound(container, add_sound_track(container, container.default_audio_codec, sample_rate), sound)


def add_sound_track(
    container: OutputContainer, codec: str, sample_rate: int, *, stereo: bool = False
) -> AudioStream:
    """FFmpeg 9.1's other AAC coders never return from some sounds, such as a beep at 16 kHz.

    Intensity stereo (`aac_is`) would make one side of the high notes from the other.
    """
    options = {"aac_coder": "fast", "aac_is": "0"} if codec == "aac" else {}
    stream = container.add_stream(codec, sample_rate, options, layout="stereo" if stereo else "mono")
    assert isinstance(stream, AudioStream)
    if stereo:  # models train on this sound
        stream.codec_context.bit_rate = 320_000
    return stream


def mux_sound(container: OutputContainer, stream: AudioStream, sound: np.ndarray) -> None:
    """Encode float32 (samples,) or (2, samples) as the whole of a track."""
    samples = np.atleast_2d(np.clip(sound, -1, 1).astype(np.float32, order="C"))
    frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=stream.codec_context.layout.name)
    frame.sample_rate, frame.pts = stream.codec_context.sample_rate, 0
    container.mux(stream.encode(frame) + stream.encode())
