import numpy as np
import pytest

from vg_assets.media import trials
from vg_assets.media.requests import Sound
from vg_assets_tests.media.samples import ffmpeg, needs_ffmpeg, read, revision
from vg_assets_tests.media.test_sound import write_wav

RATE = 16000
PLAIN = Sound(RATE, 8 * RATE, False, 1)
TONE = 0.4 * np.sin(2 * np.pi * 440 * np.arange(9 * RATE) / RATE)
HISS, OTHER_HISS = np.random.default_rng(0).normal(0, 0.1, (2, len(TONE)))


def wav(path, *channels):
    return write_wav(path, (np.transpose(channels) * 32767).round().astype(np.int16), RATE)


@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ((TONE + HISS / 100, -TONE), TONE),
        ((TONE, -TONE), TONE),
        ((TONE, -0.7 * TONE), 0.85 * TONE),
        ((TONE / 300 + 0.01, -TONE / 300 + 0.01), TONE / 300),
        ((TONE, -TONE, TONE, -TONE), TONE),
        ((TONE, -TONE, *[0 * TONE] * 4), TONE / 3),
    ],
    ids=["with hiss", "exactly", "unequal", "quiet, with an offset", "four", "5.1"],
)
def test_an_inverted_channel_is_turned_back(tmp_path, channels, expected):
    path = wav(tmp_path / "a.wav", *channels)
    np.testing.assert_allclose(
        read(path, PLAIN)[0], expected[: PLAIN.samples], atol=np.abs(expected).max() / 25
    )
    assert revision(path)


@pytest.mark.parametrize(
    "channels",
    [(TONE, TONE), (HISS, OTHER_HISS), (TONE, 0 * TONE), (HISS, OTHER_HISS - HISS / 2), (0 * TONE, 0 * TONE)],
    ids=["equal", "unrelated", "one side", "wide", "silent"],
)
def test_other_stereo_is_averaged_as_ever(tmp_path, channels):
    path = wav(tmp_path / "a.wav", *channels)
    np.testing.assert_allclose(read(path, PLAIN)[0], np.mean(channels, axis=0)[: PLAIN.samples], atol=1e-4)
    assert not revision(path)


@needs_ffmpeg
@pytest.mark.parametrize(
    "options", ["-f mp3", "-f ogg", "-f opus", "-f flac", "-c:a aac -f matroska", "-c:a pcm_u8 -f wav"]
)
def test_a_short_sound_after_hiss_in_any_codec(tmp_path, options):
    sound = TONE * (np.abs(np.arange(len(TONE)) / RATE - 5) < 0.15)
    source = wav(tmp_path / "a.wav", sound + HISS / 50, -sound + OTHER_HISS / 50)
    (path := tmp_path / "b").write_bytes(ffmpeg(source, *options.split()))
    assert np.abs(read(path, PLAIN)[0]).max() > 0.3


def test_each_cut_is_judged_by_its_own_sound(tmp_path):
    path = wav(tmp_path / "a.wav", TONE, np.where(np.arange(len(TONE)) < 5 * RATE, TONE, -TONE))
    for start in (1, 6):
        (sound,) = read(path, Sound(RATE, RATE, False, 1), start=start, end=start + 2)
        np.testing.assert_allclose(sound, TONE[:RATE], atol=1e-4)
        assert bool(revision(path, start, start + 2)) == (start == 6)


def test_a_probe_does_not_decode_all_of_ordinary_stereo(tmp_path, monkeypatch):
    monkeypatch.delattr(trials, "find_inverted_channels")
    assert not revision(wav(tmp_path / "a.wav", TONE + HISS, TONE))
