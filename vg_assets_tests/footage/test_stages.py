import json
import shutil

import numpy as np
import pytest
from PIL import Image

from vg_assets.errors import VgAssetsError
from vg_assets.extract.readers import ReaderPool
from vg_assets.media.decode import decode
from vg_assets.media.requests import Clip, FramesByTime, Resize
from vg_assets.media.write import write_audio
from vg_assets.store.published import PublishedRows
from vg_assets_tests.defs.runs import failed_checks, materialize, materialized
from vg_assets_tests.footage.films import FPS, barred, recode, scene, write
from vg_assets_tests.project import Project, toy

SCORES = ["motion", "sharpness", "brightness", "near_duplicate"]


@pytest.fixture
def reads(monkeypatch):
    """What the decoder processes are asked to do."""
    methods, read = [], ReaderPool.read

    def noted(pool, method, *arguments, **options):
        methods.append(method)
        return read(pool, method, *arguments, **options)

    monkeypatch.setattr(ReaderPool, "read", noted)
    return methods


def decoded(project, count=17, size=(32, 64)):
    table = project.plan().tables.selected
    request = FramesByTime(count, 16, Resize(*size, "cover"))
    jobs = table.jobs(np.flatnonzero(table.good))
    return [decode(Clip(job.source.location, *job.cut), job.probe, [request])[0] for job in jobs]


def with_sound(project, name, *parts, caption="a film"):
    write(project.media / f"{name}.mp4", *parts, sound_seconds=sum(map(len, parts)) / FPS)
    return name, caption


