import re
from argparse import Namespace
from html.parser import HTMLParser
from xml.etree import ElementTree

import dagster as dg
import numpy as np
import pytest
from markdown_it import MarkdownIt

from vg_assets.defs import build_definitions
from vg_assets.defs.scope import GPU_POOL
from vg_assets.demo.clips import write_clip
from vg_assets.review.figures import time_figures
from vg_assets.review.plots import line_plot
from vg_assets_tests.review.test_previews import built

PREVIEWS = dg.AssetKey(["vgg", "previews"])
AWKWARD = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)> &amp; {{ 7 * 7 }}',
    "``` ![a](x.png) [b](javascript:alert(1)) `c` **d**",
    "one\n\n# two\n| three | 四 |\\",
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += filter(None, [data.strip()])

    def after(self, text, count):
        start = self.texts.index(text) + 1
        return self.texts[start : start + count]


def texts_of(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_users_text_stays_text_in_the_report_and_in_dagster(project):
    project.add_clips(4)
    project.write_clip("<i>c3", 3)
    rows = list(zip(["c0", "c1", "c2", "<i>c3"], AWKWARD, strict=True))
    project.write_captions([*rows, ("<u>lost", "no such file")])
    project.build()
    definitions = build_definitions(project.save())
    result = definitions.resolve_job_def("build_vgg").execute_in_process(
        partition_key="train", asset_selection=[PREVIEWS]
    )
    (event,) = result.get_asset_materialization_events()
    shown = {name: entry.value for name, entry in event.materialization.metadata.items()}

    report = project.current().with_name("reports") / project.version().name / "report.html"
    assert (shown["report"], shown["rows"]) == (f"/explore/vgg/train/{report.parent.name}/report", 4)
    page = Page(report.read_text())
    assert {*AWKWARD, "<i>c3", "<u>lost"} <= set(page.texts)
    assert not page.tags & {"script", "i", "u", "link", "a"}
    assert len(page.sources) == 4 * 3 + 4, "three previews of each row, and its picture as an outlier"
    assert all(source.startswith("data:") for source in page.sources)

    thumbnails = Page(MarkdownIt("commonmark").render(shown["thumbnails"]))
    assert thumbnails.tags == {"p", "strong", "code", "img"}
    assert {" ".join(text.split()) for text in [*AWKWARD, "<i>c3"]} <= set(thumbnails.texts)
    assert [source[:15] for source in thumbnails.sources] == ["data:image/jpeg"] * 4
    assert "![Latent mean by channel](data:image/svg+xml;base64," in shown["plots"]

    asset = definitions.resolve_assets_def(PREVIEWS)
    assert (asset.op.pool, asset.dependency_keys) == (GPU_POOL, {dg.AssetKey(["vgg", "training_set"])})


def test_counts_spreads_and_audit(project):
    project.dataset["preview_rows"] = 0
    rows = project.add_clips(2)
    write_clip(project.media / "long.mp4", 5, seconds=2.5, size=(64, 32), fps=10)
    project.write_clip("mute", 6, sound=False)
    project.write_captions([*rows, ("long", "a"), ("mute", "b"), ("lost", "c")])
    found = built(project)
    plots = {title: texts_of(svg)[1:] for title, svg in found.plots.items()}
    assert dict(zip(plots["Rows"][::2], plots["Rows"][1::2], strict=True)) == {
        "kept": "3",
        "no_audio": "1",
        "missing_file": "1",
    }
    assert plots["Length"] == ["1 to 2 s", "2", "2 to 4 s", "1"]
    assert plots["Size"] == ["48 x 32", "2", "64 x 32", "1"]
    assert plots["Frame rate"] == ["25 fps", "2", "10 fps", "1"]
    page = Page(found.report.read_text())
    assert page.after("Rejected", 2) == ["2", "40.0% of the input"]
    assert page.after("mute", 2) == ["no_audio", "the clip has no sound"]
    page.texts = page.texts[page.texts.index("Largest relative error") :]
    assert page.after("audio_latents", 3) == ["3", "0.0e+00", "1e-02"]
    assert page.after("float32 on CPU", 1) == ["3"]


def test_latents_are_set_against_the_version_before(project):
    project.dataset["preview_rows"] = 0
    project.add_clips(5)
    assert "no earlier version" in built(project).report.read_text()
    first, old = project.version().name, project.tensors()["mean"].astype(float)
    project.dataset["encoders"]["audio_latents"]["gain"] = 3.0
    found = built(project)
    page = Page(found.report.read_text())

    moved = np.abs(2 * old.mean((0, 1))) / old.std((0, 1), ddof=1)
    expected = f"Since {first}, the mean of channel {moved.argmax()} has moved furthest: by {moved.max():.2g}"
    assert any(text.startswith(expected) for text in page.texts)
    assert found.plots["Latent std by channel"].count("<polyline") == 2
    levels = old.mean(1)
    furthest = (((levels - levels.mean(0)) / levels.std(0)) ** 2).sum(1).argmax()
    assert page.after("Outliers", 4)[1::2] == [f"c{furthest}", f"caption {furthest}"]


@pytest.mark.parametrize(
    ("seconds", "limit"),
    [
        ({"video_latents": 100, "wait": 2, "decode": 900, "write": 5}, "Encoders"),
        ({"video_latents": 100, "wait": 60, "decode": 900, "write": 5}, "Decoding"),
        ({"video_latents": 10, "text_latents": 500, "wait": 20, "decode": 30}, "Decoding"),
        ({"video_latents": 52, "wait": 20, "decode": 2.7}, "Encoders"),
        ({"video_latents": 100, "wait": 2, "write": 300}, "Disk"),
        ({"text_latents": 3, "write": 1}, None),
        ({}, None),
    ],
)
def test_what_limited_the_speed(seconds, limit):
    features = [
        Namespace(asset="text_latents", inputs="caption"),
        Namespace(asset="video_latents", inputs="clip"),
    ]
    assert time_figures(Namespace(features=features, seconds=seconds))["limit"] == limit


@pytest.mark.parametrize(
    ("values", "count"), [([0.0, 0.0], 2), ([5.0], 1), ([None, 1.0, float("nan"), -2.0], 2), ([None], 0)]
)
def test_a_line_stays_inside_its_plot(values, count):
    line = ElementTree.fromstring(line_plot("title", {"v": values}, ("a", "b"))).find(".//{*}polyline")
    points = np.array(re.findall(r"([^ ,]+),([^ ,]+)", line.get("points")), float).reshape(-1, 2)
    assert len(points) == count
    assert ((points > 0) & (points < (340, 190))).all()
