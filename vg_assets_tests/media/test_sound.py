import wave

import av
import numpy as np
import pytest
import torch
from av.stream import Disposition
from torchaudio.transforms import Resample

from vg_assets.demo.clips import write_sound
from vg_assets.media.decode import decode, decode_windows
from vg_assets.media.picture import PictureDecoder
from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, FramesByTime, Sound, sound_windows
from vg_assets.media.write import add_sound_track, mux_sound, write_audio
from vg_assets_tests.media.samples import AS_IS, beep, beep_seconds, read, rejection, remux, write

THREE_SECONDS = Sound(16000, 48000, True, 512)


def write_wav(path, samples, rate):
    """`samples` is (length, channels), of an integer type."""
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], samples.itemsize, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path


def noise(length, channels=1):
    return np.random.default_rng(0).integers(-8000, 8000, (length, channels), dtype=np.int16)


def mmaudio_resample(mono, source_rate, rate):
    resampler = Resample(source_rate, rate, "sinc_interp_kaiser", 64, 0.9475937167399596, 14.769656459379492)
    return resampler(torch.tensor(mono, dtype=torch.float32)).numpy()


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("source_rate", "channels", "rate"),
    [(44100, 2, 16000), (48000, 6, 44100), (8000, 1, 44100), (16000, 16, 16000), (96000, 1, 16000)],
)
def test_sound_is_averaged_scaled_resampled_and_only_then_cut(
    tmp_path, source_rate, channels, rate, normalize
):
    samples = noise(2 * source_rate, channels)
    samples[-1] = 30000  # the peak is the whole track's
    mono = samples.mean(axis=1) / 32768
    expected = mmaudio_resample(mono / mono.max() * 0.95 if normalize else mono, source_rate, rate)[:rate]
    (sound,) = read(write_wav(tmp_path / "a.wav", samples, source_rate), Sound(rate, rate, normalize, 1))
    assert sound.dtype == np.float32
    np.testing.assert_allclose(sound, expected, atol=1e-5)


@pytest.mark.parametrize(("dtype", "middle", "scale"), [(np.uint8, 128, 128), (np.int32, 0, 2**31)])
def test_sample_formats(tmp_path, dtype, middle, scale):
    path = write_wav(tmp_path / "a.wav", (beep(3)[:, None] * scale + middle).round().astype(dtype), 16000)
    np.testing.assert_allclose(read(path, Sound(16000, 48000, False, 1))[0], beep(3), atol=0.005)


def test_a_rate_with_no_common_factor(tmp_path):
    path = write_wav(tmp_path / "a.wav", (beep(3, 44101)[:, None] * 32768).astype(np.int16), 44101)
    assert beep_seconds(read(path, THREE_SECONDS)[0]) == pytest.approx(2, abs=0.001)


def test_a_rate_that_changes_mid_stream(tmp_path):
    for name, rate in (("a", 16000), ("b", 32000)):
        write_audio(tmp_path / f"{name}.aac", beep(2, rate, at=1), rate)
    (path := tmp_path / "both.aac").write_bytes(b"".join((tmp_path / f"{n}.aac").read_bytes() for n in "ab"))
    (sound,) = read(path, Sound(16000, 64000, False, 1))
    second = sound[32000:]
    assert beep_seconds(second) == pytest.approx(1.1, abs=0.06)  # raw AAC keeps the encoder's padding
    assert np.abs(np.fft.rfft(second)).argmax() / 2 == pytest.approx(1000, abs=1)


def test_sound_a_little_short_is_padded(tmp_path):
    (sound,) = read(write_wav(tmp_path / "a.wav", noise(48000 - 511), 16000), THREE_SECONDS)
    assert sound.shape == (48000,) and sound[-512] and not sound[-511:].any()
    assert (
        rejection(write_wav(tmp_path / "b.wav", noise(48000 - 512), 16000), THREE_SECONDS).reason
        == "too_short"
    )


