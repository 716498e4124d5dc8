import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from PIL import Image, ImageDraw

from vg_assets.encoders.weights import find_weights
from vg_assets.errors import Rejection, VgAssetsError
from vg_assets.extract.frames_worker import CAPTIONER_FILES
from vg_assets.footage.endpoint_captioner import GIVE_UP_AFTER_ROWS, TRIES, EndpointCaptioner
from vg_assets.footage.settings import CaptionerSettings, clean_caption
from vg_assets_tests.footage.films import barred, scene, write
from vg_assets_tests.footage.server import endpoint
from vg_assets_tests.project import is_gone, wait_until

FRAMES = np.full((2, 8, 8, 3), 100, np.uint8)
KEY = "planted-key/0123456789"
SMOLVLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"


def captioner(server, **settings):
    return EndpointCaptioner(CaptionerSettings(model="vlm", url=server.url, **settings))


@pytest.mark.parametrize(
    "fault", ["stall", "trickle", "hang up", "empty", "null", "page", 408, 429, 500, 503]
)
def test_a_passing_fault_is_tried_again(server, fault):
    server.script = [fault]
    assert captioner(server, timeout_seconds=1)(FRAMES) == "Level 100."
    assert len(server.seen) >= 2


def test_closing_ends_a_stalled_call(server):
    server.otherwise = "stall"
    with ThreadPoolExecutor() as threads:
        call = threads.submit(client := captioner(server), FRAMES)
        wait_until(lambda: server.seen)
        client.close()
        assert isinstance(call.exception(30), Rejection)


def test_a_rate_limit_is_waited_out_and_uses_up_no_try(server):
    server.script = [429] * (TRIES + 1)
    assert captioner(server)(FRAMES)
    server.script, server.headers = [429], {"Retry-After": "1"}
    assert captioner(server)(FRAMES)
    assert server.seen[-1]["time"] - server.seen[-2]["time"] >= 1


@pytest.mark.parametrize(("fault", "tries"), [("empty", 2), (400, 1), (500, TRIES)])
def test_a_lasting_fault_costs_the_row_and_shows_no_key(server, monkeypatch, fault, tries):
    monkeypatch.setenv("VG_ASSETS_CAPTIONER_KEY", KEY + "\n")
    server.otherwise = fault
    with pytest.raises(Rejection, match=r"no text|planted, for Bearer \*\*\*"):
        captioner(server)(FRAMES)
    assert [each["key"] for each in server.seen] == [f"Bearer {KEY}"] * tries


def test_frames_and_keys_go_only_where_the_user_said(server, monkeypatch):
    with endpoint() as elsewhere:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, elsewhere.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        server.script, server.headers = ["ok", "ok", 307], {"Location": f"{elsewhere.url}/chat/completions"}
        captioner(server)(FRAMES)
        captioner(server, key_variable="OPENAI_API_KEY")(FRAMES)
        with pytest.raises(VgAssetsError, match="Redirects are not followed"):
            captioner(server)(FRAMES)
        assert elsewhere.seen == []
    assert [each["key"] for each in server.seen] == [None, f"Bearer {KEY}", None]
    assert {(each["path"], each["model"]) for each in server.seen} == {("/v1/chat/completions", "vlm")}


@pytest.mark.parametrize(
    ("text", "was_cut_off", "caption"),
    [
        (" A dog\truns.\n\nIt is wet ", False, "A dog runs. It is wet"),
        ("A dog runs. It is 1.5 m", True, "A dog runs."),
        ("A dog runs and", True, "A dog runs and"),
        ("<think>Hm.</think> A dog.", False, "A dog."),
        ("<think>Hm. It may", True, ""),
    ],
)
def test_clean_caption(text, was_cut_off, caption):
    assert clean_caption(text, was_cut_off=was_cut_off) == caption


