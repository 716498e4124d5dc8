import os
import subprocess
import sys

import pytest

from vg_assets.captions.match import match_media
from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.read import read_captions
from vg_assets.errors import VgAssetsError
from vg_assets.sources.files import stamp


@pytest.fixture
def match(write, tmp_path):
    """Match one column of names to files under `videos`."""

    def match(column, names, files, kind="video", captions="rows.tsv", **settings):
        options = CaptionOptions(**settings)
        write({f"videos/{name}": "clip" for name in files})
        text = f"{column}\tlabel\n" + "".join(f"{name.format(root=tmp_path)}\tx\n" for name in names)
        return match_media(
            read_captions(write({captions: text}), options), str(tmp_path / "videos"), kind, options
        )

    return match


@pytest.mark.parametrize(
    ("column", "names", "files", "settings", "expected"),
    [
        (
            "id",
            ["a", "b", "c"],
            ["a.MOV", "a.txt", "a.wav", "b.jpg", "c.1.mp4"],
            {},
            ["a.MOV", *["missing_file"] * 2],
        ),
        ("id", ["a", "b"], ["a.mp4", "a.mkv", "b.mp4"], {}, ["bad_row", "b.mp4"]),
        (
            "id",
            ["a", "b", "c"],
            ["p/a.mp4", "q/a.mp4", "p/b.mp4", "c.mp4"],
            {},
            ["bad_row", "p/b.mp4", "c.mp4"],
        ),
        ("id", ["a", "b"], ["a.mp4", "a.jpg", "b.jpg"], {"kind": "video_or_image"}, ["a.mp4", "b.jpg"]),
        ("id", ["a", "b"], ["a.mp4", "a.flac", "b.mp4"], {"kind": "sound"}, ["a.flac", "b.mp4"]),
        ("id", ["a.mp4", "*", " b "], ["a.mp4", "b.mp4"], {}, ["a.mp4", "missing_file", "b.mp4"]),
        (
            "file",
            ["a.mp4", "b.mp4", "c.mp4"],
            ["a.mp4", "p/b.mp4", "c.mkv"],
            {},
            ["a.mp4", *["missing_file"] * 2],
        ),
        ("file", ["a.mp4"], ["p/a.mp4"], {}, ["p/a.mp4"]),
        (
            "file",
            ["p\\a.mp4", "./b.mp4", "c.odd"],
            ["p/a.mp4", "b.MP4", "c.odd"],
            {},
            ["p/a.mp4", "b.MP4", "c.odd"],
        ),
        ("file", ["\u00e9.mp4"], ["e\u0301.mp4"], {}, ["e\u0301.mp4"]),
        ("file", ["videos/a.mp4", "../videos/b.mp4"], ["a.mp4", "b.mp4"], {}, ["a.mp4", "../videos/b.mp4"]),
        (
            "file",
            ["{root}/videos/a.mp4", "/gone/videos/b.mp4"],
            ["a.mp4", "b.mp4"],
            {},
            ["a.mp4", "missing_file"],
        ),
        ("file", ["/old/videos/p/a.mp4"], ["p/a.mp4", "a.mp4"], {}, ["p/a.mp4"]),
        (
            "file",
            ["1.mp4"],
            ["train/1.mp4", "test/1.mp4"],
            {"captions": "videos/test/rows.tsv"},
            ["test/1.mp4"],
        ),
        ("file", ["1.mp4"], ["p/1.mp4", "1.mp4"], {"path_prefix": "p"}, ["p/1.mp4"]),
        ("file", ["", "a.mp4"], ["a.mp4"], {}, ["bad_row", "a.mp4"]),
    ],
)
def test_matching(match, tmp_path, column, names, files, settings, expected):
    rows = match(column, names, files, **settings)
    found = [row.reason or row.location.removeprefix(f"{tmp_path}/videos/") for row in rows.itertuples()]
    assert found == expected
    for row in rows.itertuples():
        assert (row.size, row.stamp) == ((0, "") if row.reason else (4, stamp(row.location)))


def test_an_absolute_path_may_lie_outside_the_media_folder(match, write):
    other = write({"other/a.mp4": "clip"})
    assert match("path", [other], ["a.mp4"])["location"].tolist() == [other]


def test_nothing_matched(match):
    with pytest.raises(VgAssetsError, match=r"Sought: 'a', 'b'\nFound: 'a_01.mp4'"):
        match("id", ["a", "b"], ["a_01.mp4", "notes.txt"])


def test_a_missing_folder(read, tmp_path):
    with pytest.raises(VgAssetsError, match="nowhere: No such file"):
        match_media(read("id,text\na,x\n"), str(tmp_path / "nowhere"), "video", CaptionOptions())


def test_no_usable_row(read, tmp_path):
    with pytest.raises(VgAssetsError, match="line 2: the caption is empty"):
        match_media(read("id,text\na,\n"), str(tmp_path), "video", CaptionOptions())


@pytest.mark.parametrize(("column", "name"), [("id", "a"), ("file", "latest/a.mp4"), ("file", "latest/a")])
def test_a_link_to_a_folder_gives_no_second_file(match, write, tmp_path, column, name):
    write({"videos/day9/a.mp4": ""})
    (tmp_path / "videos/latest").symlink_to("day9")
    assert match(column, [name], ["b.mp4"])["location"].tolist() == [f"{tmp_path}/videos/day9/a.mp4"]


def test_files_in_a_closed_folder_are_not_missing(write, tmp_path):
    write({"t.csv": "file,text\na.mp4,x\np/b.mp4,y\n", "m/a.mp4": "", "m/p/b.mp4": ""})
    (tmp_path / "m/p").chmod(0)
    code = (
        "from vg_assets.captions.match import *; from vg_assets.captions.read import *; o = CaptionOptions();"
        f"rows = match_media(read_captions('{tmp_path}/t.csv', o), '{tmp_path}/m', 'video', o);"
        "print(*rows.loc[1, ['reason', 'location']])"
    )
    as_user = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    printed = subprocess.check_output([*as_user, sys.executable, "-c", code], text=True)
    (tmp_path / "m/p").chmod(0o700)
    assert printed == f"read_error {tmp_path}/m/p/b.mp4\n"
