import pytest

from vg_assets.captions.discover import find_captions
from vg_assets.captions.match import match_media
from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.read import captions_stamp, read_captions
from vg_assets.errors import Rejection, VgAssetsError
from vg_assets.sources.files import listing_stamp, open_local, stamp
from vg_assets_tests.captions.conftest import tar_bytes

SHARD = tar_bytes({"./1.mp4": b"one", "./1.txt": b"x\n", "./1.json": b'{"caption": "no"}', "./._1.txt": b""})


@pytest.fixture
def rows_of(write, tmp_path):
    """Write the files, and match the captions at `where` to tmp_path/media."""

    def rows_of(files, where="media", kind="video", media="media", **settings):
        write(files)
        options, media = CaptionOptions(**settings), str(tmp_path / media)
        rows = read_captions(str(tmp_path / where), options, None, kind, media)
        return match_media(rows, media, kind, options)

    return rows_of


def outcomes(rows):
    return [(row.id, row.reason or row.caption) for row in rows.itertuples()]


@pytest.mark.parametrize(
    ("names", "settings", "expected"),
    [
        ("a.txt a.mp4 b.mp4 b.jpg c.jpg", {}, ["b"]),
        ("a.txt a.mp4 a.jpg b.mp4 b.jpg c.jpg", {"kind": "video_or_image"}, ["b", "c"]),
        ("a.mp4.txt a.mp4 b.mp4 b.mkv", {}, ["b.mkv", "b.mp4"]),
        ("a.txt p/a.mp4 p/b.mp4", {}, ["b"]),
        ("../texts/a.txt a.mp4 p/b.mp4", {"where": "texts"}, ["p/b"]),
        ("train/a.txt train/a.mp4 train/b.mp4 val/c.mp4", {"where": "media/train"}, ["b"]),
    ],
)
def test_clips_without_a_sidecar(rows_of, names, settings, expected):
    files = {f"media/{name}": "x" for name in names.split()}
    rows = rows_of(files, **settings)
    assert outcomes(rows) == [("a", "x"), *((name, "no_caption") for name in expected)]
    assert rows["stamp"].tolist() == [stamp(location) for location in rows["location"]]
    filled = rows_of(files, default_caption="y", **settings)
    assert outcomes(filled) == [("a", "x"), *((name, "y") for name in expected)]


def test_a_table_need_not_name_every_clip(rows_of):
    files = {"t.csv": "id,text\na,x\n", "media/a.mp4": "", "media/b.mp4": ""}
    assert outcomes(rows_of(files, "t.csv", default_caption="y")) == [("a", "x")]


def test_a_folder_with_no_captions(rows_of):
    with pytest.raises(VgAssetsError, match="default_caption"):
        rows_of({"media/a.mp4": "", "media/p/b.mov": ""})
    assert outcomes(rows_of({"media/c.log": ""}, default_caption="y")) == [("a", "y"), ("p/b", "y")]
    with pytest.raises(VgAssetsError, match=r"Name the caption file: metadata\.csv"):
        rows_of({"media/metadata.csv": ""}, default_caption="y")


@pytest.mark.parametrize("where", ["media", "media/*.tar"])
def test_shards_are_read_in_place(rows_of, tmp_path, where):
    second = tar_bytes({"1.mkv": b"two", "1.json": b'{"caption": "y"}', "p/2.mp4": b"three"})
    rows = rows_of({"media/0.tar": SHARD, "media/1.tar": second, "media/0_stats.json": "{}"}, where)
    assert outcomes(rows) == [("0.tar/1", "x"), ("1.tar/1", "y"), ("1.tar/p/2", "no_caption")]
    assert rows["caption_file"][0] == f"{tmp_path}/media/0.tar/1.txt"
    for row, content in zip(rows.itertuples(), [b"one", b"two", b"three"], strict=True):
        with open_local(row.location, stamp(row.location), tmp_path / "cache") as path:
            assert (path.read_bytes(), row.size, row.stamp) == (content, len(content), stamp(row.location))
    assert find_captions(str(tmp_path / "media")) == str(tmp_path / "media")
    assert not (tmp_path / "cache").exists()


def test_a_table_names_members_and_a_shard_may_be_the_media(rows_of):
    files = {"media/0.tar": SHARD, "t.csv": "key,text\n1,z\n"}
    assert outcomes(rows_of(files, "t.csv")) == [("1", "z")]
    assert outcomes(rows_of(files, "media/0.tar", media="media/0.tar")) == [("0.tar/1", "x")]


def test_a_changed_shard_is_noticed(rows_of, write, tmp_path):
    [row], media = rows_of({"media/0.tar": SHARD}).itertuples(), str(tmp_path / "media")
    of_captions, of_media = captions_stamp(media), listing_stamp(media)
    write({"media/0.tar": SHARD + bytes(512)})
    assert captions_stamp(media) != of_captions
    assert listing_stamp(media) != of_media
    with pytest.raises(Rejection, match="changed"), open_local(row.location, row.stamp, tmp_path):
        pytest.fail("opened")


@pytest.mark.parametrize("length", [0, 514, 1024, 2100])
def test_a_shard_that_is_cut_off_loses_no_row_in_silence(rows_of, length):
    with pytest.raises(VgAssetsError, match=r"1\.tar/?: it is cut off"):
        rows_of({"media/0.tar": SHARD, "media/1.tar": SHARD[:length]})


def test_a_backup_beside_its_clips_adds_no_row(rows_of):
    assert outcomes(rows_of({"media/0.tar": SHARD, "media/p/1.mp4": "", "media/p/1.txt": "x"})) == [
        ("p/1", "x")
    ]


def test_a_glob_of_sidecars_is_told_to_name_their_folder(rows_of):
    with pytest.raises(VgAssetsError, match="give its folder"):
        rows_of({"media/a.mp4": "", "media/a.txt": "a dog, barking"}, "media/*.txt")


def test_a_compressed_shard_is_named(rows_of):
    with pytest.raises(VgAssetsError, match=r"0\.tar\.gz is compressed"):
        rows_of({"media/0.tar.gz": ""})
