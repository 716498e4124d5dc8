import subprocess

import numpy as np
import pytest
from av.video.reformatter import ColorTrc
from PIL import Image

from vg_assets.media import frames
from vg_assets.media.hdr import tone_map
from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, FramesByStride, FramesByTime, Resize
from vg_assets.media.resize import resize
from vg_assets_tests.media.samples import (
    AS_IS,
    beep,
    ffmpeg,
    needs_ffmpeg,
    read,
    read_whole,
    revision,
    shared_file,
    write,
)

TONE_MAP = (
    "zscale=t=linear:npl=100,format=gbrpf32le,zscale=p=bt709,tonemap=hable:desat=0,zscale=t=bt709,format=gbrp"
)
MASTER = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(40000000,50)"


def assert_looks_as_in_ffmpeg(path):
    if "zscale" not in subprocess.getoutput("ffmpeg -hide_banner -filters"):
        pytest.skip("this ffmpeg has no zscale")
    found = probe(Clip(str(path)))
    raw = ffmpeg(path, "-vf", TONE_MAP, "-frames:v", "1", "-pix_fmt", "rgb24", "-f", "rawvideo")
    expected = np.frombuffer(raw, np.uint8).reshape(found.height, found.width, 3).copy()
    assert np.abs(read_whole(path) - expected).mean() < 1.5
    small = Resize(48, 48, "cover")  # ffmpeg's is tone-mapped first, and ours is resized first
    (ours,) = read(path, FramesByStride(1, small))
    assert np.abs(ours[0].astype(int) - resize(expected, (found.width, found.height), small)).mean() < 3


@needs_ffmpeg
@pytest.mark.parametrize(
    ("transfer", "nits", "metadata"),
    [
        ("arib-std-b67", 203, ""),
        ("arib-std-b67", 1000, ""),
        ("smpte2084", 600, ""),
        ("smpte2084", 3000, f":{MASTER}"),
        ("smpte2084", 400, f":{MASTER}:max-cll=400,100"),
    ],
    ids=["HLG", "bright HLG", "PQ", "PQ with its display", "PQ with its peak"],
)
def test_tone_mapping_is_ffmpegs(tmp_path, transfer, nits, metadata):
    colours = np.random.default_rng(0).integers(20, 256, (3, 4, 3), dtype=np.uint8)
    Image.fromarray(colours).resize((192, 108), Image.Resampling.BILINEAR).save(tmp_path / "a.png")
    to_hdr = f"format=gbrp,zscale=tin=709:pin=709:t={transfer}:p=2020:m=2020_ncl:r=tv:npl={nits},format=yuv420p10le"
    options = (
        f"-vf {to_hdr} -c:v libx265 -x265-params log-level=none:pools=none{metadata} -color_trc {transfer} "
        "-color_primaries bt2020 -colorspace bt2020nc -movflags frag_keyframe -f mov"
    )
    (path := tmp_path / "a.mov").write_bytes(ffmpeg(tmp_path / "a.png", *options.split()))
    assert_looks_as_in_ffmpeg(path)


@needs_ffmpeg
def test_real_hdr():
    assert_looks_as_in_ffmpeg(shared_file("media/real/nasa_13013_hdr.mp4"))


@pytest.mark.parametrize(
    ("transfer", "at_203_nits"), [(ColorTrc.ARIB_STD_B67, 0.75), (ColorTrc.SMPTE2084, 0.58)]
)
def test_grey_stays_grey_and_both_curves_agree_on_white(transfer, at_203_nits):
    ramp = np.arange(65536, dtype=np.uint16)[None, :, None].repeat(3, axis=2)
    grey = tone_map(ramp, transfer, 9)[0].astype(int)
    assert np.ptp(grey, axis=1).max() <= 1 and (np.diff(grey[:, 1]) >= 0).all()
    assert (grey[0, 1], grey[-1, 1]) == (0, 255) and abs(grey[int(at_203_nits * 65535), 1] - 192) <= 1


def write_hlg(path, degrees=0, mirrored=False, **options):
    def prepare(video):
        video.codec_context.color_trc = ColorTrc.ARIB_STD_B67
        video.set_display_rotation(degrees, mirrored)

    return write(path, prepare=prepare, **options)


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (270, False), (90, True)])
def test_a_phones_rotation(tmp_path, degrees, mirrored):
    upright = np.rot90(read_whole(write_hlg(tmp_path / "a.mp4", frames=2)), degrees // 90)
    turned = read_whole(write_hlg(tmp_path / "b.mp4", degrees, mirrored, frames=2))
    assert np.array_equal(turned, upright[:, :: -1 if mirrored else 1])


def test_only_the_pixels_that_are_kept_are_tone_mapped(tmp_path, monkeypatch):
    shapes = []
    monkeypatch.setattr(
        frames, "tone_map", lambda rgb, *rest: shapes.append(rgb.shape) or tone_map(rgb, *rest)
    )
    read(write_hlg(tmp_path / "a.mp4"), FramesByTime(2, 8, Resize(16, 16, "cover")))
    assert shapes == [(16, 16, 3)] * 2


def test_decord_is_not_given_hdr(tmp_path):
    requests = FramesByStride(5, AS_IS), FramesByStride(5, AS_IS, decoder="decord")
    assert np.array_equal(*read(write_hlg(tmp_path / "a.mp4"), *requests))


def test_stored_sound_stays_valid_unless_a_cut_moves_to_its_first_frame(tmp_path):
    path = write_hlg(tmp_path / "a.mp4", sound=beep(4))
    assert not revision(path) and not revision(path, 1, 3) and revision(path, 1.01, 3)
