"""The report's counts, crops, footage and outliers."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vg_assets.demo.clips import write_clip
from vg_assets.media.requests import Resize
from vg_assets.media.resize import scaled_size
from vg_assets.review.usage import kept_shares
from vg_assets_tests.explorer.sets import CroppedVideo, write_rows
from vg_assets_tests.project import toy
from vg_assets_tests.review.test_previews import PlainVideo, built
from vg_assets_tests.review.test_report import Page, texts_of


@dataclass(frozen=True, kw_only=True)
class StillVideo(PlainVideo):
    def request(self):
        return replace(super().request(), count=1)


def use_cropped_video(project, **settings):
    video = {"encoder": f"{CroppedVideo.__module__}:CroppedVideo"}
    own = {"text_latents": toy("text_latents"), "video_latents": video}
    project.dataset.update(recipe="wan", frames=5, height=32, width=48, encoders=own, **settings)


def test_the_rejected_share_agrees_with_the_counts(project):
    project.dataset["preview_rows"] = 0
    rows = project.add_clips(2)
    project.write_captions([*rows, rows[0], ("lost", "no file")])
    page = Page(built(project).report.read_text())
    assert page.after("Rows kept", 5) == ["2", "of 4", "Rejected", "2", "50.0% of the input"]
    assert page.after("max_rejected", 1)[0].startswith("is compared with 33.3%")


def test_cropped_and_unused_footage(project):
    """Each row uses 5 frames at 8 fps."""
    use_cropped_video(project, preview_rows=0, splits={"train": "train.tsv"})
    for seed, (name, width, seconds) in enumerate([("fits", 48, 1), ("wide", 96, 3), ("short", 48, 0.25)]):
        write_clip(project.media / f"{name}.mp4", seed, seconds=seconds, size=(width, 32), fps=8)
    write_rows(
        project,
        [
            (name, caption, "", "", "")
            for name, caption in [("fits", "a"), ("wide", "b"), ("wide", "c"), ("short", "d")]
        ],
    )
    page = Page(built(project).report.read_text())
    assert page.after("Cropped", 1) == ["25.0%"]
    assert page.after("Footage unused", 2) == [f"{3 / 4.25:.1%}", "3.0 s of 4.2 s"]
    assert page.after("Unused", 7) == ["5x32x48", "video_latents", "2", "25.0%", "50.0%", "1.2 s", "2.8 s"]


def test_footage_between_windows_counts_as_unused(project):
    use_cropped_video(project, preview_rows=0, clips="windows", fps=8)
    write_clip(project.media / "film.mp4", 0, seconds=3, size=(48, 32), fps=8)
    project.write_captions([("film", "a film")])
    page = Page(built(project).report.read_text())
    assert len(project.table()) == 4
    assert page.after("Footage unused", 2) == ["16.7%", "0.5 s of 3.0 s"]


def test_every_bucket_is_named_and_outliers_are_ranked_within_theirs(project):
    """The one bright image in the first bucket would be usual in the second."""
    widths = range(32, 9 * 32 + 1, 32)
    use_cropped_video(
        project, preview_rows=1, buckets=[{"frames": 5, "height": 32, "width": w} for w in widths]
    )
    project.dataset["encoders"]["video_latents"]["encoder"] = f"{__name__}:StillVideo"
    levels = {32: [20, 22, 24, 200], 64: [198, 200, 202, 204, 150]}
    names = []
    for width in widths:
        for level in levels.get(width, [width // 2]):
            names.append(f"{width}-{level}")
            Image.new("L", (width, 32), level).save(project.media / f"{names[-1]}.png")
    project.write_captions([(name, "grey") for name in names])
    found = built(project)
    assert sorted(texts_of(found.plots["Bucket"])[1::2]) == sorted(f"1x32x{width}" for width in widths)
    assert {each.bucket: each.id for each in reversed(found.outliers)} == {
        "1x32x32": "32-200",
        "1x32x64": "64-150",
    }
    for outlier in found.outliers:
        picture = np.asarray(Image.open(found.folder / outlier.files[0]))
        assert picture.mean() == pytest.approx(int(outlier.id.partition("-")[2]), abs=2)


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.integers(200, 4000), st.integers(200, 4000), st.sampled_from([None, 256]), st.sampled_from([160, 224])
)
def test_the_crop_is_the_decoders(width, height, short_side, target_height):
    target = Resize(target_height, 224, "cover", short_side=short_side)
    wide, high = scaled_size((width, height), target)
    assert kept_shares(width, height, target) == pytest.approx((224 / wide, target_height / high), rel=0.01)
