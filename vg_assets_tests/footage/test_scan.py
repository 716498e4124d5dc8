import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vg_assets.footage import scan as scanning
from vg_assets.footage.bars import find_bars
from vg_assets.footage.divide import divide
from vg_assets.footage.duplicates import SIGNATURE, find_duplicates
from vg_assets.footage.samples import between, shots
from vg_assets.footage.scores import score
from vg_assets.media.probe import probe
from vg_assets.media.requests import Clip
from vg_assets_tests.footage.films import FPS, barred, mixed, recode, samples_of, scene, write
from vg_assets_tests.media.samples import shared_file


def shot_frames(path, fps=FPS):
    found = shots(samples_of(path), 0, probe(Clip(str(path))).video_seconds)
    return [(round(start * fps), round(end * fps)) for start, end in found]


def scores_of(path, start=0, end=2):
    samples = samples_of(path)
    return score(samples, start, end, find_bars(samples))


@pytest.mark.parametrize("top", [0, 24])
def test_cuts_are_exact_and_no_shot_has_a_part_of_a_dissolve_or_fade(tmp_path, top):
    a, b, c, d = (scene(seed, 70) for seed in range(4))
    fade = [mixed(c[50:60], 0 * c[:10]), 0 * c[:4], mixed(0 * d[:10], d[:10])]
    film = np.concatenate([a[:30], b[:40], mixed(b[40:56], c[:16]), c[16:50], *fade, d[10:40]])
    found = shot_frames(write(tmp_path / "a.mp4", barred(film, top)))
    assert found[0] == (0, 30)
    assert found[1][0] == 30
    for (start, end), (first, last) in zip(found[1:], [(30, 70), (86, 120), (144, 174)], strict=True):
        assert first <= start <= first + 8
        assert last - 8 <= end <= last


def flashed(length):
    frames = scene(0, 60)
    frames[30 : 30 + length] = 255
    return frames


def pan():
    return scene(0, 60, places=np.cumsum([0.5] * 25 + [20, 35, 40, 40, 40, 35, 20] + [0.5] * 28))


