import sys
from fractions import Fraction
from itertools import accumulate

import av
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from torchvision.transforms import v2

from vg_assets.demo.clips import write_clip
from vg_assets.errors import VgAssetsError
from vg_assets.media.picture import PictureDecoder
from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, FramesByStride, FramesByTime, Resize
from vg_assets.media.resize import crop_centre, resize, scaled_size
from vg_assets_tests.media.samples import AS_IS, numbered, numbers, read, read_whole, rejection, remux, write


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write(tmp_path_factory.mktemp("frames") / "plain.mp4")


def test_30_fps_to_8(plain):
    assert numbers(read(plain, FramesByTime(5, 8, AS_IS))[0]) == [1, 5, 9, 13, 16]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(1, 9), min_size=8, max_size=40), st.sampled_from([8, 16, 25, 30000 / 1001]))
def test_frame_k_is_the_last_with_a_slot_up_to_k(tmp_path_factory, gaps, fps):
    ticks = [0, *accumulate(gaps)]
    path = write(tmp_path_factory.mktemp("vfr") / "vfr.mp4", fps=60, ticks=ticks)
    count = FramesByTime(1, fps, AS_IS).available(probe(Clip(str(path))))
    slots = [
        int(Fraction(tick, 60) * Fraction(fps).limit_denominator(1001) + Fraction(1, 2)) for tick in ticks
    ]
    expected = [max(number for number, slot in enumerate(slots) if slot <= k) for k in range(count)]
    assert numbers(read(path, FramesByTime(count, fps, AS_IS))[0]) == expected
    assert count >= slots[-1]


def test_requests_share_conversions_and_do_not_change_each_other(plain, monkeypatch):
    requests = [FramesByTime(16, 8, AS_IS), FramesByTime(50, 25, AS_IS), FramesByStride(9, AS_IS, 3)]
    alone = [read(plain, request)[0] for request in requests]
    converted, to_rgb = [], PictureDecoder.to_rgb
    monkeypatch.setattr(
        PictureDecoder, "to_rgb", lambda self, frame, *rest: converted.append(1) or to_rgb(self, frame, *rest)
    )
    for together, expected in zip(read(plain, *requests), alone, strict=True):
        assert together.flags.c_contiguous and np.array_equal(together, expected)
    assert len(converted) == len({number for frames in alone for number in numbers(frames)})
    assert numbers(alone[2]) == list(range(3, 120, 13))


@pytest.mark.parametrize("frames", [1, 2, 5, 50, 98])
@pytest.mark.parametrize("decoder", ["pyav", "decord"])
def test_stride_takes_the_frames_that_it_chose(tmp_path, frames, decoder):
    if decoder == "decord":
        pytest.importorskip("decord")
    request = FramesByStride(49, AS_IS, decoder=decoder)
    assert numbers(read(write(tmp_path / "take:2.mp4", frames), request)[0]) == list(request.choose(frames))


@pytest.mark.parametrize("decoder", ["pyav", "decord"])
def test_an_edit_list_hides_frames(plain, tmp_path, decoder):
    if decoder == "decord":
        pytest.importorskip("decord")
    path = remux(plain, tmp_path / "edited.mp4", shift=-0.5)
    assert probe(Clip(str(path))).frames == 105
    assert numbers(read(path, FramesByStride(999, AS_IS, decoder=decoder))[0]) == list(range(15, 120))


def test_decord_gives_scepters_pixels(plain):
    decord = pytest.importorskip("decord")
    request = FramesByStride(9, Resize(480, 720, "squash", "bilinear"), decoder="decord")
    expected = decord.VideoReader(str(plain), width=720, height=480).get_batch(list(request.choose(120)))
    assert np.array_equal(read(plain, request)[0], expected.asnumpy())
    assert rejection(plain, request, start=1, end=2).reason == "bad_row"


def test_decord_at_a_width_that_it_pads(plain):
    pytest.importorskip("decord")
    (frames,) = read(plain, FramesByStride(5, Resize(32, 48, "squash"), decoder="decord"))
    assert numbers(frames.repeat(2, axis=2)) == [0, 24, 48, 72, 96]


def test_missing_decord_says_what_to_install(plain, monkeypatch):
    monkeypatch.setitem(sys.modules, "decord", None)
    with pytest.raises(VgAssetsError, match=r"vg-assets\[decord\]"):
        read(plain, FramesByStride(9, AS_IS, decoder="decord"))


