"""Every recipe through Dagster, with the real loaders and networks at small sizes, and into its reader."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from examples import train_tiny
from vg_assets import VideoGenDataset
from vg_assets.demo.clips import write_clip, write_sound
from vg_assets.extract.readers import ReaderPool
from vg_assets.recipes import RECIPES
from vg_assets.recipes.mmaudio.stand_ins import write_models
from vg_assets.recipes.opensora.stand_ins import write_clip_text
from vg_assets_tests.project import SHARED, Project, assert_same_set, toy
from vg_assets_tests.stand_ins import write_pipeline

REAL = SHARED / "media/real"
SMALL = {"frames": 5, "height": 32, "width": 48}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    paths = {name: str(path) for name, path in write_models(folder, tiny=True).items()}
    pipelines = {family: str(write_pipeline(folder / family, family)) for family in ("cogvideox", "wan")}
    found = {family: SMALL | {"models": {"pipeline": path}} for family, path in pipelines.items()}
    for recipe, family in {"wan-5b": "wan_5b", "ltx-2": "ltx"}.items():
        models = {"pipeline": str(write_pipeline(folder / family, family))}
        found[recipe] = {"frames": 9, "height": 64, "width": 64, "models": models}
    found["scepter"] = SMALL | {"models": {"vae": pipelines["cogvideox"]}}
    found["opensora-text"] = {"models": {"text": str(write_clip_text(folder / "text"))}}
    for rate in ("16k", "44k"):
        models = {"clip": paths["clip"], "audio_vae": paths[f"audio_vae_{rate}"]}
        found[f"mmaudio-audio-{rate}"] = {"models": models}
        found[f"mmaudio-{rate}"] = {"models": models | {"sync": paths["sync"]}, "duration": 1.5}
    return {
        recipe: {"recipe": recipe, "encoders": {}, "preview_rows": 1, **each}
        for recipe, each in found.items()
    }


@pytest.mark.skipif(
    not REAL.exists(), reason="the real clips are other people's, and not part of the project"
)
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_builds_from_real_clips(tmp_path, cli, settings, recipe):
    project = Project(tmp_path, **settings[recipe])
    names = ["0B4dYTMsgHA_000130.mp4", "00008004.flac" if "-audio" in recipe else "v_GGSY1Qvo990.mp4"]
    for name in names:
        shutil.copy(REAL / name, project.media)
    project.write_captions([(name.partition(".")[0], f"caption of {name}") for name in names])
    ran = cli(project, "build", "--json")
    assert ran.code == 0, ran.err
    (summary,) = json.loads(ran.out)
    assert (summary["rows"] >= 2, summary["rejected"]) == (True, 0)
    if recipe != "opensora-text":
        assert np.isfinite(train_tiny.main(project.current(), 2)).all()


@pytest.mark.parametrize("recipe", ["mmaudio-16k", "wan"])
def test_the_demo(tmp_path, cli, recipe):
    ran = cli(tmp_path, "demo", "--recipe", recipe)
    assert ran.code == 0, ran.err
    assert "not for training" in ran.out and "vg-assets ui" in ran.out
    current = tmp_path / "demo/features/vgg/train/current"
    item = train_tiny.open_reader(current)[0]
    shapes = {name: tuple(value.shape) for name, value in item.items() if isinstance(value, torch.Tensor)}
    expected = {
        "a_mean": (250, 20),
        "clip_features": (64, 1024),
        "sync_features": (192, 768),
        "text_features": (77, 1024),
    }
    assert ({"video_latent": (16, 5, 8, 12)} if recipe == "wan" else expected).items() <= shapes.items()
    assert (current / "rejected.tsv").read_text().splitlines()[1].startswith("broken\tunreadable")


def test_sound_files_are_cut_into_windows(tmp_path, settings):
    project = Project(tmp_path, **settings["mmaudio-audio-16k"])
    for name, seconds in {"007": 17, "short": 8.0, "one": 9}.items():
        write_sound(project.media / f"{name}.flac", 0, seconds=seconds, sample_rate=8000)
    project.write_captions([("007", "a"), ("short", "b"), ("one", "c")])
    assert project.build()["audio_latents"] == 3
    assert project.table().to_dict("list") == {"id": ["007_0", "007_1", "one_0"], "caption": ["a", "a", "c"]}
    assert project.rejected() == {"short": "too_short"}
    mean = project.tensors()["mean"]
    assert not np.allclose(mean[0], mean[1], atol=1e-2)


def test_windows_follow_the_duration(tmp_path, settings):
    project = Project(tmp_path, **settings["mmaudio-audio-16k"])
    for name, seconds in {"long": 9, "brief": 2.2, "short": 2.0}.items():
        write_sound(project.media / f"{name}.flac", 0, seconds=seconds, sample_rate=8000)
    project.write_captions([("long", "a")])
    project.build()
    project.dataset["duration"] = 8
    assert project.build() == {}
    assert project.version().manifest.entry("audio_latents").settings == {"duration": 8.0, "normalize": True}

    project.dataset["duration"] = 2
    project.write_captions([("long", "a"), ("brief", "a"), ("short", "a")])
    assert project.build() == {"audio_latents": 5}
    assert sorted(project.table()["id"]) == ["brief_0", "long_0", "long_1", "long_2", "long_3"]
    assert project.table("rejected.tsv")["detail"].tolist() == ["2.00 s of sound; a window needs 2.1 s"]
    assert train_tiny.open_reader(project.current())[0]["a_mean"].shape[0] == 63


def test_a_sound_file_is_decoded_once_for_all_its_windows(tmp_path, monkeypatch):
    encoders = {asset: toy(asset) for asset in ("text_latents", "audio_latents")}
    together, alone = (Project(tmp_path, recipe="mmaudio-audio-16k", encoders=encoders) for _ in range(2))
    for seed, seconds in enumerate((25, 9, 17)):
        write_sound(together.media / f"{seed}.flac", seed, seconds=seconds, sample_rate=8000)
    for project in (together, alone):
        project.write_captions([(seed, caption) for seed in "012" for caption in "ab"])
    together.compute |= {"batch_size": 8, "decode_workers": 3}
    calls, read = [], ReaderPool.read
    with monkeypatch.context() as patch:
        patch.setattr(
            ReaderPool, "read", lambda *given, **more: calls.append(given[1]) or read(*given, **more)
        )
        together.encode()
    assert calls.count("decode") == 3

    together.build()
    alone.output = tmp_path / "alone"
    monkeypatch.setattr("vg_assets.extract.backlog.LARGEST_TASK", 1)
    assert alone.build()["audio_latents"] == 6
    assert_same_set(together, alone)


@pytest.mark.parametrize("recipe", ["cogvideox", "wan"])
def test_buckets_stills_and_shared_captions(tmp_path, settings, recipe):
    buckets = [SMALL, SMALL | {"frames": 9}, {"frames": 5, "height": 48, "width": 32}]
    project = Project(tmp_path, **settings[recipe], buckets=buckets, fps=8, task="i2v", keep_video=True)
    project.write_clip("long", 0)
    project.write_clip("brief", 1, seconds=0.8)
    project.write_clip("too_short", 2, seconds=0.2)
    write_clip(project.media / "tall.mp4", 3, seconds=1.2, size=(32, 56), sound=False)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 40, 3), np.uint8)).save(
        project.media / "still.png"
    )
    rows = [
        ("long", "same"),
        ("brief", "same"),
        ("too_short", "same"),
        ("tall", "other"),
        ("still", "same"),
        ("long", "x"),
    ]
    project.write_captions(rows)
    assert project.build() == {"text_latents": 4, "video_latents": 4, "image_latents": 4, "video_frames": 4}

    index = project.table()
    assert index["bucket"].tolist() == ["9x32x48", "5x32x48", "5x48x32", "1x48x32", "9x32x48"]
    assert (index["bucket_row"].tolist(), index["text_row"].tolist()) == (list("00000"), list("11213"))
    assert project.rejected() == {"too_short": "too_short"}
    assert len(project.tensors()["text_features"]) == 4
    assert project.version().manifest.data_dim["9x32x48"]["latent_frames"] == 3
    reader = VideoGenDataset(project.current(), video=True)
    assert [tuple(reader[row]["video_latent"].shape[1:]) for row in (0, 2, 3)] == [
        (3, 4, 6),
        (2, 6, 4),
        (1, 6, 4),
    ]
    assert reader[4]["prompt"] == "x"

    project.dataset |= {"p_zero": 0.5}
    assert project.build() == {}
    assert project.version().manifest.settings["p_zero"] == 0.5
    project.dataset |= {"tiling": True}
    assert project.build() == {"video_latents": 4, "image_latents": 4}


def test_scepter_reads_its_own_index(tmp_path, settings):
    options = {
        "path_prefix": "clips",
        "prompt_prefix": "DISNEY ",
        "use_num": 2,
        "task": "i2v",
        "skip_frames_end": 2,
    }
    project = Project(tmp_path, **settings["scepter"], **options, splits={"train": "index.jsonl"})
    project.write_clip("clips/a", 0)
    project.write_clip("clips/b", 1, seconds=0.24)  # 6 frames, 4 after the skip, 1 after the 4k + 1 rule
    (project.folder / "index.jsonl").write_text("a.mp4#;#one#;#two\nb.mp4#;#three\nc.mp4#;#unused\n")
    project.build()
    assert project.table()["bucket"].tolist() == ["5x32x48", "1x32x48"]
    item = VideoGenDataset(project.current())[0]
    assert item["prompt"] == "DISNEY one#;#two"
    assert item["image"].numel() == 3 * 32 * 48


def test_opensora_parts_open_with_datasets(tmp_path, settings):
    datasets = pytest.importorskip("datasets")
    from transformers import AutoTokenizer, CLIPTextModel

    project = Project(
        tmp_path, **settings["opensora-text"], max_frames=30, parts=3, splits={"train": "list.json"}
    )
    project.write_clip("a", 0)
    project.write_clip("long", 1, seconds=1.24)
    project.write_clip("b", 2)
    videos = {"a.mp4": ["one", "a longer caption"], "long.mp4": ["dropped"], "b.mp4": ["one"]}
    (project.folder / "list.json").write_text(
        json.dumps([{"file": k, "captions": v} for k, v in videos.items()])
    )
    project.build()

    assert project.rejected() == {"long": "too_long"}
    parts = [datasets.load_from_disk(project.current() / f"part-{number:05d}") for number in range(3)]
    assert [list(part["video_file"]) for part in parts] == [["a.mp4", "a.mp4"], ["b.mp4"], []]
    folder = project.dataset["models"]["text"]
    tokens = AutoTokenizer.from_pretrained(folder)("a longer caption", return_tensors="pt")
    expected = CLIPTextModel.from_pretrained(folder)(**tokens).last_hidden_state[0].detach()
    np.testing.assert_allclose(parts[0][1]["text_latent_states"], expected, atol=1e-5)


def test_a_transformers_model_stands_as_the_frame_encoder(tmp_path, settings):
    project = Project(tmp_path, **settings["mmaudio-16k"] | {"duration": 1})
    project.dataset["models"] = project.dataset["models"] | {"frame_encoder": "facebook/dinov2-small"}
    project.add_clips(1)
    project.build()
    assert project.version().manifest.data_dim["clip_dim"] == 384
    assert project.tensors()["clip_features"].shape == (1, 8, 384)
