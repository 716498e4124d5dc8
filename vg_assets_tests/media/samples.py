"""Small files whose truth can be read from their content: each frame shows its number, and a beep marks 2 s."""

import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from vg_assets.errors import Rejection
from vg_assets.media.decode import decode
from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, FramesByTime, Resize
from vg_assets.media.write import add_sound_track

SHARED = Path(__file__).parents[3] / "shared"
WIDTH, HEIGHT, BITS = 96, 32, 12
AS_IS = Resize(HEIGHT, WIDTH, "squash")
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")


def ffmpeg(path, *options):
    """What the ffmpeg command writes to its standard output."""
    command = ["ffmpeg", "-v", "error", "-threads", "1", "-i", path, *options, "-"]
    return subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL).stdout


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is not part of the project, and is not in ../shared")
    return SHARED / name


def numbered(number):
    """A red corner at the top left, and the number as bars along the bottom."""
    frame = np.full((HEIGHT, WIDTH, 3), 60, np.uint8)
    frame[:8, :8] = 220, 30, 30
    frame[16:] = (number >> np.arange(BITS) & 1).repeat(8)[:, None] * 255
    return frame


def numbers(frames):
    return ((frames[:, 24, 4::8, 1] > 128) << np.arange(BITS)).sum(axis=1).tolist()


def beep(seconds, rate=16000, at=2.0):
    time = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * 1000 * time) * (time >= at) * (time < at + 0.25)).astype(np.float32)


def beep_seconds(sound, rate=16000):
    return np.argmax(np.abs(sound) > 0.2) / rate


def write(
    path,
    frames=120,
    fps=30,
    *,
    ticks=None,
    sound=None,
    codec="libx264",
    audio_codec="aac",
    sound_start=0.0,
    options=None,
    muxer_options=None,
    prepare=None,
):
    """Numbered frames at `ticks` (of 1/fps; by default 0, 1, 2...), with 16 kHz sound from `sound_start`."""
    if options is None and codec == "libx264":
        options = {"preset": "veryfast", "x264-params": "keyint=45:scenecut=0:bframes=3:b-adapt=0"}
    with av.open(f"file:{path}", "w", options=muxer_options or {}) as container:
        video = container.add_stream(codec, Fraction(fps), options)
        encoder = video.codec_context
        encoder.width, encoder.height, encoder.thread_count = WIDTH, HEIGHT, 1
        if prepare:
            prepare(video)
        audio = None if sound is None else add_sound_track(container, audio_codec, 16000)
        container.start_encoding()
        packets = []
        for number, tick in enumerate(range(frames) if ticks is None else ticks):
            frame = av.VideoFrame.from_ndarray(numbered(number)).reformat(format="yuv420p", threads=1)
            frame.pts, frame.time_base = tick, 1 / Fraction(fps)
            packets += video.encode(frame)
        packets += video.encode()
        if audio:
            frame = av.AudioFrame.from_ndarray(sound[None], format="fltp", layout="mono")
            frame.sample_rate, frame.pts, frame.time_base = (
                16000,
                round(sound_start * 16000),
                Fraction(1, 16000),
            )
            packets += audio.encode(frame) + audio.encode()
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def remux(source, target, keep=lambda packet: True, shift=0):
    """Copy the packets that `keep` passes, `shift` seconds later."""
    with av.open(source) as old, av.open(target, "w") as new:
        streams = [new.add_stream_from_template(stream) for stream in old.streams]
        for packet in old.demux():
            if packet.size and keep(packet):
                ticks = int(shift / packet.time_base)
                packet.pts, packet.dts = (
                    packet.pts + ticks,
                    None if packet.dts is None else packet.dts + ticks,
                )
                packet.stream = streams[packet.stream.index]
                new.mux(packet)
    return target


def read(path, *requests, start=None, end=None):
    clip = Clip(str(path), start, end)
    return decode(clip, probe(clip), requests)


def read_whole(path):
    """The first frame at its own size, as int (H, W, 3)."""
    found = probe(Clip(str(path)))
    return read(path, FramesByTime(1, 30, Resize(found.height, found.width, "squash")))[0][0].astype(int)


def revision(path, start=None, end=None):
    return probe(Clip(str(path), start, end)).revision


def rejection(path, *requests, **cut):
    with pytest.raises(Rejection) as caught:
        read(path, *requests, **cut)
    return caught.value
