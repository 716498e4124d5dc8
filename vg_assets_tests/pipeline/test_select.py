"""`exclude`, `filter` and `holdout`."""

import numpy as np
import pandas as pd
import pytest

from vg_assets.demo.clips import write_sound
from vg_assets.errors import VgAssetsError
from vg_assets.extract.readers import ReaderPool
from vg_assets.stages.select.stage import assign_splits
from vg_assets_tests.defs.runs import materialize
from vg_assets_tests.project import MEDIA_ASSETS, Project, toy

SCORES = """id,caption,score,floor,tag,nsfw,my note,width
c0,a dog,10,9,007,false,x,big
c1,a cat, 9.5 ,10,7,TRUE,,big
c2,two dogs,5e-1,0,b,0,x,small
c3,a bird,,1,b,no,x,small
"""


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("scored"), max_rejected=0)
    project.add_clips(4)
    project.write_clip("c2", 2, seconds=2.0)
    (project.folder / "train.tsv").write_text(SCORES)
    return project


def selected(project, condition, split="train"):
    project.dataset["filter"] = condition
    return project.plan(split).tables.selected


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("score >= 5", "01"),
        ("score >= '5'", "01"),
        ("score == 9.5", "1"),
        ("score > floor", "02"),
        ("score * 2 BETWEEN 1 AND 19", "12"),
        ("score is null or score < 1", "23"),
        ("tag = '007'", "0"),
        ("tag in ('b', '7')", "123"),
        ("floor in [9, 0]", "02"),
        ("floor not in (9, 0)", "13"),
        ("not nsfw", "023"),
        ("nsfw = true", "1"),
        ("caption like '%dog%' and length(label) < 6", "0"),
        ("contains(lower(caption), 'cat')", "1"),
        ("\"my note\" = ''", "1"),
        ("duration > 1.5 and fps = 25", "2"),
        ("width = 'big' and clip.width = 48", "01"),
    ],
)
def test_a_filter_keeps(scored, condition, ids):
    table = selected(scored, condition)
    assert table.rows["id"][table.good].tolist() == [f"c{number}" for number in ids]
    assert set(table.rejected["reason"]) == {"filtered"}
    assert table.rejected_share == 0


def test_an_empty_cell_is_named(scored):
    assert selected(scored, "score > 0").rejected["detail"].tolist() == ["score is empty"]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("scor > 1", "no column 'scor'. Did you mean 'score'"),
        ("tag > 5", r"tag is 'b', which is not a number, at c2 \(.*train.tsv, line 4\)"),
        ('tag = "b"', "Text goes in single quotes"),
        ("score >", "syntax error"),
        ("fps", "true or false"),
        ("true; select 1", "one condition"),
        ("true from 'train.tsv'", "one condition"),
        ("true union select true", "one condition"),
        ("id in (select * from read_text('train.tsv'))", "cannot use subquery"),
        ("getenv('HOME') = ''", "cannot use getenv"),
        ("id.getenv() = ''", "cannot use getenv"),
    ],
)
def test_a_mistake_in_a_filter_is_named(scored, condition, message):
    with pytest.raises(VgAssetsError, match=message):
        selected(scored, condition)


def test_rows_that_are_left_out_are_never_encoded_and_count_toward_no_limit(project, monkeypatch):
    monkeypatch.setattr("vg_assets.extract.index_worker.is_settled", lambda stamp: True)
    project.dataset |= {"max_rejected": 0, "filter": "caption != 'caption 1'"}
    project.write_captions([*project.add_clips(4), ("absent", "a"), ("gone", "caption 1")])
    (project.folder / "vgg.excluded.txt").write_bytes(b"\xef\xbb\xbfc2 \r\n\r\nabsent\ta\r\nunknown")
    assert project.build() == {"text_latents": 3, **dict.fromkeys(MEDIA_ASSETS, 2)}
    assert project.rejected() == {
        "c1": "filtered",
        "c2": "excluded",
        "absent": "excluded",
        "gone": "filtered",
    }

    monkeypatch.delattr(ReaderPool, "submit")
    project.dataset["filter"] += " and id != 'c0'"
    assert project.build() == {}
    assert project.table()["id"].tolist() == ["c3"]


def test_exclude_takes_windows_and_whole_files(tmp_path):
    encoders = {asset: toy(asset) for asset in ("text_latents", "audio_latents")}
    project = Project(tmp_path, recipe="mmaudio-audio-16k", encoders=encoders, exclude="drop.txt")
    for seed, name in enumerate("ab"):
        write_sound(project.media / f"{name}.flac", seed, seconds=17, sample_rate=8000)
    project.write_captions([("a", "one"), ("b", "two")])
    with pytest.raises(VgAssetsError, match=r"there is no .*drop.txt"):
        project.build()
    (tmp_path / "drop.txt").write_text("a_0\nb\n", encoding="utf-16")
    with pytest.raises(VgAssetsError, match="not UTF-8"):
        project.build()
    (tmp_path / "drop.txt").write_text("a_0\nb\n")
    project.build()
    assert project.table()["id"].tolist() == ["a_1"]


def test_holdout_keeps_a_files_captions_and_copies_together(project):
    rows = project.add_clips(8)
    for number in range(8):
        project.write_clip(f"copy{number}", number)
    project.write_captions([*rows, *((f"copy{number}", "a") for number in range(8)), ("c0", "again")])
    project.dataset |= {"splits": {}, "captions": "train.tsv", "holdout": {"val": 0.5}, "max_rejected": 0}
    project.build()
    assert materialize(project, "val").success
    train, val = (project.table(split=split)["id"] for split in ("train", "val"))
    assert len(train) + len(val) == 17
    assert set(train.str[-1]).isdisjoint(val.str[-1])
    assert project.rejected() == project.rejected("val") == {}


def test_no_row_changes_sides_as_the_set_or_the_holdout_grows():
    groups = pd.Series([f"clip {number}" for number in range(20_000)])
    sides = assign_splits(groups, {"val": 0.05, "test": 0.3})
    np.testing.assert_allclose([(sides == name).mean() for name in ("val", "test")], [0.05, 0.3], rtol=0.1)
    assert (assign_splits(groups[::-7], {"val": 0.05, "test": 0.3}) == sides[::-7]).all()
    assert ((assign_splits(groups, {"val": 0.05}) == "val") == (sides == "val")).all()


def test_each_day_may_bring_a_caption_file(project):
    project.add_clips(3)
    (days := project.folder / "days").mkdir()
    (days / "2.csv").write_text("id,caption\nc0,a\n")
    project.dataset |= {"splits": {}, "captions": ["days/*.csv", "more.jsonl"]}
    (project.folder / "more.jsonl").write_text('{"id": "c1", "caption": "b"}\n')
    project.build()
    (days / "1.csv").write_text("caption,id\nc,c2\n")
    assert project.build() == dict.fromkeys(("text_latents", *MEDIA_ASSETS), 1)
    rows = pd.read_parquet(project.current() / "rows.parquet")
    assert rows["caption_file"].tolist() == [
        str(days / "2.csv"),
        str(project.folder / "more.jsonl"),
        str(days / "1.csv"),
    ]
