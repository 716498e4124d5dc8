import numpy as np
import pytest
import torch
from PIL import Image
from torchaudio.functional import resample

from vg_assets.media.requests import FramesByTime, Sound, StereoSound
from vg_assets_tests.media.samples import AS_IS, beep, beep_seconds, numbers, read, write
from vg_assets_tests.media.test_sound import noise, write_wav

# The weights of LTX-2's trainer for the left side. The right one mirrors them.
LEFT = {
    1: [1],
    2: [1, 0],
    3: [1 / 3] * 3,
    6: np.array([1, 0, 0.707, 0, 0.707, 0]) / 2.414,
    8: np.array([1, 0, 0.707, 0, 0.707, 0, 0.707, 0]) / 3.121,
}
MIRRORED = {1: [0], 2: [1, 0], 3: [0, 1, 2], 6: [1, 0, 2, 3, 5, 4], 8: [1, 0, 2, 3, 5, 4, 7, 6]}


@pytest.mark.parametrize(("rate", "channels"), [(44100, 2), (48000, 6), (48000, 8), (22050, 1), (32000, 3)])
@pytest.mark.parametrize("stored_seconds", [0.5, 1.0])
def test_sound_is_cut_or_padded_then_mixed_and_resampled(tmp_path, rate, channels, stored_seconds):
    stored, seconds = noise(int(rate * stored_seconds), channels), 17 / 24
    (ours,) = read(write_wav(tmp_path / "a.wav", stored, rate), StereoSound(16000, seconds))
    source = np.pad(stored / 32768, ((0, rate), (0, 0)))[: int(seconds * rate)]
    sides = np.stack([source @ LEFT[channels], source[:, MIRRORED[channels]] @ LEFT[channels]])
    assert ours.shape == (2, 11334) and ours.flags.c_contiguous
    expected = resample(torch.tensor(sides).float(), rate, 16000)
    assert expected.shape[1] == (11334 if rate > 32000 else 11333)
    np.testing.assert_allclose(ours[:, : expected.shape[1]], expected, atol=1e-6)


@pytest.mark.parametrize(("sound_start", "cut"), [(0, None), (0.5, None), (0.5, 1.0)])
def test_it_is_on_the_pictures_clock(tmp_path, sound_start, cut):
    path = write(tmp_path / "a.mkv", sound=beep(3), sound_start=sound_start, audio_codec="flac")
    requests = FramesByTime(4, 30, AS_IS), StereoSound(16000, 2.9), Sound(16000, 44000, False, 16000)
    frames, stereo, mono = read(path, *requests, start=cut)
    assert numbers(frames)[0] == 30 * (cut or 0)
    assert beep_seconds(stereo[0]) == pytest.approx(2 + sound_start - (cut or 0), abs=2e-3)
    np.testing.assert_allclose(stereo[:, :44000], [mono, mono], atol=1e-6)


def test_a_clip_without_sound_gives_silence(tmp_path):
    Image.new("RGB", (96, 32), "red").save(tmp_path / "a.png")
    for path in (write(tmp_path / "a.mp4", 2), tmp_path / "a.png"):
        frames, stereo = read(path, FramesByTime(1, 30, AS_IS), StereoSound(16000, 0.5))
        assert frames.any() and stereo.shape == (2, 8000) and not stereo.any()