@pytest.mark.parametrize(("height", "width"), [(720, 1280), (321, 181), (224, 224), (90, 161)])
@pytest.mark.parametrize(
    ("target", "size"),
    [
        (Resize(384, 384, "squash"), (384, 384)),
        (Resize(48, 72, "squash", "bilinear"), (48, 72)),
        (Resize(224, 224, "cover"), 224),
        (Resize(224, 224, "cover", short_side=256), 256),
    ],
)
def test_resize_gives_torchvisions_pixels(height, width, target, size):
    rgb = np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)
    scaled = v2.Resize(size, v2.InterpolationMode(target.interpolation))(torch.tensor(rgb).permute(2, 0, 1))
    expected = v2.CenterCrop((target.height, target.width))(scaled).permute(1, 2, 0)
    assert np.array_equal(resize(rgb, (width, height), target), expected)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.tuples(*[st.integers(4, 300)] * 4), st.sampled_from(["bicubic", "bilinear"]), st.booleans())
def test_leaving_out_what_the_crop_drops_changes_no_pixel(sides, interpolation, floor_crop):
    height, width = sides[:2]
    target = Resize(sides[2] // 3, sides[3] // 3, "cover", interpolation, floor_crop=floor_crop)
    rgb = np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)
    scale = v2.Resize(scaled_size((width, height), target)[::-1], v2.InterpolationMode(interpolation))
    whole = scale(torch.tensor(rgb).permute(2, 0, 1)).permute(1, 2, 0).numpy()
    assert np.array_equal(resize(rgb, (width, height), target), crop_centre(whole, target))


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv444p", "yuv420p10le"])
def test_pixels_are_pyavs(tmp_path, pix_fmt):
    path = write(
        tmp_path / "a.mp4", 5, prepare=lambda video: setattr(video.codec_context, "pix_fmt", pix_fmt)
    )
    with av.open(path) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert np.array_equal(read(path, FramesByStride(5, AS_IS))[0], expected)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation(tmp_path, degrees, mirrored):
    path = write(tmp_path / "a.mp4", 3, prepare=lambda video: video.set_display_rotation(degrees, mirrored))
    expected = np.rot90(numbered(0), degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.abs(read_whole(path) - expected).mean() < 3


@pytest.mark.parametrize("tag", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_still_is_one_frame_turned_as_its_exif_says(tmp_path, suffix, tag):
    path, exif = tmp_path / f"100%d.{suffix}", Image.Exif()
    exif[0x0112] = tag
    Image.fromarray(numbered(5)).save(path, exif=exif, quality=95)
    found = probe(Clip(str(path)))
    assert found.is_still and FramesByTime(49, 60, AS_IS).available(found) == 1
    with Image.open(path) as image:
        assert np.abs(read_whole(path) - np.asarray(ImageOps.exif_transpose(image))).mean() < 3


@pytest.mark.parametrize("map_size", [(48, 16), (192, 64)])
def test_maps_appended_to_a_photo_are_not_frames(tmp_path, map_size):
    photo, path = Image.fromarray(numbered(5)), tmp_path / "a.jpg"
    photo.save(path, "MPO", save_all=True, append_images=[Image.new("RGB", map_size)])
    assert probe(Clip(str(path))).is_still
    assert numbers(read(path, FramesByTime(1, 8, AS_IS))[0]) == [5]


def test_cover_crops_by_the_shape_that_is_shown(tmp_path):
    def narrow_pixels(video):
        video.codec_context.sample_aspect_ratio = Fraction(1, 3)

    path = write(tmp_path / "a.mp4", 3, prepare=narrow_pixels)
    assert probe(Clip(str(path))).width == 32
    assert read(path, FramesByTime(1, 30, Resize(32, 32, "cover")))[0][0, 2, 0, 0] > 200  # the red corner


def test_a_recording_that_begins_between_keyframes(plain, tmp_path):
    whole = remux(plain, tmp_path / "whole.ts").read_bytes()
    (tmp_path / "late.ts").write_bytes(whole[len(whole) // 188 // 6 * 188 :])
    assert probe(Clip(str(tmp_path / "late.ts"))).frames == 75
    assert numbers(read(tmp_path / "late.ts", FramesByTime(75, 30, AS_IS))[0]) == list(range(45, 120))


def test_damage_rejects_only_the_request_that_reaches_it(tmp_path):
    write_clip(path := tmp_path / "a.mp4", 0, seconds=4)
    with av.open(path) as container:
        packet = list(container.demux(video=0))[60]
    data = bytearray(path.read_bytes())
    data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(data)
    early, late = FramesByTime(8, 8, AS_IS), FramesByTime(32, 8, AS_IS)
    fault = rejection(path, early, late)
    assert (fault.reason, fault.request) == ("unreadable", late)
    assert len(read(path, early)[0]) == 8