def test_silence_fails_only_the_request_that_normalizes(tmp_path):
    path, plain = write(tmp_path / "a.mp4", sound=np.zeros(64000, np.float32)), Sound(16000, 100, False, 1)
    fault = rejection(path, plain, THREE_SECONDS)
    assert (fault.reason, fault.request) == ("silent_audio", THREE_SECONDS)
    assert not read(path, plain)[0].any()


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize(("first_tick", "sound_start", "expected"), [(0, 0, 2), (0, 0.5, 2.5), (15, 0, 1.5)])
def test_sound_counts_from_the_first_picture(
    tmp_path, monkeypatch, suffix, first_tick, sound_start, expected
):
    path = write(
        tmp_path / f"a.{suffix}", ticks=range(first_tick, 120), sound=beep(4), sound_start=sound_start
    )
    clip = Clip(str(path))
    found = probe(clip)
    _, sound = decode(clip, found, [FramesByTime(8, 8, AS_IS), THREE_SECONDS])
    assert beep_seconds(sound) == pytest.approx(expected, abs=0.003)
    monkeypatch.delattr(PictureDecoder, "decode")  # sound alone decodes no picture
    assert np.array_equal(decode(clip, found, [THREE_SECONDS])[0], sound)


def test_the_default_track_is_the_one_that_is_heard(tmp_path):
    with av.open(path := tmp_path / "a.mkv", "w") as container:
        first, second = (add_sound_track(container, "flac", 16000) for _ in range(2))
        second.disposition = Disposition.default
        mux_sound(container, first, beep(3, at=1))
        mux_sound(container, second, beep(3, at=2))
    assert beep_seconds(read(path, THREE_SECONDS)[0]) == pytest.approx(2, abs=0.003)


def test_a_gap_is_silence(tmp_path):
    def keep(packet):
        return packet.stream.type == "video" or not 0.5 < packet.pts * packet.time_base < 1

    path = remux(write(tmp_path / "a.mp4", sound=beep(4)), tmp_path / "gap.mkv", keep)
    assert beep_seconds(read(path, THREE_SECONDS)[0]) == pytest.approx(2, abs=0.003)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "m4a"])
def test_probe_counts_the_samples_without_the_encoders_padding(tmp_path, suffix):
    write_sound(path := tmp_path / f"a.{suffix}", 0, seconds=1.234)
    assert probe(Clip(str(path))).samples == round(1.234 * 44100)


def test_tags_that_are_not_utf_8_do_no_harm(tmp_path):
    with av.open(path := tmp_path / "a.flac", "w") as container:
        container.metadata["title"] = "cafe"
        mux_sound(container, add_sound_track(container, "flac", 16000), beep(3))
    assert path.read_bytes().count(b"=cafe") == 1
    path.write_bytes(path.read_bytes().replace(b"=cafe", "=café".encode("latin-1")))
    assert beep_seconds(read(path, THREE_SECONDS)[0]) == pytest.approx(2, abs=0.003)


def test_windows_share_the_files_peak_and_one_pass(tmp_path, bytes_read):
    samples, request = noise(8000 * 45), Sound(16000, 128_000, True, 512)
    for peak in (30000, 20000):  # the second time, the file has been replaced
        samples[-1] = peak
        path = str(write_wav(tmp_path / "a.wav", samples, 8000))
        found = probe(Clip(path))
        bytes_read.clear()
        assert len(sound_windows(found)) == 5
        windows = decode_windows(Clip(path), found, [request], sound_windows(found))
        for first, (sound,) in zip(sound_windows(found), windows, strict=True):
            expected = mmaudio_resample(samples[first : first + 64800, 0] / peak * 0.95, 8000, 16000)
            np.testing.assert_allclose(sound, expected[:128_000], atol=1e-5)
        assert sum(bytes_read) < 2 * samples.nbytes


def test_a_window_past_the_end_costs_only_itself(tmp_path):
    path = str(write_wav(tmp_path / "a.wav", noise(8000 * 2), 8000))
    (sound,), late = decode_windows(Clip(path), probe(Clip(path)), [Sound(8000, 8000, True, 1)], [0, 12000])
    assert (len(sound), late.reason) == (8000, "too_short")
