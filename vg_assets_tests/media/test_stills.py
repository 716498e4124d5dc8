import io
import struct

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps

from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, FramesByStride, FramesByTime
from vg_assets.sources.suffixes import IMAGE
from vg_assets_tests.media.samples import (
    AS_IS,
    numbered,
    numbers,
    read,
    read_whole,
    rejection,
    revision,
    shared_file,
)

COLOURS = np.array(
    [[[200, 40, 40], [40, 180, 60], [50, 60, 200]], [[220, 210, 40], [128, 128, 128], [20, 20, 20]]]
)
PATCHES = COLOURS.astype(np.uint8).repeat(64, axis=0).repeat(64, axis=1)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def centres(rgb):
    return np.asarray(rgb, int)[32::64, 32::64]


def save(path, image, **options):
    quality = {} if path.suffix in (".tif", ".jp2") else {"quality": 95}
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **quality, **options)
    return path


def swapped_profile():
    """sRGB with its red and blue primaries exchanged, so the right result is plain to see."""
    return SRGB.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "tif", "avif", "gif"])
@pytest.mark.parametrize(
    "options", [{}, {"icc_profile": SRGB}, {"icc_profile": b"damaged"}], ids=["", "sRGB", "bad"]
)
def test_an_ordinary_image_keeps_ffmpegs_pixels_and_so_its_stored_rows(tmp_path, suffix, options):
    path = save(tmp_path / f"a.{suffix}", PATCHES, **options)
    with av.open(path) as container:
        assert np.array_equal(read_whole(path), next(container.decode(video=0)).to_ndarray(format="rgb24"))
    assert not revision(path)


@pytest.mark.parametrize("tag", [1, 3, 6, 7])
@pytest.mark.parametrize("suffix", ["heic", "avif", "tif"])
def test_tiles_and_orientation(tmp_path, monkeypatch, suffix, tag):
    monkeypatch.setattr(pillow_heif.options, "GRID_TILE_SIZE", 64)
    image = Image.fromarray(PATCHES)
    image.getexif()[0x0112] = tag
    path = save(tmp_path / f"a.{suffix}", image, exif=image.getexif().tobytes())
    assert suffix != "heic" or (b"grid" in path.read_bytes() and revision(path))
    np.testing.assert_allclose(centres(read_whole(path)), centres(ImageOps.exif_transpose(image)), atol=4)
    assert probe(Clip(str(path))).is_still


def test_an_iphones_tiles():
    rgb = read_whole(shared_file("inputs/tiled.heic"))
    assert (
        rgb.shape == (1024, 1536, 3) and len({*map(tuple, rgb[256::512, 256::512].reshape(6, 3) > 100)}) == 6
    )


@pytest.mark.parametrize("suffix", ["png", "webp", "tif", "avif", "heic", "jp2"])
@pytest.mark.parametrize("options", [{}, {"icc_profile": swapped_profile()}], ids=["", "profile"])
def test_transparency_is_laid_over_white(tmp_path, suffix, options):
    alpha = np.array([[255, 128, 0], [0, 255, 64]], np.uint8)[..., None]
    path = save(tmp_path / f"a.{suffix}", np.dstack([PATCHES, alpha.repeat(64, 0).repeat(64, 1)]), **options)
    colours = COLOURS[..., ::-1] if options and suffix != "jp2" else COLOURS
    np.testing.assert_allclose(centres(read_whole(path)), 255 + (colours - 255) * (alpha / 255), atol=4)
    assert revision(path)


@pytest.mark.parametrize(("mode", "suffix"), [("P", "png"), ("P", "gif"), ("L", "png"), ("RGB", "png")])
def test_a_transparent_colour(tmp_path, mode, suffix):
    image = Image.fromarray(PATCHES).quantize() if mode == "P" else Image.fromarray(PATCHES).convert(mode)
    path = save(tmp_path / f"a.{suffix}", image, transparency=image.getpixel((0, 0)))
    expected = centres(image.convert("RGB"))
    expected[0, 0] = 255
    np.testing.assert_allclose(centres(read_whole(path)), expected, atol=1)
    assert bool(revision(path)) == (suffix == "png")


@pytest.mark.parametrize("suffix", ["png", "webp", "bmp"])
def test_an_alpha_channel_that_hides_nothing_changes_nothing(tmp_path, suffix):
    assert not revision(save(tmp_path / f"a.{suffix}", Image.fromarray(PATCHES).convert("RGBA")))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif", "heic"])
