"""A small set with two versions, and a row of every kind that the explorer shows."""

from dataclasses import dataclass

import pandas as pd

from vg_assets.demo.clips import write_clip
from vg_assets.media.requests import FramesByTime, Resize
from vg_assets_tests.project import Project
from vg_assets_tests.review.test_previews import LosslessVideo, built, use_video_toy

SCRIPT = "<script>document.title = 'ran'</script><img src=x> {{ 7 * 7 }}"
ARABIC = "كرة ترتد (مشهد 3)!"
ODD_ID = "<b>it's 50% & more"
ROWS = [
    ("c0", "a Red ball", "9.5", "", ""),
    ("c1", SCRIPT, "10", "", ""),
    (ODD_ID, ARABIC, "2", "", ""),
    ("wide", "a blue ball", "", "1", "2.5"),
    ("broken", "a broken red ball", "1", "", ""),
    ("lost", "no file", "3", "", ""),
]


@dataclass(frozen=True, kw_only=True)
class CroppedVideo(LosslessVideo):
    def request(self):
        return FramesByTime(5, 8, Resize(32, 48, "cover"))


def write_rows(project, rows):
    table = pd.DataFrame(rows, columns=["id", "label", "aesthetic", "start", "end"])
    table.to_csv(project.folder / "train.tsv", sep="\t", index=False)


def two_versions(folder):
    """Frames are 48 x 32, five at 8 fps. The first version has another caption for c0, and lacks c1."""
    project = Project(folder, splits={"train": "train.tsv"}, preview_rows=1)
    use_video_toy(project, "LosslessVideo")
    project.dataset["encoders"]["video_latents"]["encoder"] = f"{__name__}:CroppedVideo"
    for seed, name in enumerate(["c0", "c1", ODD_ID]):
        project.write_clip(name, seed)
    write_clip(project.media / "wide.mp4", 3, seconds=3, size=(96, 32), fps=24)
    (project.media / "broken.mp4").write_text("a failed download")
    write_rows(project, [("c0", "a first caption", *ROWS[0][2:]), *ROWS[2:]])
    project.build()
    write_rows(project, ROWS)
    project.dataset["max_shrink"] = 0.9
    built(project)
    return project
