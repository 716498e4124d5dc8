from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from vg_assets.errors import VgAssetsError
from vg_assets_tests.exports.sets import CAPTIONS, SHAPES, export, frames_of, write_lossless
from vg_assets_tests.project import Project


def decoded(file):
    with av.open(str(file)) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
        return np.stack(frames), container.streams.video[0].average_rate


def subsampled(frames):
    """With 4:2:0's loss of colour alone."""
    pictures = (av.VideoFrame.from_ndarray(frame, format="rgb24") for frame in frames)
    return np.stack([each.reformat(format="yuv420p").to_ndarray(format="rgb24") for each in pictures])


def psnr(one, other):
    """Of the brightness. Colour has half the resolution, which these very colourful frames show."""
    assert one.shape == other.shape
    error = one.astype(float) - other
    return 10 * np.log10(255**2 / np.mean((error @ [0.299, 0.587, 0.114]) ** 2))


def test_clips_are_the_frames_that_the_vae_saw(wan):
    """`cut` is larger, longer and faster than its bucket, and starts late."""
    write_lossless(wan.media / "cut.mov", frames_of(5, (60, 48, 120)), fps=30)
    lines = [f"{clip}\t{caption}\t\t" for clip, caption in CAPTIONS.items()]
    (wan.folder / "train.tsv").write_text("\n".join(["id\tlabel\tstart\tend", *lines, "cut\tÉté\t0.5\t1.5"]))
    wan.build()
    folder = Path(export(wan, "clips").location)
    wan.dataset["keep_video"] = True
    wan.build()
    seen = wan.tensors()
    for row in wan.table().itertuples():
        (caption,) = folder.glob(f"{row.id}-*.txt")
        assert caption.read_text() == row.label
        expected = seen[f"{row.bucket}/video"][int(row.bucket_row)]
        if row.id == "still":
            np.testing.assert_array_equal(Image.open(caption.with_suffix(".png")), expected[0])
            continue
        frames, fps = decoded(caption.with_suffix(".mp4"))
        assert fps == 16
        assert psnr(frames, expected) > 40 > psnr(frames[1:], expected[:-1])
        loss, least = (np.abs(each.astype(int) - expected).mean() for each in (frames, subsampled(expected)))
        assert loss < 1.25 * least
    assert len(list(folder.glob("[!.]*"))) == 2 * (len(SHAPES) + 1)


def test_a_changed_source_is_named_and_kept_frames_need_none(wan, tmp_path):
    wan.dataset["keep_video"] = True
    wan.build()
    write_lossless(wan.media / "tall.mov", frames_of(9, SHAPES["tall"]))
    with pytest.raises(VgAssetsError, match=r"Cannot export the clip 'tall'.* has changed"):
        export(wan, "clips", version="v1")
    frames, _ = decoded(*Path(export(wan, "clips").location).glob("tall-*.mp4"))
    assert psnr(frames, frames_of(1, SHAPES["tall"])) > 40


def test_clips_do_not_go_among_the_sources(wan):
    with pytest.raises(VgAssetsError, match="the next build would read them"):
        export(wan, "clips", wan.media / "cut")


def test_windows_lose_their_bars_and_need_no_captioner(built_wan, tmp_path):
    shape = {"frames": 9, "height": 32, "width": 64}
    project = Project(tmp_path, recipe="wan", models=built_wan.dataset["models"], encoders={}, **shape)
    project.dataset |= {"clips": "windows", "crop_bars": True}
    picture = frames_of(3, (18, 64, 128))
    write_lossless(project.media / "film.mov", np.pad(picture, ((0, 0), (16, 16), (0, 0), (0, 0))))
    project.write_captions([("film", "A film")])
    project.build()
    project.dataset["captioner"] = {"model": str(tmp_path / "gone")}
    files = sorted(Path(export(project, "clips").location).glob("*.mp4"))
    halved = picture.reshape(2, 9, 32, 2, 64, 2, 3).mean(axis=(3, 5))
    assert [psnr(decoded(file)[0], part) > 33 for file, part in zip(files, halved, strict=True)] == [True] * 2
