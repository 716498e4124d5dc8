import json

import pandas as pd
import pytest

from vg_assets.captions.match import match_media
from vg_assets.captions.options import CaptionOptions
from vg_assets.errors import VgAssetsError

TWO_CUTS = [["a_0-6", "x", 0, 6], ["a_6-12", "y", 6, 12]]


def cuts(rows):
    assert set(rows["reason"]) == {""}
    return rows[["id", "caption", "start", "end"]].fillna(-1).values.tolist()


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        *[
            (names, "6\t12")
            for names in (
                "time_start\ttime_end",
                "clipStart\tclipEnd",
                "Start (s)\tStop (s)",
                "onset\toffset",
                "from\tto",
                "in_point\tout_point",
                "begin_time_in_seconds\tend_time_in_seconds",
                "tstart\ttend",
            )
        ],
        ("time_start\ttime_end", "6e0\t1.2E+01"),
        ("start_ms\tend_ms", "6000\t12000"),
        ("start\tduration", "6\t6"),
        ("offset\tduration", "6\t6"),
        ("start_timestamp\tstop_timestamp\tstart_frame\tstop_frame", "00:00:06.00\t00:00:12.00\t150\t300"),
        ("timestamp", "['0:00:06.000', '0:00:12.000']"),
        ("segment", "[6, 12]"),
        ("anything", "00:06 - 00:12"),
        ("start_end", "6-12"),
    ],
)
def test_times_are_used(read, names, cells):
    assert cuts(read(f"file\ttext\t{names}\na.mp4\ty\t{cells}\n")) == TWO_CUTS[1:]


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("start_frame\tend_frame", "150\t300"),
        ("action_start\taction_end", "6\t12"),
        ("clip_start\tclip_end\tsegment_start\tsegment_end", "6\t12\t0\t5"),
        ("start\taction_end", "6\t12"),
        ("cut", "[0, 100]"),
        ("segments", '[{"start": 0, "end": 2, "text": "hello"}]'),
        ("timestamps", "[[6 s, 12 s]]"),
    ],
)
def test_times_in_doubt_are_named(read, names, cells):
    text = f"file\ttext\t{names}\na.mp4\tx\t{cells}\n"
    with pytest.raises(VgAssetsError, match=f"'{names.split()[0]}'.* may give a cut's start and end"):
        read(text)
    assert cuts(read(text, columns={"start": None, "end": None})) == [["a", "x", -1, -1]]


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("from\tto", "en\tfr"),
        ("start_date\tend_date", "2020\t2021"),
        ("timestamp\tduration", "2020-01-05 10:00\t12"),
        ("resolution\tsignal_to_noise\tlength_in_s", "[480, 640]\t3\t4"),
    ],
)
def test_other_columns_are_no_times(read, names, cells):
    assert cuts(read(f"file\ttext\t{names}\na.mp4\tx\t{cells}\n")) == [["a", "x", -1, -1]]


@pytest.mark.parametrize(
    "document",
    [
        {"a": {"duration": 12, "timestamps": [[0, 6], [6, 12]], "sentences": ["x", "y"]}},
        [{"id": "a", "start": [0, 6], "end": [6, 12], "text": ["x", "y"]}],
        {"database": {"a": {"notes": [{"segment": [0, 6], "text": "x"}, {"segment": [6, 12], "text": "y"}]}}},
        {"a": [{"start": 0, "end": 6, "text": "x"}, {"start": 6, "end": 12, "text": "y"}]},
    ],
)
def test_lists_of_cuts_in_json(read, document):
    assert cuts(read(json.dumps(document))) == TWO_CUTS


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_list_cells(read, name):
    spans = [["0:00:00.000", "0:00:06.000"], ["0:00:06.000", "0:00:12.000"]]
    table = pd.DataFrame(
        {
            "videoID": ["a", "b"],
            "timestamp": [spans] * 2,
            "caption": [["x", "y"], ["z"]],
            "n": [[0.5, 2.5], []],
        }
    )
    rows = read(table.to_csv(index=False) if name == "t.csv" else table.to_parquet(), name)
    assert cuts(rows[:2]) == TWO_CUTS
    assert rows["extra.n"][:2].tolist() == ["0.5", "2.5"]
    assert rows["line"][0] == rows["line"][1]
    assert rows["detail"][2].endswith("it lists 2 cuts, and captions for 1")


@pytest.mark.parametrize(
    ("name", "file", "expected"),
    [
        ("a", "a.mp4", [30, 40]),
        ("a", "juggling/a_000030_000040.mp4", [-1, -1]),
        ("a", "Ya_30.000_40.000.mp4", [-1, -1]),
        ("a.mp4", "a_30000-40000.mp4", [-1, -1]),
        ("a_30_40.mp4", "a_30_40.mp4", [-1, -1]),
        ("a", "a_000030.mp4", [0, 10]),
        ("a", "a_000030_000045.mp4", None),
        ("a", "a_30.mp4", None),
    ],
)
def test_files_named_for_their_cut(read, write, tmp_path, name, file, expected):
    write({f"media/{file}": "", "media/b.mp4": ""})
    rows = read(f"id,text,time_start,time_end\n{name},x,30,40\nb,y,1,2\n")
    rows = match_media(rows, str(tmp_path / "media"), "video", CaptionOptions())
    assert rows["location"][0] == (f"{tmp_path}/media/{file}" if expected else "")
    assert rows[["start", "end"]].fillna(-1).values.tolist() == [expected or [30, 40], [1, 2]]
