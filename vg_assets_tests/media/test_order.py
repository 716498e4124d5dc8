"""Frame order and seeking, over codecs, B-frames, containers and seeded cuts."""

import subprocess
import zlib

import av
import numpy as np
import pytest

from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, FramesByStride, FramesByTime
from vg_assets_tests.media.samples import (
    AS_IS,
    HEIGHT,
    WIDTH,
    ffmpeg,
    needs_ffmpeg,
    numbered,
    numbers,
    read,
    remux,
    revision,
)

pytestmark = needs_ffmpeg

FPS, FRAMES = 25, 150
X264 = "libx264 -x264-params scenecut=0:bframes=3:b-adapt=0:repeat-headers=1"
X265 = "libx265 -x265-params log-level=none:pools=none:scenecut=0:b-adapt=0:repeat-headers=1"
CODECS = {  # the encoder with its options, and its containers
    "h264 without B": ("libx264 -bf 0 -g 25", "mp4 ts avi flv asf mpg"),
    "h264": (f"{X264}:keyint=25", "mp4 mov mkv ts m2ts avi flv asf nut mxf"),
    "h264 open GOP": (f"{X264}:keyint=27:open-gop=1", "mp4 mkv ts avi flv asf"),
    "h264 intra refresh": (
        "libx264 -x264-params keyint=25:scenecut=0:intra-refresh=1:repeat-headers=1",
        "mp4 mkv ts avi",
    ),
    "h264 interlaced": ("libx264 -g 25 -flags +ildct+ilme", "mp4 ts"),
    "hevc": (f"{X265}:keyint=27", "mp4 mkv ts mpg"),
    "hevc tagged": (f"{X265}:keyint=27 -tag:v HEVC", "avi"),
    "hevc RADL": (f"{X265}:keyint=25:min-keyint=25:open-gop=0:radl=2", "mp4 ts"),
    "mpeg4": ("mpeg4 -q:v 2 -g 25 -bf 2", "avi mp4 mkv asf ts 3gp"),
    "xvid without B": ("libxvid -q:v 2 -g 25 -bf 0", "avi"),
    "xvid packed": ("libxvid -q:v 2 -g 25 -bf 1", "avi mkv mp4"),
    "xvid packed by 2": ("libxvid -q:v 2 -g 25 -bf 2", "avi mov"),
    "mpeg2 without B": ("mpeg2video -q:v 2 -g 15", "mpg ts mxf"),
    "mpeg2": ("mpeg2video -q:v 2 -g 15 -bf 2", "mpg vob ts avi mxf mkv mov asf"),
    "mpeg1": ("mpeg1video -q:v 2 -g 15 -bf 2", "mpg mkv"),
    "vp8 with hidden frames": ("libvpx -g 25 -auto-alt-ref 1 -lag-in-frames 16 -pass 2", "webm"),
    "vp9 with hidden frames": ("libvpx-vp9 -g 25 -cpu-used 5 -auto-alt-ref 1 -pass 2", "webm mp4 ivf"),
    "av1": ("libaom-av1 -g 25 -usage realtime -cpu-used 8", "webm mp4"),
    "theora": ("libtheora -q:v 8 -g 25", "ogv"),
    "wmv2": ("wmv2 -q:v 2 -g 25", "wmv"),
    "flv1": ("flv -q:v 2 -g 25", "flv"),
    "mjpeg": ("mjpeg -q:v 2 -pix_fmt yuvj420p", "avi mov"),
    "prores": ("prores -pix_fmt yuv422p10le", "mov"),
    "ffv1": ("ffv1", "mkv"),
    "qtrle": ("qtrle -pix_fmt rgb24", "mov"),
    "dv": ("dvvideo -s 720x576", "dv"),
    "gif": ("gif -pix_fmt rgb8", "gif"),
    "apng": ("apng -pix_fmt rgb24", "apng"),
    "raw": ("wrapped_avframe", "y4m"),
}
# Here the ffmpeg command itself repeats frames, so only the numbers that were drawn can judge.
FFMPEG_ERRS = {
    ("h264", "mxf"),
    ("mpeg2", "asf"),
    ("xvid packed", "mkv"),
    ("xvid packed", "mp4"),
    ("xvid packed by 2", "mov"),
}
# Only these may have a revision. A mark on any other would encode people's stored rows again.
ONCE_MISREAD = ("h264 intra refresh", "xvid packed", "xvid packed by 2", "vp8 with hidden frames")
ONCE_MISREAD_IN = FFMPEG_ERRS | {("h264 open GOP", "avi"), ("h264 open GOP", "asf"), ("hevc tagged", "avi")}


def encode(path, codec, shown=range(FRAMES)):
    options = codec.split()
    if options[0] not in subprocess.getoutput("ffmpeg -hide_banner -encoders").split():
        pytest.skip(f"this ffmpeg has no {options[0]}")
    source = f"-f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r {FPS} -i - -threads 1 -pix_fmt yuv420p -c:v"
    command = ["ffmpeg", "-v", "error", "-y", *source.split(), *options]
    raw = np.stack([numbered(number) for number in shown]).tobytes()
    if "-pass" in options:
        subprocess.run([*command[:-1], "1", "-f", "null", "-"], input=raw, check=True, cwd=path.parent)
    subprocess.run([*command, path], input=raw, check=True, cwd=path.parent)
    return path