def test_no_row_crosses_a_cut_and_ids_name_the_start(raw):
    lengths = [60, 12, 26, 40]
    write(
        raw.media / "film.mp4", *(scene(seed, count) // 4 + 60 * seed for seed, count in enumerate(lengths))
    )
    write(raw.media / "flicker.mp4", *(scene(seed, 12) for seed in range(4)))
    Image.fromarray(scene(0, 1)[0]).save(raw.media / "photo.png")
    raw.dataset["clips"] = "shots"
    rows = raw.rows()
    assert rows["id"].tolist() == [*(f"film_{ms:08}" for ms in (0, 1250, 3000, 4083)), "flicker", "photo"]
    assert (rows["end"] - rows["start"])[:4].round(3).tolist() == [1.063] * 4
    assert rows["detail"][4] == "its longest shot has 0.50 s, need 1.06 s"
    assert rows["bucket"].tolist() == ["17x32x64"] * 4 + ["", "1x32x64"]
    raw.dataset["exclude"] = "out.txt"
    (raw.folder / "out.txt").write_text("photo\n")
    levels = [set(frames.mean((1, 2, 3)).astype(int) // 60) for frames in decoded(raw)]
    assert levels == [{0}, {0}, {2}, {3}]


def test_windows_fill_the_buckets_of_the_files_shape_within_the_users_cut_and_decode_nothing(raw, reads):
    write(raw.media / "film.mp4", scene(0, 24 * 8))
    (raw.folder / "cuts.csv").write_text("file,caption,start,end\nfilm.mp4,mine,2,7.5\n")
    shapes = [(33, 32, 64), (17, 32, 64), (5, 64, 32)]
    buckets = [dict(zip(("frames", "height", "width"), shape, strict=True)) for shape in shapes]
    raw.dataset |= {"clips": "windows", "captions": "cuts.csv", "buckets": buckets}
    rows = raw.rows()
    assert rows["bucket"].tolist() == ["33x32x64", "33x32x64", "17x32x64"]
    assert rows["start"][0] == 2 < rows["end"][2] <= 7.5
    assert set(rows["caption"]) == {"mine"}
    assert rows["seeks"].all()
    assert set(reads) == {"content", "probe"}


def test_bars_are_cropped_before_the_bucket_is_chosen_and_only_those_keys_change(raw):
    tall = scene(0, 30, size=(40, 72))
    write(raw.media / "a_pillars.mp4", barred(tall, left=44))
    write(raw.media / "b_plain.mp4", scene(1, 30))
    turned = write(raw.folder / "turned.mp4", np.rot90(barred(tall, left=44), -1, (1, 2)))
    recode(turned, raw.media / "c_phone.mp4", rotation=90, crf="10")
    recode(raw.media / "a_pillars.mp4", raw.media / "d_hdr.mp4", hdr=True, crf="10")
    raw.dataset["buckets"] = [{"frames": 17, "height": 32 * k, "width": 96 - 32 * k} for k in (1, 2)]
    before = raw.rows()
    raw.dataset["crop_bars"] = True
    after, crop = raw.rows(), "40x72+44+0 of 128x72"
    assert after["crop"].tolist() == [crop, "", crop, crop]
    assert after["bucket"].tolist() == ["17x64x32", "17x32x64", "17x64x32", "17x64x32"]
    assert (after["clip_key"] == before["clip_key"]).tolist() == [False, True, False, False]
    assert after["id"].equals(before["id"])
    pillars, _, phone, hdr = decoded(raw, 1, (72, 40))
    assert np.abs(pillars[0].astype(int) - tall[0]).mean() < 4
    assert np.abs(phone[0].astype(int) - tall[0]).mean() < 4
    assert np.corrcoef(hdr[0].mean(2).ravel(), tall[0].mean(2).ravel())[0, 1] > 0.9


def test_a_shape_is_judged_without_its_bars(raw):
    write(raw.media / "upright.mp4", barred(scene(0, 30), top=78))
    raw.dataset = {"recipe": "cogvideox", "media": "media", "default_caption": "a video", "frames": 9}
    assert raw.rows()["reason"].tolist() == ["wrong_shape"]
    raw.dataset["crop_bars"] = True
    assert raw.rows()["reason"].tolist() == [""]


def test_a_stills_bars_are_cropped(raw):
    Image.fromarray(barred(scene(0, 1), top=20)[0]).save(raw.media / "photo.png")
    raw.dataset |= {"crop_bars": True, "scores": SCORES}
    assert raw.rows()["motion"].tolist() == [0]
    assert (decoded(raw, 1, (72, 128))[0] == scene(0, 1)).all()


def test_one_decode_of_each_content_serves_every_setting(raw, reads):
    write(raw.media / "a.mp4", scene(0, 30), scene(1, 30, speed=0), 0 * scene(2, 30))
    shutil.copy(raw.media / "a.mp4", raw.media / "b.mp4")
    recode(raw.media / "a.mp4", raw.media / "c.mp4", size=(96, 54), crf="28")
    raw.dataset |= {"clips": "shots", "crop_bars": True, "scores": SCORES}
    rows = raw.rows()
    assert set(rows["reason"]) == {""}
    assert rows["near_duplicate"].tolist() == [""] * 3 + rows["id"][:3].tolist() * 2
    raw.dataset["filter"] = "motion > 0.005 and brightness > 0.1 and near_duplicate = ''"
    assert raw.rows().query("reason == ''")["id"].tolist() == ["a_00000000"]
    raw.dataset |= {"clips": "start", "filter": None}
    assert raw.rows()["brightness"].tolist() == pytest.approx([rows["brightness"][0]] * 3, abs=0.01)
    raw.dataset |= {"clips": "windows", "frames": 9}
    assert len(raw.rows()) == 18
    assert reads.count("scan") == 2
    assert "decode" not in reads


def test_holdout_keeps_copies_together_but_not_files_that_share_a_title(raw):
    for number in range(8):
        film = write(raw.media / f"{number}.mp4", *(scene(seed, 27) for seed in (99, number, 10 + number)))
        recode(film, raw.media / f"copy {number}.mp4", size=(96, 54))
    raw.dataset |= {"clips": "shots", "scores": ["near_duplicate"], "holdout": {"val": 0.5}}
    train, val = (raw.rows(split).set_index("id") for split in ("train", "val"))
    assert ((train["reason"] == "") != (val["reason"] == "")).all()
    copies = val[val["near_duplicate"] != ""]
    assert len(copies) == 7 + 24
    assert copies["reason"].tolist() == val["reason"][copies["near_duplicate"]].tolist()
    assert 8 <= (val["reason"] == "").sum() <= 40


def test_an_own_score_is_a_column_and_is_stored(raw, reads):
    write(raw.media / "a.mp4", scene(0, 30) * np.uint8([0, 1, 1]), scene(1, 30))
    raw.dataset |= {
        "width": 256,
        "height": 144,
        "clips": "shots",
        "scores": ["vg_assets_tests.footage.films:MeanRed"],
    }
    assert raw.rows()["mean_red"].tolist() == pytest.approx([0, 0.5], abs=0.1)
    raw.dataset["filter"] = "mean_red > 0.2"
    assert raw.rows()["reason"].tolist() == ["filtered", ""]
    assert reads.count("decode") == 2
    raw.dataset["scores"] = ["vg_assets_tests.footage.films:Broken"]
    with pytest.raises(
        VgAssetsError, match=r"failed on the row a_00000000: KeyError: 'planted' \(.*films.py"
    ):
        raw.rows()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scores": ["moton"]}, "Did you mean 'motion'"),
        ({"scores": ["motion", "mine:Motion"]}, "two scores have one name"),
        ({"scores": ["nowhere:Mine"]}, "Cannot import the score"),
        ({"scores": ["pathlib:Path"]}, "not a subclass of vg_assets.Score"),
        ({"clips": "shot"}, "'start', 'windows' or 'shots'"),
        ({"recipe": "scepter", "decoder": "decord", "clips": "shots"}, "cannot cut"),
        ({"captioner": {"model": "m", "url": "localhost:8000"}}, "such as http://localhost:8000/v1"),
        ({"captioner": {"model": "m", "url": "http://me:hunter2@localhost/v1"}}, "no login or query"),
        ({"captioner": {"model": "m", "api_key": "hunter2"}}, "api_key"),
        ({"captioner": {"model": "./absent"}, "default_caption": None}, "does not exist.*`captioner:`"),
    ],
)
def test_wrong_settings_are_named(raw, settings, message):
    write(raw.media / "a.mp4", scene(0, 30))
    raw.dataset |= settings
    with pytest.raises(VgAssetsError, match=message) as error:
        raw.rows()
    assert "hunter2" not in str(error.value)


def test_a_damaged_part_costs_only_its_rows(project):
    rows = [with_sound(project, "film", *(scene(seed, 125) for seed in range(4)))]
    data = bytearray((project.media / "film.mp4").read_bytes())
    data[-3000:-2000] = bytes(1000)
    (project.media / "film.mp4").write_bytes(data)
    project.write_captions(rows)
    project.dataset |= {"clips": "shots", "max_rejected": 0.3}
    project.build()
    assert 15 <= len(project.table()) < 20


def test_mmaudio_rows_are_published_and_changing_clips_is_no_loss(project):
    rows = [with_sound(project, f"f{n}", scene(n, 100), scene(9 + n, 92)) for n in range(3)]
    project.write_captions(rows)
    project.dataset["clips"] = "windows"
    assert project.build()["audio_latents"] == 24
    project.dataset["clips"] = "shots"
    assert project.build()["audio_latents"] < 21
    assert PublishedRows(project.version()).rows.query("start < 4.16 and end > 4.17").empty
    project.dataset["clips"] = "start"
    project.build()
    assert project.table()["id"].tolist() == ["f0", "f1", "f2"]

    project.dataset["clips"] = "windows"
    assert project.build() == {}
    project.dataset["clips"] = "shots"
    project.write_captions(rows[:1])
    with pytest.raises(VgAssetsError, match="16 of the 24 rows"):
        project.build()


def test_a_long_sound_is_divided_whole(tmp_path):
    encoders = {name: toy(name) for name in ("text_latents", "audio_latents")}
    project = Project(tmp_path, recipe="mmaudio-audio-16k", encoders=encoders, clips="windows")
    write_audio(project.media / "rain.flac", np.random.default_rng(0).normal(0, 0.1, 16000 * 60), 16000)
    project.write_captions([("rain", "rain")])
    assert project.build()["audio_latents"] == 7


def test_assets_status_and_split_overlap(project, cli, reads):
    project.write_captions([with_sound(project, "a", scene(0, 30), scene(1, 30))])
    project.write_captions(
        [with_sound(project, "b", scene(2, 30), scene(1, 30, size=(64, 36)).repeat(2, 1).repeat(2, 2))], "val"
    )
    project.dataset |= {"clips": "shots", "scores": SCORES}
    (status, _) = json.loads(cli(project, "status", "--json").out)
    assert status["state"] == "a build has 1 file to scan"
    assert "scan" not in reads
    result = materialize(project, "val")
    assert list(materialized(result))[:5] == ["captions", "clip_index", "cuts", "scores", "select"]
    assert failed_checks(result) == {
        "select.split_overlap": "1 ids have a near-duplicate in train: b_00001250 (like a_00001250)."
    }
    assert {*SCORES, "start", "end"} <= set(PublishedRows(project.version("val")).rows)
    assert cli(project, "verify", "vgg", "--split", "val").code == 0
