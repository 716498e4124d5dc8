"""The explorer's answers, without a browser."""

import base64
import html
import io
import multiprocessing
import re
import shutil
import tarfile

import av
import numpy as np
import pytest
from starlette.testclient import TestClient

from vg_assets.demo.clips import write_sound
from vg_assets.errors import VgAssetsError
from vg_assets.explorer.app import explorer_app
from vg_assets.media.write import write_video
from vg_assets.store.gc import collect_garbage
from vg_assets_tests.explorer.sets import ODD_ID, CroppedVideo, two_versions
from vg_assets_tests.project import ROOT, Project, toy
from vg_assets_tests.review.test_previews import built, frames_of
from vg_assets_tests.review.test_report import AWKWARD, Page

CURRENT = "/explore/vgg/train/current"
OURS = {"Origin": "http://localhost:8000"}


def client_of(config_file):
    return TestClient(explorer_app(config_file), base_url="http://localhost:8000")


@pytest.fixture(scope="module", autouse=True)
def no_decoder_is_left():
    before = set(multiprocessing.active_children())
    yield
    for child in set(multiprocessing.active_children()) - before:
        child.kill()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return two_versions(tmp_path_factory.mktemp("explorer"))


@pytest.fixture(scope="module")
def client(shared):
    return client_of(shared.config_file)


def ids(response):
    assert response.status_code == 200, response.text[-500:]
    return list(map(html.unescape, re.findall(r'<td class="id"><a[^>]*>(.*?)</a>', response.text, re.S)))


def media(response, kind):
    found = re.findall(rf'src="data:{kind}/\w+;base64,([^"]*)"', response.text)
    return [io.BytesIO(base64.b64decode(each)) for each in found]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("status=rejected", ["broken", "lost"]),
        ("status=kept&sort=aesthetic&descending=1", ["c1", "c0", ODD_ID, "wide"]),
        ("bucket=5x32x48&sort=width&descending=1", ["wide", "c0", ODD_ID, "c1"]),
        ("search=50%25", [ODD_ID]),
        ("search=.*", []),
        ("search=' OR 1=1 --", []),
        ("search=مشهد", [ODD_ID]),
        ("column=aesthetic&test=is&value=", ["wide"]),
        ("column=aesthetic&test=at+most&value=9.5&column=status&test=is+not&value=kept", ["broken", "lost"]),
        ("column=path&test=contains&value=WIDE", ["wide"]),
        ("page=99&status=missing_file&all_columns=1", ["lost"]),
    ],
)
def test_queries(client, query, expected):
    assert ids(client.get(f"{CURRENT}?{query}")) == expected


def test_a_caption_files_columns_are_filtered_as_shown_and_are_not_taken_for_ours(project):
    project.add_clips(2)
    lines = ["id,label,rate,crop,status,take", "c0,a,29.97002997,tight,ok,007", "c1,b,29.98,loose,ok,7"]
    (project.folder / "train.csv").write_text("\n".join(lines))
    project.dataset["splits"] = {"train": "train.csv"}
    project.build()
    client = client_of(project.config_file)
    for column, value in {"rate": "29.97", "extra.crop": "tight", "take": "007"}.items():
        assert ids(client.get(f"{CURRENT}?status=kept&column={column}&test=is&value={value}")) == ["c0"]
    assert len(media(client.get(f"{CURRENT}/rows/0/preview"), "video")) == 3


def test_a_running_build_keeps_the_gpu(client, shared, monkeypatch):
    def refuse(factory, *arguments):
        raise VgAssetsError(f"is_building={arguments[-1]}")

    monkeypatch.setattr("vg_assets.explorer.children.Child", refuse)
    assert "is_building=False" in client.post(f"{CURRENT}/rows/0/reconstruction", headers=OURS).text
    with shared.plan().split.store.in_use():
        assert "is_building=True" in client.post(f"{CURRENT}/rows/0/reconstruction", headers=OURS).text