def test_a_colour_profile_is_applied(tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", PATCHES, icc_profile=swapped_profile())
    np.testing.assert_allclose(centres(read_whole(path)), COLOURS[..., ::-1], atol=4)
    assert revision(path)
    (frames,) = read(path, FramesByStride(49, AS_IS, decoder="decord"))
    np.testing.assert_allclose(frames[0, 8, 16], COLOURS[0, 0, ::-1], atol=4)


def test_display_p3_without_a_profile(tmp_path):
    red = np.full((64, 64, 3), (234, 51, 35), np.uint8)  # sRGB's red, in Display P3
    path = save(
        tmp_path / "a.heic", red, color_primaries=12, transfer_characteristics=13, matrix_coefficients=6
    )
    np.testing.assert_allclose(centres(read_whole(path))[0, 0], (255, 0, 0), atol=8)


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk(tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", Image.fromarray(PATCHES).convert("CMYK"))
    np.testing.assert_allclose(centres(read_whole(path)), COLOURS, atol=4)


@pytest.mark.parametrize(
    ("suffix", "options"), [("png", {}), ("tif", {}), ("jp2", {}), ("tif", {"tiffinfo": {0x0112: 3}})]
)
def test_grey_of_16_bits(tmp_path, suffix, options):
    path = save(tmp_path / f"a.{suffix}", PATCHES[..., 0] * np.uint16(257), **options)
    expected = COLOURS[..., [0, 0, 0]]
    np.testing.assert_allclose(
        centres(read_whole(path)), expected[::-1, ::-1] if options else expected, atol=1
    )


@pytest.mark.parametrize(("suffix", "codec"), [("png", "png"), ("tif", "tiff")])
def test_colour_of_16_bits(tmp_path, suffix, codec):
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 192, 128, "rgb48be" if codec == "png" else "rgb48le"
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(PATCHES * np.uint16(257), format="rgb48le"))
    (path := tmp_path / f"a.{suffix}").write_bytes(bytes(packet))
    np.testing.assert_allclose(centres(read_whole(path)), COLOURS, atol=2)


@pytest.mark.parametrize(
    ("suffix", "options"), [("webp", {}), ("webp", {"lossless": True}), ("png", {}), ("avif", {})]
)
def test_an_animation_gives_its_frames(tmp_path, suffix, options):
    first, *rest = (Image.fromarray(numbered(number)) for number in range(100))
    path = save(tmp_path / f"a.{suffix}", first, save_all=True, append_images=rest, duration=40, **options)
    (whole,) = read(path, FramesByTime(100, 25, AS_IS))
    assert numbers(whole) == list(range(100)) and np.abs(whole[-1] - np.asarray(rest[-1], int)).mean() < 4
    assert np.array_equal(read(path, FramesByTime(25, 25, AS_IS), start=2.4, end=3.4)[0], whole[60:85])
    assert not revision(path)
    if suffix == "webp":
        path.write_bytes(path.read_bytes()[:-200])
        assert rejection(path).reason == "unreadable"


@pytest.mark.parametrize(("suffix", "options"), [("webp", {"lossless": True}), ("png", {})])
def test_an_animation_that_turns_transparent(tmp_path, suffix, options):
    first, *rest = (Image.new("RGBA", (96, 32), (200, 0, 0, alpha)) for alpha in (255, 128, 0))
    path = save(tmp_path / f"a.{suffix}", first, save_all=True, append_images=rest, duration=40, **options)
    (frames,) = read(path, FramesByTime(3, 25, AS_IS))
    np.testing.assert_allclose(frames[:, 9, 9], [(200, 0, 0), (227, 127, 127), (255, 255, 255)], atol=1)
    assert revision(path)


def raw_photo():
    """A DNG is a TIFF whose first picture is a small preview."""
    Image.new("RGB", (16, 16)).save(file := io.BytesIO(), "TIFF", tiffinfo={0xC612: b"\x01\x04\x00\x00"})
    return file.getvalue()


@pytest.mark.parametrize(
    ("suffix", "content", "name"),
    [
        (".jxl", b"\xff\x0a" + bytes(99), "JPEG XL"),
        (".psd", b"8BPS" + bytes(99), "PSD"),
        (".exr", struct.pack("<I", 20000630) + bytes(99), "OpenEXR"),
        (".svg", b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>', "SVG"),
        (".cr3", b"\x00\x00\x00\x18ftypcrx " + bytes(99), "raw photo"),
        (".dng", raw_photo(), "raw photo"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(tmp_path, suffix, content, name):
    (path := tmp_path / "a.jpg").write_bytes(content)
    fault = rejection(path)
    assert fault.reason == "unreadable" and name in fault.detail and suffix in IMAGE


@pytest.mark.parametrize(("suffix", "filler"), [("heic", b""), ("heic", bytes(40)), ("avif", b"")])
def test_a_damaged_photo_is_not_shown_with_tiles_missing(tmp_path, monkeypatch, suffix, filler):
    monkeypatch.setattr(pillow_heif.options, "GRID_TILE_SIZE", 64)
    path = save(tmp_path / f"a.{suffix}", PATCHES)
    path.write_bytes(path.read_bytes()[:-40] + filler)
    assert rejection(path).reason == "unreadable"
