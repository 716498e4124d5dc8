import contextlib
import errno
import io
import socket

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vg_assets.demo.clips import write_sound
from vg_assets.errors import Rejection
from vg_assets.media import container, picture
from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, FramesByStride, FramesByTime, Sound
from vg_assets_tests.media.samples import AS_IS, beep, read, rejection, remux, write

FRAME, SOUND = FramesByTime(1, 8, AS_IS), Sound(16000, 48000, True, 512)


def cut_off(path):
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 6 // 10])
    return path


@pytest.mark.parametrize("content", [b"", b"<html>404 Not Found</html>", bytes(5000)])
def test_not_media(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    fault = rejection(tmp_path / "a.mp4")
    assert (fault.reason, fault.request) == ("unreadable", None)


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("a.mp4", {"movflags": "+faststart"}, "truncated"),
        ("a.mp4", {}, "unreadable"),
        ("a.mkv", {}, "truncated"),
        ("a.flv", {}, "truncated"),
    ],
)
def test_a_download_that_stopped(tmp_path, name, options, reason):
    path = write(tmp_path / name, 300, sound=beep(10), muxer_options=options)
    assert rejection(cut_off(path)).reason == reason


def test_a_cut_off_sound_file(tmp_path):
    write_sound(tmp_path / "a.flac", 0, seconds=4)
    assert rejection(cut_off(tmp_path / "a.flac")).reason == "truncated"


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_cut_off_image(tmp_path, suffix):
    pixels = np.random.default_rng(0).integers(0, 256, (128, 128, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / f"a.{suffix}")
    assert rejection(cut_off(path), FRAME).reason == "unreadable"


def test_joined_broadcasts_whose_clock_starts_again(tmp_path):
    path = write(tmp_path / "a.ts")
    path.write_bytes(path.read_bytes() * 2)
    assert "clock jumps" in rejection(path).detail


def test_faults_of_the_disk_are_not_the_files(tmp_path, monkeypatch):
    class FailsPartWay(io.FileIO):
        def read(self, size):
            if self.tell() > 8000:
                raise OSError(errno.EIO, "Input/output error")
            return super().read(min(size, 1000))

    assert rejection(tmp_path / "absent.mp4").reason == "missing_file"
    assert rejection(tmp_path).reason == "read_error"
    monkeypatch.setattr(container, "_File", type("File", (container._File, FailsPartWay), {}))
    assert rejection(write(tmp_path / "a.mkv", 300, sound=beep(10))).reason == "read_error"


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.ffconcat"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile part.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\npart.ts\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nhttp://127.0.0.1:{port}/part.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls of files", "hls of addresses"],
)
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, name, playlist):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "part.ts", 10)
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / name).write_text(playlist.format(port=server.getsockname()[1]))
        assert "playlists are not followed" in rejection(name, FRAME).detail
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    "name", ["take:2.mp4", "concat:a|b.mp4", "-i.mp4", "vidéo 鯨.MP4", "wrong.jpg", "bare"]
)
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a.mp4", 7).rename(name)
    assert probe(Clip(name)).frames == 7


@pytest.mark.parametrize("cut", [{}, {"start": 0.5, "end": 4}])
def test_dolby_vision_without_a_transfer_tag_is_rejected_and_its_sound_is_still_good(tmp_path, cut):
    options = {"x265-params": "log-level=none:pools=none"}
    path = write(tmp_path / "a.mp4", sound=beep(4), codec="libx265", options=options)
    silent = remux(path, tmp_path / "b.mp4", lambda packet: packet.stream.type == "video")
    for each in (path, silent):
        each.write_bytes(each.read_bytes().replace(b"hev1", b"dvhe"))
    fault = rejection(path, SOUND, FRAME, **cut)
    assert (fault.reason, fault.request) == ("hdr", FRAME) and "Dolby Vision" in fault.detail
    assert read(path, SOUND, **cut)[0].any()
    assert rejection(silent, **cut).reason == "hdr"


@pytest.mark.parametrize(("size", "limit"), [((16000, 9000), "134,217,728 pixels"), ((4000, 2), "50 to 1")])
def test_a_picture_past_the_limits(tmp_path, size, limit):
    Image.new("1", size).save(tmp_path / "a.png", compress_level=1)
    fault = rejection(tmp_path / "a.png")
    assert fault.reason == "too_large" and limit in fault.detail


def test_the_size_is_refused_before_any_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(picture, "MAX_PIXELS", 1000)
    monkeypatch.delattr(picture.PictureDecoder, "decode")
    assert rejection(write(tmp_path / "a.mp4", sound=beep(4)), FRAME).reason == "too_large"


@pytest.fixture(scope="module", params=["mp4", "mkv", "ts", "avi"])
def healthy(request, tmp_path_factory):
    return write(tmp_path_factory.mktemp("healthy") / f"a.{request.param}", sound=beep(4))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(seed=st.integers(0, 2**32), start=st.sampled_from([None, 2.0]))
def test_random_damage_gives_whole_arrays_or_a_rejection(healthy, seed, start):
    random, data = np.random.default_rng(seed), np.fromfile(healthy, np.uint8)
    data[random.integers(len(data), size=8)] = random.integers(256, size=8)
    data.tofile(path := healthy.with_name("damaged"))
    for request in (FramesByTime(8, 8, AS_IS), FramesByStride(5, AS_IS, keep=1), Sound(16000, 8, True, 1)):
        with contextlib.suppress(Rejection):
            (array,) = read(path, request, start=start)
            assert len(array) == (1 if isinstance(request, FramesByStride) else 8)
            assert np.isfinite(array).all()