def test_a_clip_in_a_tar_shard(project):
    project.add_clips(1)
    with tarfile.open(project.media / "shard.tar", "w") as shard:
        shard.add(project.media / "c0.mp4", "c0.mp4")
    (project.media / "c0.mp4").unlink()
    project.build()
    assert len(media(client_of(project.config_file).get(f"{CURRENT}/rows/0/preview"), "video")) == 3


def test_every_row_is_on_one_page(client, monkeypatch):
    monkeypatch.setattr("vg_assets.explorer.version_pages.PAGE_ROWS", 4)
    first = client.get(f"{CURRENT}?sort=id")
    following = html.unescape(re.search(r'rel="next" href="(.*?)"', first.text)[1])
    assert (ids(first), ids(client.get(following))) == ([ODD_ID, "broken", "c0", "c1"], ["lost", "wide"])


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        (f"{CURRENT}?sort=widht", 400, "Did you mean 'width'?"),
        (f"{CURRENT}?column=width&test=is&value=1+1", 400, "'1 1' is not one"),
        (f"{CURRENT}?column=width&test=like&value=1", 400, "There is no test 'like'"),
        (f"{CURRENT}?search={'a+' * 21}", 400, "at most 20 words"),
        (f"{CURRENT}/rows/6", 404, "has no row 6"),
        ("/explore/vgg/train/v9", 404, "has no version v9"),
        ("/explore/vgg/train/v1/report", 404, "has no report"),
        ("/explore/vgg/%2E%2E/current", 404, "has no split"),
        ("/explore/.store/features", 404, "has no split"),
    ],
)
def test_a_wrong_address_gets_its_cause(client, path, status, message):
    response = client.get(path)
    assert (response.status_code, message in html.unescape(response.text)) == (status, True)


def test_another_configs_dataset_in_the_same_output_is_not_served(shared, tmp_path):
    (other := tmp_path / "vg_assets.yaml").write_text(shared.config_file.read_text().replace("vgg:", "mine:"))
    client = client_of(other)
    assert client.get(CURRENT).status_code == 404
    assert "Not built yet" in client.get("/explore/mine/train").text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (OURS, 303),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, 303),
        ({"Host": "[::1]:9", "Origin": "http://[::1]:9"}, 303),
        ({"Origin": "http://localhost:8001"}, 403),
        ({"Sec-Fetch-Site": "same-site", **OURS}, 403),
        ({"Origin": "null"}, 403),
        ({}, 403),
        ({"Host": "localhost.other.example", "Origin": "http://localhost.other.example"}, 403),
    ],
)
def test_only_our_own_pages_may_write(client, headers, status):
    response = client.post(f"{CURRENT}/rows/0/include", headers=headers, follow_redirects=False)
    assert response.status_code == status


def test_the_preview_is_what_was_encoded(client, shared):
    response = client.get(f"{CURRENT}/rows/2/preview")
    source, seen = map(frames_of, media(response, "video"))
    assert (source.shape, seen.shape) == ((36, 32, 96, 3), (5, 32, 48, 3))
    stored = shared.tensors()["5x32x48/mean"][int(shared.table()["bucket_row"][2])]
    encoded = (stored[:, 0].transpose(1, 2, 0) + 1) * 127.5
    assert np.abs(seen[0] - encoded).mean() < 5
    assert np.abs(source[:, :, 24:72] - encoded).mean(axis=(1, 2, 3)).argmin() in (12, 13), (
        "the cut is at 1 s"
    )


