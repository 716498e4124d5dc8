import pytest

from vg_assets.captions.match import match_media
from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.read import captions_stamp, describe, read_captions
from vg_assets.errors import VgAssetsError

OPTIONS = CaptionOptions()
DAYS = {
    "[1] set/day2.jsonl": '{"file": "b.mp4", "text": "y", "n": 5}\n{"file": "a.mp4", "text": "x"}\n',
    "[1] set/day1.csv": "file,caption\n\na.mp4,x\n",
}


def test_rows_know_their_file_and_line_and_repeats_count_across_files(write, tmp_path):
    write(DAYS)
    rows = read_captions(f"{tmp_path}/[1] set/day*", OPTIONS)
    rows["caption_file"] = rows["caption_file"].str.removeprefix(f"{tmp_path}/[1] set/")
    assert rows[["id", "caption_file", "line", "extra.n", "reason"]].values.tolist() == [
        ["a", "day1.csv", 3, "", ""],
        ["b", "day2.jsonl", 1, "5", ""],
        ["a", "day2.jsonl", 2, "", "duplicate_row"],
    ]
    files = [str(tmp_path / name) for name in DAYS]
    assert read_captions(files, CaptionOptions(use_num=1))["id"].tolist() == ["b"]
    assert describe(files, OPTIONS).count("\n") == 3


def test_a_sidecar_is_its_rows_caption_file(write, tmp_path):
    sidecar = write({"p/a.txt": "x"})
    assert read_captions(str(tmp_path), OPTIONS)[["caption_file", "line"]].values.tolist() == [[sidecar, 0]]


def test_a_glob_sees_new_files_but_no_output_and_must_match(write, tmp_path):
    write(DAYS)
    pattern = f"{tmp_path}/**/*.csv"
    before = captions_stamp(pattern)
    write({"out/.store/format.json": "{}", "out/index.csv": "id,text\nc,z\n"})
    assert captions_stamp(pattern) == before
    write({"day3.csv": "id,text\nc,z\n"})
    assert captions_stamp(pattern) != before
    with pytest.raises(VgAssetsError, match=r"No file matches .*\*\.tsv"):
        read_captions(f"{tmp_path}/*.tsv", OPTIONS)


@pytest.mark.parametrize(("clips", "second"), [(["a.mp4"], "duplicate_row"), (["p/a.mp4", "q/a.mp4"], "")])
def test_equal_rows_in_two_folders_repeat_only_if_they_mean_one_file(write, tmp_path, clips, second):
    write(dict.fromkeys(["p/t.csv", "q/t.csv", *clips], "file,text\na.mp4,x\n"))
    rows = match_media(read_captions(f"{tmp_path}/*/t.csv", OPTIONS), str(tmp_path), "video", OPTIONS)
    assert rows["reason"].tolist() == ["", second]
