import av
import numpy as np
import pytest

from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip, FramesByTime, Sound
from vg_assets.media.write import write_audio, write_video
from vg_assets_tests.media.samples import AS_IS, beep, beep_seconds, numbered, read


def test_what_is_written_reads_back(tmp_path):
    frames = [numbered(number) for number in range(24)]
    write_video(path := tmp_path / "take:2.mp4", iter(frames), 8, beep(3), 16000)
    pictures, sound = read(path, FramesByTime(24, 8, AS_IS), Sound(16000, 48000, False, 1))
    assert np.abs(pictures.astype(int) - frames).mean() < 2
    assert beep_seconds(sound) == pytest.approx(2, abs=0.002)
    with av.open(path) as container:
        assert [stream.codec_context.name for stream in container.streams] == ["h264", "aac"]
        assert container.streams.video[0].codec_context.pix_fmt == "yuv420p"


def test_bursts_of_sound_are_written_at_any_rate_and_level(tmp_path):
    """Such sounds hang two of FFmpeg's three AAC coders."""
    random, path = np.random.default_rng(0), tmp_path / "a.m4a"
    for rate in random.choice([8000, 16000, 22050, 44100], 200).tolist():
        start, end = np.sort(random.integers(rate, size=2))
        sound = np.zeros(rate)
        sound[start:end] = np.sign(np.sin(np.arange(end - start) * 3000 / rate)) * 10 ** random.uniform(-4, 0)
        write_audio(path, sound, rate)
        assert probe(Clip(str(path))).samples == rate


def test_odd_sides_become_even(tmp_path):
    write_video(tmp_path / "a.mp4", np.zeros((3, 33, 65, 3), np.uint8), 30000 / 1001)
    found = probe(Clip(str(tmp_path / "a.mp4")))
    assert (found.width, found.height, found.frames, found.fps) == (66, 34, 3, 30000 / 1001)


def test_no_frames(tmp_path):
    with pytest.raises(ValueError, match="No frames"):
        write_video(tmp_path / "a.mp4", [], 8)