def by_ffmpeg(path, fps):
    options = f"-vf setpts=PTS-STARTPTS,fps={fps} -s {WIDTH}x{HEIGHT} -pix_fmt rgb24 -f rawvideo"
    return np.frombuffer(ffmpeg(path, *options.split()), np.uint8).reshape(-1, HEIGHT, WIDTH, 3)


def assert_cuts_are_parts_of(whole, path, seed):
    """Pixel for pixel, so a frame that was predicted from a missing one fails too."""
    random = np.random.default_rng(zlib.crc32(seed.encode()))
    for first in [27, 52, *random.integers(1, len(whole) - 20, 4).tolist()]:
        cut = {"start": first / FPS, "end": (first + 17) / FPS}
        for frames in read(path, FramesByTime(17, FPS, AS_IS), FramesByStride(17, AS_IS), **cut):
            assert numbers(frames) == numbers(whole[first : first + 17]), cut
            assert np.array_equal(frames, whole[first : first + 17]), cut


@pytest.mark.parametrize(
    ("codec", "suffix"), [(name, each) for name in CODECS for each in CODECS[name][1].split()]
)
def test_frames_and_cuts_are_ffmpegs(tmp_path, codec, suffix):
    path = encode(tmp_path / f"a.{suffix}", CODECS[codec][0])
    count = FRAMES - 5  # Xvid's encoder loses its last B-frames
    whole, slower = read(path, FramesByTime(count, FPS, AS_IS), FramesByTime(80, 16, AS_IS))
    assert numbers(whole) == list(range(count))
    if (codec, suffix) not in FFMPEG_ERRS:
        assert numbers(slower) == numbers(by_ffmpeg(path, 16)[:80])
    assert_cuts_are_parts_of(whole, path, codec + suffix)
    is_marked = bool(revision(path) or revision(path, 2.12, 3))
    if suffix not in ("mpg", "vob"):  # there it depends on where a seek lands
        assert is_marked == (codec in ONCE_MISREAD or (codec, suffix) in ONCE_MISREAD_IN)


@pytest.mark.parametrize("codec", ["h264", "h264 open GOP", "mpeg4", "xvid packed"])
@pytest.mark.parametrize("suffix", ["mp4", "mov"])
def test_a_copy_of_an_avi_keeps_its_order(tmp_path, codec, suffix):
    """`ffmpeg -i a.avi -c copy b.mp4` writes the packets' order as the frames' times."""
    source, path = encode(tmp_path / "a.avi", CODECS[codec][0]), tmp_path / f"b.{suffix}"
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-i", source, "-c", "copy", path], check=True)
    (whole,) = read(path, FramesByTime(140, FPS, AS_IS))
    assert numbers(whole) == list(range(140))
    assert_cuts_are_parts_of(whole, path, codec)


def test_a_file_that_calls_every_packet_a_keyframe(tmp_path):
    def flag(packet):
        packet.is_keyframe = True
        return True

    path = remux(encode(tmp_path / "a.avi", "wmv2 -q:v 2 -g 40"), tmp_path / "b.avi", flag)
    assert_cuts_are_parts_of(read(path, FramesByTime(FRAMES, FPS, AS_IS))[0], path, "")
    assert revision(path, 2.5, 3) and not revision(path)


def test_theora_repeats_a_frame_with_an_empty_packet(tmp_path):
    shown = [number // 10 for number in range(FRAMES)]
    path = encode(tmp_path / "a.ogv", "libtheora -q:v 8 -g 64", shown)
    assert numbers(read(path, FramesByTime(140, FPS, AS_IS))[0]) == shown[:140]
    assert numbers(read(path, FramesByTime(25, FPS, AS_IS), start=3, end=4)[0]) == shown[75:100]


def test_mpeg4_repeats_a_frame_with_a_header_alone(tmp_path):
    source, path = encode(tmp_path / "a.avi", "mpeg4 -q:v 2 -g 1"), tmp_path / "b.avi"
    with av.open(source) as old, av.open(path, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(each for each in old.demux() if each.size):
            if number % 3 == 2:
                bits = f"01 0 1 {number % FPS:05b} 1 0 01111".replace(
                    " ", ""
                )  # P, its time, not coded, padding
                packet = av.Packet(b"\x00\x00\x01\xb6" + int(bits, 2).to_bytes(2))
                packet.pts, packet.dts, packet.time_base = number, number, old.streams.video[0].time_base
            packet.stream = stream
            new.mux(packet)
    assert probe(Clip(str(path))).frames == 100
    by_time, by_stride = read(path, FramesByTime(FRAMES, FPS, AS_IS), FramesByStride(97, AS_IS))
    assert numbers(by_time) == [number - (number % 3 == 2) for number in range(FRAMES)]
    assert numbers(by_stride) == [number for number in range(FRAMES) if number % 3 != 2][:97]