def test_rows_are_captioned_once_from_their_own_frames_and_the_users_caption_wins(raw, server, monkeypatch):
    monkeypatch.setenv("VG_ASSETS_CAPTIONER_KEY", KEY)
    write(raw.media / "film.mp4", barred(np.r_[scene(0, 30) // 4 + 40, scene(1, 30) // 4 + 160], top=20))
    write(raw.media / "mine.mp4", scene(2, 30))
    (raw.media / "mine.txt").write_text("my words")
    settings = {"url": server.url, "model": "vlm", "size": 64, "concurrency": 1}
    raw.dataset |= {"captioner": settings, "clips": "shots", "crop_bars": True, "prompt_prefix": "Film. "}
    server.script = ["ok", "empty", "empty", "empty", "empty"]
    assert raw.rows()["caption"].str[:11].tolist() == ["Film. Level", "Film. a vid", "Film. my wo"]
    del raw.dataset["default_caption"]
    assert raw.rows()["reason"].tolist() == ["", "no_caption", ""]
    rows = raw.rows()
    assert rows["caption_model"].tolist() == ["vlm", "vlm", ""]
    first, second = server.seen[0]["frames"], server.seen[-1]["frames"]
    assert first.shape == (4, 32, 64, 3)
    assert 30 < first.min() < first.max() < 120 < second.min()
    assert rows["caption"][1] == f"Film. Level {second.mean():.0f}."

    raw.dataset |= {"filter": "caption_model = ''", "captioner": settings | {"url": server.url + "/"}}
    assert raw.rows()["caption"].equals(rows["caption"])
    assert len(server.seen) == 6
    raw.dataset["captioner"]["prompt"] = "Say more."
    raw.rows()
    assert len(server.seen) == 8
    assert not [
        file for file in raw.folder.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()
    ]


@pytest.mark.parametrize(
    ("fault", "message"), [(401, "KEY is not set"), (404, "Check `model`"), (503, "rows in a row")]
)
def test_a_server_that_cannot_serve_stops_the_build_and_its_captions_are_kept(raw, server, fault, message):
    write(raw.media / "film.mp4", scene(0, 8 * (GIVE_UP_AFTER_ROWS + 4)))
    raw.dataset |= {
        "captioner": {"url": server.url, "model": "vlm", "concurrency": 1},
        "clips": "windows",
        "frames": 5,
    }
    server.script, server.otherwise = ["ok"] * 3, fault
    with pytest.raises(VgAssetsError, match=message):
        raw.rows()
    with endpoint() as other:
        raw.dataset["captioner"]["url"] = other.url
        assert len(raw.rows()) - 3 == len(other.seen)


def test_a_killed_build_keeps_its_scans_and_captions(project, server):
    write(project.media / "film.mp4", scene(0, 24 * 20), sound_seconds=20)
    project.dataset |= {"clips": "shots", "captioner": {"url": server.url, "model": "vlm", "concurrency": 1}}
    server.script, server.otherwise = ["ok"] * 16, "stall"
    with project.popen("build", stderr=subprocess.DEVNULL) as build:
        wait_until(lambda: list(project.output.glob(".store/ledgers/caption-*/*.parquet")) or build.poll())
        wait_until(lambda: len(server.seen) == 17, 30)
        children = psutil.Process(build.pid).children(recursive=True)
        build.kill()
    wait_until(lambda: all(map(is_gone, children)), 30)
    (scan,) = project.output.glob(".store/scans-*/*/*")
    server.otherwise, inode = "ok", scan.stat().st_ino
    project.build()
    assert len(project.table()) == 20 == len(server.seen) - 1
    assert scan.stat().st_ino == inode


def test_the_trained_model_describes_what_it_sees(raw):
    try:
        find_weights(SMOLVLM, CAPTIONER_FILES)
    except VgAssetsError as error:
        pytest.skip(str(error))
    for colour in ("red", "green"):
        ImageDraw.Draw(image := Image.new("RGB", (256, 128), "white")).ellipse((88, 24, 168, 104), colour)
        write(raw.media / f"{colour}.mp4", np.array(image)[None].repeat(30, 0))
    raw.dataset["captioner"] = {
        "model": SMOLVLM,
        "frames": 1,
        "max_tokens": 8,
        "prompt": "What color is the circle?",
    }
    rows = raw.rows()
    assert [row.id in row.caption.lower() for row in rows.itertuples()] == [True, True], rows[
        "caption"
    ].tolist()
    assert set(rows["caption_model"]) == {SMOLVLM}
