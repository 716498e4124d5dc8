import logging
import multiprocessing
import random
import sys
import traceback

import pytest

from vg_assets.captions.discover import find_captions
from vg_assets.captions.match import match_media
from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.read import captions_stamp, read_captions
from vg_assets.errors import Reason, Rejection, VgAssetsError
from vg_assets.sources import remote
from vg_assets.sources.files import listing_stamp, open_local, stamp
from vg_assets_tests.captions.conftest import tar_bytes

CONTENT = random.Random(0).randbytes(300_000)
OPTIONS = CaptionOptions()
SECRET = "hunter2"


@pytest.fixture(params=["bucket", "site"])
def server(request):
    return request.getfixturevalue(request.param)


def fetch(url, cache, known_stamp=None):
    with open_local(url, known_stamp or stamp(url), cache) as path:
        return path.read_bytes()


def kept(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


def match(captions, media):
    return match_media(read_captions(captions, OPTIONS), media, "video", OPTIONS)


def test_only_a_changed_file_is_downloaded_again(server, tmp_path):
    url = server.put("a.MP4", CONTENT)
    assert fetch(url, tmp_path / "cache") == fetch(url, tmp_path / "cache") == CONTENT
    assert len(server.proxy.downloads) == 1
    assert [path.suffix for path in kept(tmp_path / "cache")] == [".mp4"]
    server.put("a.MP4", b"new")
    assert fetch(url, tmp_path / "cache") == b"new"


def test_a_dropped_connection_is_survived(server, tmp_path):
    url = server.put("a.mp4", CONTENT)
    server.proxy.drops = 2
    assert fetch(url, tmp_path / "cache") == CONTENT
    assert server.proxy.drops == 0


def test_a_download_that_never_ends_well_leaves_nothing(site, tmp_path):
    url = site.put("a.mp4", CONTENT)
    site.proxy.drops = 100
    with pytest.raises(Rejection) as caught:
        fetch(url, tmp_path / "cache")
    assert caught.value.reason == Reason.READ_ERROR
    assert kept(tmp_path / "cache") == []


def test_new_content_is_not_kept_under_an_old_stamp(server, tmp_path):
    url = server.put("a.mp4", CONTENT)
    old = stamp(url)
    server.put("a.mp4", b"new")
    with pytest.raises(Rejection, match="changed"):
        fetch(url, tmp_path / "cache", old)
    with pytest.raises(Rejection, match="missing_file"):
        fetch(f"{server.url}/gone.mp4", tmp_path / "cache", old)
    assert kept(tmp_path / "cache") == []


def test_a_server_that_sends_no_date_cannot_hide_a_change(site, tmp_path):
    site.dates = False
    assert fetch(site.put("a.mp4", b"one"), tmp_path / "cache") == b"one"
    assert fetch(site.put("a.mp4", b"two"), tmp_path / "cache") == b"two"


def test_forked_processes_share_a_cache_and_leave_the_parent_working(server, tmp_path):
    url = server.put("a.mp4", CONTENT)
    arguments = (url, tmp_path / "cache", stamp(url))
    with multiprocessing.get_context("fork").Pool(3) as pool:
        assert pool.starmap_async(fetch, [arguments] * 3).get(120) == [CONTENT] * 3
    assert len(kept(tmp_path / "cache")) == 1
    assert stamp(url) == arguments[2]


def test_rows_match_and_open(server, tmp_path):
    files = {"a #1 %20.mp4": b"a", "deep/é [b].mkv": b"bb"}
    for name, content in files.items():
        server.put(f"media/{name}", content)
    server.put("media2/c.mp4", b"another folder's")
    captions = server.put("rows.tsv", "id\tlabel\na #1 %20\tone\né [b]\ttwo\nc\tthree\n".encode())
    rows = match(captions, f"{server.url}/media")
    assert rows["reason"].tolist() == ["", "", "missing_file"]
    assert rows["size"].tolist() == [1, 2, 0]
    assert [fetch(row.location, tmp_path / "cache", row.stamp) for row in rows[:2].itertuples()] == [
        b"a",
        b"bb",
    ]


def test_sidecars_and_stamps(server, tmp_path):
    for name, content in {"a.mp4": b"a", "a.txt": b"a dog\n"}.items():
        server.put(f"media/{name}", content)
    media = f"{server.url}/media"
    assert find_captions(media) == media
    assert match(media, media)[["id", "caption", "size"]].values.tolist() == [["a", "a dog", 1]]
    read_captions(media, OPTIONS, tmp_path / "cache")
    downloads = len(server.proxy.downloads)
    read_captions(media, OPTIONS, tmp_path / "cache")
    assert len(server.proxy.downloads) == downloads

    of_media, of_captions = listing_stamp(media), captions_stamp(media)
    server.put("media/b.mp4", b"b")
    assert (listing_stamp(media) != of_media, captions_stamp(media) != of_captions) == (True, False)
    server.put("media/a.txt", b"a big dog")
    assert captions_stamp(media) != of_captions


def test_a_missing_folder_is_an_error(server):
    with pytest.raises(VgAssetsError, match="nowhere"):
        match(server.put("rows.csv", b"id,caption\na,one\n"), f"{server.url}/nowhere")


@pytest.mark.parametrize("table", [b"file,caption\na.mp4,one\nb.mp4,two\n", b"id,caption\na,one\nb,two\n"])
def test_a_web_folder_with_a_token_and_no_index(site, tmp_path, table):
    site.lists, site.token = False, SECRET
    site.put("media/a.mp4", b"a")
    site.put("media/metadata.csv", table)
    media = f"{site.url}/media?token={SECRET}"
    rows = match(find_captions(media), media)
    assert rows["reason"].tolist() == ["", "missing_file"]
    assert fetch(rows["location"][0], tmp_path / "cache") == b"a"
    assert SECRET not in rows.drop(columns="location").to_csv()
    assert listing_stamp(media) == listing_stamp(media)


@pytest.mark.parametrize(("column", "cut_off"), [("path", ".mp4"), ("id", "")])
def test_only_addresses_under_the_media_folder_are_opened(site, tmp_path, column, cut_off):
    site.token = SECRET
    inside, outside = (site.put(name, b"a") for name in ("media/a.mp4", "other/b.mp4"))
    captions = tmp_path / "rows.csv"
    captions.write_text(f"{column},text\n{inside}?token={SECRET},one\n{outside}?token={SECRET},two\n")
    rows = match(str(captions), f"{site.url}/media")
    assert rows["reason"].tolist() == ["", "missing_file"]
    assert rows["id"][0] == inside.removesuffix(cut_off)
    assert SECRET not in rows.drop(columns=["location", "_sought"]).to_csv()


def test_a_server_that_is_down_does_not_make_files_missing(site, tmp_path):
    (tmp_path / "rows.csv").write_text("file,caption\na.mp4,one\n")
    site.status = 503
    with pytest.raises(VgAssetsError, match=r"Cannot read .*503"):
        match(str(tmp_path / "rows.csv"), site.url)


@pytest.mark.parametrize("status", [401, 404, 500])
def test_no_credential_in_errors_or_logs(site, tmp_path, caplog, status):
    site.status = status
    url = f"http://me:{SECRET}@{site.proxy.address}/a.csv?token={SECRET}"
    caplog.set_level(logging.DEBUG)
    for action in (lambda: read_captions(url, OPTIONS), lambda: fetch(url, tmp_path, "remote:1:tag")):
        with pytest.raises((VgAssetsError, Rejection)) as caught:
            action()
        error = caught.value
        while error:
            assert SECRET not in "".join(traceback.format_exception(error))
            error = error.__context__
    assert SECRET not in caplog.text


def test_keys_in_an_s3_address_are_refused(bucket):
    with pytest.raises(VgAssetsError, match="in the environment") as caught:
        stamp(bucket.url.replace("//", f"//key:{SECRET}@") + "/a.mp4")
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(("scheme", "module", "extra"), [("s3", "s3fs", "s3"), ("gs", "gcsfs", "gcs")])
def test_a_missing_extra_names_the_command(monkeypatch, scheme, module, extra):
    import fsspec

    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(fsspec, "filesystem", lambda *args, **options: __import__(module))
    remote._file_system.cache_clear()
    with pytest.raises(VgAssetsError, match=rf"pip install 'vg-assets\[{extra}\]'"):
        stamp(f"{scheme}://bucket/a.mp4")


def test_an_unknown_scheme_is_refused():
    with pytest.raises(VgAssetsError, match="Cannot read nope:// addresses"):
        stamp("nope://a.mp4")


def test_a_glob_in_a_bucket(bucket):
    for name in ("b", "a", "[a]"):
        bucket.put(f"days/{name}.csv", f"id,text\n{name},x\n".encode())
    assert read_captions(f"{bucket.url}/days/?.csv", OPTIONS)["id"].tolist() == ["a", "b"]
    assert read_captions(f"{bucket.url}/days/[a].csv", OPTIONS)["id"].tolist() == ["[a]"]


@pytest.mark.parametrize("status", [401, 403, 429, 503])
def test_a_file_that_the_server_withholds_is_not_missing(site, status):
    site.put("a.mp4", b"a")
    site.refused = {"/b.mp4": status}
    rows = match(site.put("rows.csv", b"file,text\na.mp4,x\nb.mp4,y\n"), site.url)
    assert rows[["reason", "location", "stamp", "size"]].values.tolist()[1] == [
        "read_error",
        f"{site.url}/b.mp4",
        "",
        0,
    ]


def test_a_subfolder_that_cannot_be_listed_loses_no_row(site):
    for name in ("a.mp4", "a.txt", "p/b.mp4", "p/b.txt"):
        site.put(f"media/{name}", b"x")
    site.refused = {"/media/p/": 403}
    for captions in (f"{site.url}/media", site.put("rows.csv", b"id,text\na,x\nb,y\n")):
        with pytest.raises(VgAssetsError, match=r"Cannot list .*/media/p/"):
            match(captions, f"{site.url}/media")


@pytest.mark.parametrize("query", ["token={}", "any_name={}", "Expires=9{}&Signature=x"])
def test_a_renewed_token_downloads_nothing(site, tmp_path, query):
    url = site.put("a.mp4", CONTENT)
    fetch(f"{url}?{query.format('old')}", tmp_path / "cache")
    downloads = len(site.proxy.downloads)
    assert fetch(f"{url}?{query.format('new')}", tmp_path / "cache") == CONTENT
    assert len(site.proxy.downloads) == downloads
    assert stamp(f"{url}?take=1") != stamp(f"{url}?take=2")


def test_a_password_with_a_bare_slash_is_not_sent(site):
    with pytest.raises(VgAssetsError, match="%2F") as caught:
        stamp(f"http://me:x/{SECRET}@{site.proxy.address}/a.mp4")
    assert SECRET not in str(caught.value)


def test_remote_shards_are_downloaded_once(server, tmp_path):
    server.put("media/0.tar", tar_bytes({"a #1.mp4": b"clip", "a #1.txt": b"x"}))
    media, cache = f"{server.url}/media", tmp_path / "cache"
    [row] = match_media(read_captions(media, OPTIONS, cache), media, "video", OPTIONS, cache).itertuples()
    assert (row.caption, fetch(row.location, cache, row.stamp)) == ("x", b"clip")
    assert len(server.proxy.downloads) == 1
    assert stamp(row.location) == row.stamp
