"""A fault of the machine gives a transient reason: never a lasting one, and never other frames."""

import errno
import json
import os
import subprocess
import sys

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from vg_assets.demo.clips import write_clip
from vg_assets.errors import TRANSIENT_REASONS, Rejection
from vg_assets.extract import readers
from vg_assets.extract.tasks import Source
from vg_assets.media import container, picture, sound, sound_track, stills
from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, FramesByStride, FramesByTime, Sound
from vg_assets.sources.files import stamp
from vg_assets_tests.media.samples import AS_IS, beep, rejection, write

REQUESTS = FramesByTime(8, 8, AS_IS), Sound(16000, 32000, True, 1)
NUMBERS = [errno.ENOMEM, errno.EAGAIN, errno.EIO, errno.EMFILE]
ERRORS = [
    MemoryError(),
    OSError(errno.EIO, "Input/output error"),
    OSError("out of memory error when reading image file"),
    RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes. Error code 12"),
    RuntimeError("Memory allocation error: Unspecified"),
    RuntimeError("std::bad_alloc"),
    RuntimeError("can't start new thread"),
]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write(tmp_path_factory.mktemp("faults") / "a.mp4", sound=beep(4))


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


def ffmpeg_error(number):
    with pytest.raises(av.FFmpegError) as caught:
        av.error.err_check(-number)
    return caught.value


@pytest.mark.parametrize("number", NUMBERS)
@pytest.mark.parametrize(
    ("module", "call"), [(picture, 0), (picture, 4), (picture, 12), (sound_track, 0), (sound, 9)]
)
def test_one_failure_of_a_decoder(clip, monkeypatch, module, call, number):
    class Failing:
        decode = raising(ffmpeg_error(number))

    calls = iter(range(10_000))
    monkeypatch.setattr(
        module,
        "decode_packet",
        lambda codec, packet: container.decode_packet(Failing if next(calls) == call else codec, packet),
    )
    assert rejection(clip, *REQUESTS, start=1.6, end=3.9).reason in TRANSIENT_REASONS


@pytest.mark.parametrize("number", NUMBERS)
@pytest.mark.parametrize("place", [(av, "open"), (container.Media, "seek"), (picture, "_build_graph")])
def test_a_failure_elsewhere_in_ffmpeg(clip, monkeypatch, place, number):
    monkeypatch.setattr(*place, raising(ffmpeg_error(number)))
    assert rejection(clip, *REQUESTS, start=1.6, end=3.9).reason in TRANSIENT_REASONS


@pytest.mark.parametrize("error", ERRORS, ids=repr)
@pytest.mark.parametrize("library", ["pillow", "torch", "decord"])
def test_a_failure_of_another_library(clip, tmp_path, monkeypatch, library, error):
    path, request = clip, REQUESTS[1]
    if library == "pillow":
        Image.new("CMYK", (8, 8)).save(path := tmp_path / "a.jpg")
        monkeypatch.setattr(stills.ImageOps, "exif_transpose", raising(error))
    elif library == "torch":
        monkeypatch.setattr(sound, "_resampler", raising(error))
    else:
        monkeypatch.setattr(pytest.importorskip("decord"), "VideoReader", raising(error))
        request = FramesByStride(5, AS_IS, decoder="decord")
    assert rejection(path, request).reason in TRANSIENT_REASONS


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.EMFILE, "Too many open files")], ids=repr)
def test_a_shortage_in_the_process_that_receives_the_frames(clip, tmp_path, monkeypatch, error):
    source, found = Source(str(clip), stamp(str(clip)), 0), probe(Clip(str(clip)))
    pool, call = readers.ReaderPool(1, tmp_path, 60), ("decode", source, (None, None), found, REQUESTS, [0])
    try:
        with monkeypatch.context() as patch, pytest.raises(Rejection) as before_the_start:
            patch.setattr(readers, "Child", raising(error))
            pool.read(*call)
        with pytest.raises(Rejection) as half_way:
            pool.read(*call, allocate=raising(error))
        assert {before_the_start.value.reason, half_way.value.reason} <= TRANSIENT_REASONS
        ((frames, _),), _ = pool.read(*call)
        assert len(frames) == 8
    finally:
        pool.close()


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    write_clip(folder / "h264.mp4", 0, seconds=0.5, size=(1920, 1080))
    with av.open(folder / "h264.mp4") as source:
        frames = list(source.decode(video=0))[:6]
    codecs = {
        "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
        "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
        "mpeg4": {"bf": "2"},
    }
    for codec, options in codecs.items():
        with av.open(folder / f"{codec}.mkv", "w") as target:
            stream = target.add_stream(codec, 30, options, width=1920, height=1080)
            for frame in [*frames, None]:
                target.mux(stream.encode(frame))
    photo = frames[0].to_image()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pillow_heif.options, "GRID_TILE_SIZE", 1024)
        photo.save(folder / "a.heic", enc_params={"preset": "ultrafast"})
    photo.save(folder / "a.avif", speed=10)
    photo.convert("CMYK").save(folder / "a.jpg")
    Image.fromarray(np.dstack([photo, photo.getchannel("G")])).save(folder / "a.png", compress_level=1)
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_under_real_limits_a_clip_is_right_or_is_tried_again(large):
    command = [sys.executable, "-m", "vg_assets_tests.media.limited", *sorted(large.iterdir())]
    ran = subprocess.run(
        command, check=True, stdout=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    outcomes = json.loads(ran.stdout)
    assert len(outcomes) == 8
    for name, seen in outcomes.items():
        assert {"right", "crashed"} <= set(seen) <= {"right", "died", *TRANSIENT_REASONS}, (name, seen)