def test_black_bars_count_in_the_crop(project):
    own = {
        "text_latents": toy("text_latents"),
        "video_latents": {"encoder": f"{__name__}:{CroppedVideo.__name__}"},
    }
    project.dataset.update(
        recipe="wan", frames=5, height=32, width=48, encoders=own, crop_bars=True, preview_rows=0
    )
    frames = np.zeros((24, 128, 192, 3), np.uint8)
    frames[:, 32:96] = np.random.default_rng(0).integers(100, 256, (24, 64, 192, 3))
    write_video(project.media / "film.mp4", frames, 24)
    project.write_captions([("film", "a film")])
    assert Page(built(project).report.read_text()).after("Cropped", 1)[0][:2] in ("75", "76", "77")
    response = client_of(project.config_file).get(f"{CURRENT}/rows/0/preview")
    box = re.search(r"left: (.*?)%; top: (.*?)%; width: (.*?)%; height: (.*?)%", response.text).groups()
    assert list(map(float, box)) == pytest.approx([25, 25, 50, 50], abs=2.5)
    assert frames_of(media(response, "video")[1]).mean(axis=(0, 2, 3)).min() > 100


def test_a_window_of_sound_is_marked_and_heard(project):
    own = {asset: toy(asset) for asset in ("text_latents", "audio_latents")}
    project.dataset.update(recipe="mmaudio-audio-16k", encoders=own)
    write_sound(project.media / "tune.flac", 0, seconds=17, sample_rate=16000)
    project.write_captions([("tune", "a tune")])
    project.build()
    client = client_of(project.config_file)
    assert ids(client.get(CURRENT)) == ["tune_0", "tune_1"]
    response = client.get(f"{CURRENT}/rows/1/preview")
    assert "audio_latents: 8.90 to" in response.text
    source, heard = (
        np.concatenate([frame.to_ndarray()[0] for frame in av.open(file).decode(audio=0)])
        for file in media(response, "audio")
    )
    rate = 16000 / project.version().manifest.entry("audio_latents").input["sample_rate"]
    assert np.corrcoef(source[32000 :: int(rate)][: len(heard)], heard)[0, 1] > 0.9


def test_old_versions_changed_files_and_a_moved_folder(project):
    project.add_clips(2)
    project.write_captions(list(zip(["c0", "c1", "<i>lost", "c0"], AWKWARD, strict=True)))
    project.build()
    project.write_clip("c1", 7)
    project.build()
    collect_garbage(project.plan().split.store)
    project.media.rename(project.folder / "moved")
    project.dataset["media"] = "moved"
    client, old = client_of(project.save()), "/explore/vgg/train/v1"
    assert ids(client.get(old)) == ["c0", "c1", "c0", "<i>lost"]
    for path in (old, f"{old}/rows/1", f"{old}/rows/3", "/explore/vgg/train?old=v2&new=v1"):
        text = client.get(path).text
        assert not Page(text).tags & {"i", "u"}
        assert "<img src=x" not in text
        assert text.count("<script") == 1
    assert len(media(client.get(f"{old}/rows/0/preview"), "video")) == 3
    changed = client.get(f"{old}/rows/1/preview")
    assert ("has changed since this version" in changed.text, media(changed, "video")) == (True, [])
    assert client.get(f"{old}/rows/1/thumbnail").status_code == 204
    assert "another file or cut" in client.get(f"{old}/rows/1/versions").text
    assert "is packed" in client.post(f"{old}/rows/0/reconstruction", headers=OURS).text

    (project.current() / "index.tsv").write_text("id\n")
    assert "to repair the set" in client.get(CURRENT).text
    assert "its tables are damaged" in client.get(f"{old}/rows/1/versions").text


def test_a_set_of_format_1(tmp_path):
    folder = shutil.copytree(ROOT / "vg_assets_tests/store/format_1", tmp_path / "stored", symlinks=True)
    project = Project(folder, splits={"train": "train.tsv"})
    client = client_of(project.save())
    shown = ids(client.get(CURRENT))
    assert shown == [*project.table()["id"], *project.rejected()]
    for number in (0, len(shown) - 1):
        for part in ("", "/versions", "/preview"):
            assert client.get(f"{CURRENT}/rows/{number}{part}").status_code == 200
    assert len(media(client.get(f"{CURRENT}/rows/0/preview"), "video")) == 3
    assert "v0001" in client.get("/explore/vgg/train").text