@pytest.mark.parametrize(
    "frames",
    [
        flashed(1),
        flashed(4),
        pan(),
        scene(0, 20, speed=6).repeat(3, 0),
        np.r_[scene(0, 60)[:30] // 2, scene(0, 60)[30:]],
        mixed(scene(0, 60) // 2, scene(0, 60)),
    ],
    ids=["flash", "long flash", "fast pan", "repeated frames", "light switch", "sunrise"],
)
def test_traps_are_one_shot(tmp_path, frames):
    assert shot_frames(write(tmp_path / "a.mp4", frames)) == [(0, 60)]


def test_plain_colours_and_jump_cuts_are_shots(tmp_path):
    plain = [
        np.broadcast_to(np.uint8(colour), (20, 72, 128, 3)) for colour in ([200, 0, 0], [0, 0, 200], [0] * 3)
    ]
    still = scene(0, 30, speed=0)
    jumped = np.concatenate([scene(1, 30, speed=0)[:, :, :56], still[:, :, 56:]], axis=2)
    found = shot_frames(write(tmp_path / "a.mp4", *plain, still, jumped))
    assert found == [(0, 20), (20, 40), (40, 60), (60, 90), (90, 120)]


@pytest.mark.parametrize("name", ["0B4dYTMsgHA_000130.mp4", "v_GGSY1Qvo990.mp4"])
def test_real_clips_are_one_shot_without_bars(name):
    samples = samples_of(shared_file(f"media/real/{name}"))
    assert len(shots(samples, 0, 100)) == 1
    assert find_bars(samples) == (0, 0, 0, 0)


def test_a_long_file_has_the_same_shots_across_chunks_in_the_same_memory(tmp_path):
    def peak(count):
        film = np.concatenate([scene(seed, 64, size=(32, 32)) for seed in range(4)] * count)
        path = str(write(tmp_path / "a.mp4", film))
        tracemalloc.start()
        chunks = scanning.scan(path, probe(Clip(path)))
        starts = np.concatenate([chunk["time"][chunk["begins"] > 0] for chunk in chunks])
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (starts * FPS).round().tolist() == list(range(0, len(film), 64))
        return most

    assert peak(12) < 1.05 * peak(6)


@pytest.mark.parametrize(("top", "left"), [(14, 0), (0, 36), (10, 20)])
def test_bars_are_found_to_the_pixel_and_reach_into_a_dark_scene(tmp_path, top, left):
    lit = scene(0, 48)
    dark = 0 * lit
    dark[:, 30:44, 50:70] = lit[:, 30:44, 50:70]
    samples = samples_of(write(tmp_path / "a.mp4", barred(np.r_[lit, dark[:, ::-1] // 32], top, left)))
    bars = np.array([left, top] * 2) / ([128 + 2 * left, 72 + 2 * top] * 2)
    np.testing.assert_allclose(find_bars(samples), bars, atol=1e-6)
    np.testing.assert_allclose(find_bars(between(samples, 2, 4), find_bars(samples)), bars, atol=1e-6)


def test_dark_scenes_have_no_bars(tmp_path):
    lit, (y, x) = scene(0, 24), np.mgrid[-36:36, -64:64][..., None]
    scenes = {
        "black": 0 * lit,
        "dim": lit // 12,
        "moon": lit * (x**2 + y**2 < 28**2),
        "vignette": lit * (1.2 - np.hypot(x / 40, y / 24)).clip(0, 1),
        "night sky": lit * (y > 0),
        "doorway": lit * ((x > -50) & (x < 10)),
    }
    for name, frames in scenes.items():
        assert find_bars(samples_of(write(tmp_path / "a.mp4", frames.astype(np.uint8)))) == (0, 0, 0, 0), name


def test_scores_tell_black_frozen_and_blurred_rows_and_ignore_bars_and_the_frame_rate(tmp_path):
    def of(frames, fps=FPS):
        return scores_of(write(tmp_path / "a.mp4", frames, fps=fps))

    frames = scene(0, 48)
    usual, black, frozen, fast = of(frames), of(0 * frames), of(scene(0, 48, 0)), of(scene(0, 48, 2))
    large = scene(0, 12, size=(456, 256)) // 32 * 32
    blurred = of(np.stack([Image.fromarray(each).reduce(4).resize((456, 256), 3) for each in large]))
    assert black[:3] == (0, 0, 0)
    assert usual.brightness == pytest.approx(frames.mean() / 255, abs=0.02)
    assert frozen.motion < 0.001 < 0.01 < usual.motion < fast.motion / 2
    assert blurred.sharpness < of(large).sharpness / 4
    for same in (of(barred(frames, 20)), of(scene(0, 120, 0.2), fps=60)):
        assert same.brightness == pytest.approx(usual.brightness, abs=0.02)
        assert same.motion == pytest.approx(usual.motion, rel=0.2)


def test_copies_are_duplicates_and_other_moments_of_a_fixed_camera_are_not(tmp_path):
    frames = scene(0, 96, speed=0)
    for number, frame in enumerate(frames):  # someone walks past
        frame[30:50, number : number + 8] = 250
    source = write(tmp_path / "a.mp4", frames)
    turned = write(tmp_path / "turned.mp4", np.rot90(frames, -1, (1, 2)))
    rows = [
        scores_of(write(tmp_path / "other.mp4", scene(1, 48))),
        scores_of(source),
        scores_of(source, 2, 4),
        scores_of(recode(source, tmp_path / "small.mp4", size=(64, 36), crf="30")),
        scores_of(recode(source, tmp_path / "square.avi", "mpeg4", size=(96, 96)), 2, 4),
        scores_of(recode(turned, tmp_path / "phone.mp4", rotation=90)),
        scores_of(write(tmp_path / "bars.mp4", barred(frames[::2], 14), fps=FPS / 2)),
    ]
    signatures = np.frombuffer(b"".join(row.signature for row in rows), SIGNATURE)
    assert find_duplicates(signatures).tolist() == [0, 1, 2, 1, 2, 1, 1]


def test_duplicates_are_found_among_many_rows_and_in_large_groups():
    random = np.random.default_rng(0)
    rows = random.integers(20, 230, (3000, *SIGNATURE.shape))
    wanted = np.r_[np.arange(3000), random.integers(3000, size=500), [7] * 500]
    noisy = rows[wanted] + random.integers(-3, 4, (4000, *SIGNATURE.shape))
    assert find_duplicates(noisy.astype(SIGNATURE.base)).tolist() == wanted.tolist()
    assert len(find_duplicates(noisy[:0].astype(SIGNATURE.base))) == 0


def test_division_by_example():
    assert divide(0, 12, [5], 25) == [(0, 5), (6, 11)]
    assert divide(2, 15, [2, 5], 25) == [(2, 7), (7.32, 12.32), (12.64, 14.64)]
    assert divide(0, 4.9, [5], 25) == []
    assert divide(0, 16.2, [8.1], 0) == [(0, 8.1), (8.1, 16.2)]


@settings(derandomize=True, deadline=None)
@given(
    st.integers(0, 10**6),
    st.integers(1, 3000),
    st.lists(st.sampled_from([17 / 16, 81 / 16, 6.125, 8]), min_size=1, max_size=3),
    st.sampled_from([10, 24000 / 1001, 25, 30000 / 1001, 60]),
)
def test_rows_stay_inside_their_shot_and_leave_no_room_for_another(first, count, lengths, fps):
    start, end = first / fps, (first + count) / fps
    rows = divide(start, end, lengths, fps)
    assert (np.diff([start, *np.ravel(rows), end]) > -0.002).all()
    for begins, ends in rows:
        assert abs(begins * fps - round(begins * fps)) < 0.0011 * fps
        assert any(0 <= ends - begins - length + 1e-9 < 0.0011 for length in lengths)
    assert end - start - sum(b - a + 1 / fps for a, b in rows) < min(lengths) + 1 / fps
