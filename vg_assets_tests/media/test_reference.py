"""Against files that are not part of the project: real clips, MMAudio's outputs, and 55 awkward videos."""

import csv
import hashlib
import subprocess

import av
import numpy as np
import pytest
import torch

from vg_assets.errors import Rejection
from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, FramesByStride, FramesByTime, Resize, Sound
from vg_assets_tests.media.samples import ffmpeg, needs_ffmpeg, read, shared_file

SOUND = Sound(16000, 128_000, True, 512)


def test_mmaudios_own_frames_and_sound():
    expected = np.load(shared_file("reference/expected/0B4dYTMsgHA_000130.npz"))
    small = Resize(36, 64, "squash")
    clip, sync, sound, at_8, at_25, every = read(
        shared_file("media/real/0B4dYTMsgHA_000130.mp4"),
        FramesByTime(64, 8, Resize(384, 384, "squash")),
        FramesByTime(200, 25, Resize(224, 224, "cover")),
        SOUND,
        FramesByTime(64, 8, small),
        FramesByTime(200, 25, small),
        FramesByStride(241, small),
    )
    assert np.array_equal(at_8, every[expected["frames_8fps"]])
    assert np.array_equal(at_25, every[expected["frames_25fps"]])
    for frames, key in ((clip, "clip_pooled"), (sync, "sync_pooled")):
        pooled = torch.nn.functional.adaptive_avg_pool2d(
            torch.from_numpy(frames).permute(0, 3, 1, 2) / 255, 8
        )
        np.testing.assert_allclose(pooled, expected[key], atol=1e-3, rtol=0)
    np.testing.assert_allclose(sound, expected["audio_16k"], atol=1e-4, rtol=0)


@needs_ffmpeg
@pytest.mark.parametrize(
    "name",
    [
        "v_GGSY1Qvo990",
        "bt601_full_range",
        "bt709_full_range",
        "discard_first_keyframe",
        "nasa_13013_rotated",
        "test_non_zero_start",
    ],
)
def test_real_videos_look_as_in_ffmpeg(name):
    path = shared_file(f"media/real/{name}.mp4")
    raw = ffmpeg(path, "-vsync", "passthrough", "-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe")
    width, height = map(int, raw[:20].split()[1:3])
    header = len(f"P6\n{width} {height}\n255\n")
    expected = np.frombuffer(raw, np.uint8).reshape(-1, header + height * width * 3)[:, header:]
    request = FramesByStride(49, Resize(height, width, "squash"))
    assert probe(Clip(str(path))).frames == len(expected)
    for frame, number in zip(read(path, request)[0], request.choose(len(expected)), strict=True):
        assert np.abs(frame.ravel().astype(np.int16) - expected[number]).max() <= 1


@needs_ffmpeg
def test_real_sound_is_as_in_ffmpeg():
    path = shared_file("media/real/00008004.flac")
    expected = np.frombuffer(ffmpeg(path, "-f", "f32le"), np.float32)
    assert np.array_equal(read(path, Sound(48000, probe(Clip(str(path))).samples, False, 1))[0], expected)


@pytest.fixture
def awkward(pytestconfig):
    """The script's folder, kept between runs since it takes a minute to fill."""
    script = shared_file("media/make_awkward_media.sh")
    folder = pytestconfig.cache.mkdir(f"awkward-{hashlib.sha256(script.read_bytes()).hexdigest()[:12]}")
    if not (folder / "complete").exists():
        subprocess.run(["bash", script, folder], check=True)
        (folder / "complete").touch()
    return folder


def observe(path):
    """Status, reason, size and marker corner as expected.tsv words them, then the flash's lead on the beep."""
    try:
        found = probe(Clip(str(path)))
        frames, sound = read(path, FramesByTime(200, 25, Resize(36, 36, "squash")), SOUND)
    except Rejection as fault:
        return ("reject", fault.reason, "-", "-"), 0
    corners = {"top-left": (1, 1), "top-right": (1, -2), "bottom-left": (-2, 1), "bottom-right": (-2, -2)}
    corner = max(corners, key=lambda name: frames[-1][corners[name]][0])
    if path.name != "grey.mp4":
        np.testing.assert_allclose(frames[-1, 18, 18], (40, 180, 60), atol=3, err_msg=path.name)
    flash, beep = np.argmax(frames.mean(axis=(1, 2, 3)) > 180) / 25, np.argmax(np.abs(sound) > 0.3) / 16000
    assert beep == pytest.approx(1.5 if path.stem == "video_late" else 2, abs=0.045), path.name
    return ("ok", "-", f"{found.width}x{found.height}", corner), flash - beep


@needs_ffmpeg
def test_awkward_files(awkward):
    rows = list(csv.DictReader((awkward / "expected.tsv").read_text("utf-8").splitlines(), delimiter="\t"))
    assert len(rows) == 55
    for row in rows:
        seen, lead = observe(awkward / row["file"])
        assert seen == (row["status"], row["reason"], row["display_size"], row["marker_corner"]), row["file"]
        assert abs(lead) <= 0.045, row["file"]


@needs_ffmpeg
@pytest.mark.parametrize("suffix", ["ogg", "opus", "mp3", "m4a"])
def test_a_probe_counts_the_samples_that_the_decoder_gives(tmp_path, suffix):
    """The audio recipes place their windows by this count."""
    path = tmp_path / f"a.{suffix}"
    for length in [1500, *np.random.default_rng(0).integers(20_000, 60_000, 3)]:
        source = ["-f", "lavfi", "-i", "anoisesrc=seed=1", "-af", f"atrim=end_sample={length}"]
        subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *source, path], check=True)
        with av.open(path) as container:
            decoded = sum(frame.samples for frame in container.decode(audio=0))
        assert probe(Clip(str(path))).samples == decoded
