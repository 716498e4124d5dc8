from pathlib import Path

import pytest

from vg_assets.config import load_config
from vg_assets.errors import VgAssetsError

START = "datasets:\n  vgg:\n    media: videos\n    splits: {train: train.tsv}\n"
MMAUDIO = START + "    recipe: mmaudio-16k\n"


def load(folder, text):
    (folder / "vg_assets.yaml").write_bytes(text.encode())
    return load_config(folder)


def test_paths_count_from_the_file(tmp_path, monkeypatch):
    (tmp_path / "ckpt").mkdir()
    models = "    models: {clip: apple/DFN5B@main, sync: ckpt/sync, audio_vae: weights/v1-16.pth}\n"
    load(tmp_path, "\ufeff" + (MMAUDIO + models).replace("\n", "\r\n"))
    monkeypatch.setenv("VG_ASSETS_CONFIG", str(tmp_path / "vg_assets.yaml"))
    config = load_config()
    dataset = config.datasets["vgg"]
    assert (config.output, dataset.media) == (tmp_path / "features", str(tmp_path / "videos"))
    assert dataset.model_sources() == {
        "clip": "apple/DFN5B@main",
        "sync": str(tmp_path / "ckpt/sync"),
        "audio_vae": str(tmp_path / "weights/v1-16.pth"),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MMAUDIO + "    durration: 4\n", "datasets.vgg.durration: unknown setting. Did you mean 'duration'?"),
        (MMAUDIO + "    precision: float32\n", "It belongs under `compute:`"),
        (MMAUDIO + "compute: {worker: 2}\n", "Did you mean 'workers'?"),
        (MMAUDIO + "compute: {precision: fp16}\n", "'default' or 'float32'"),
        (MMAUDIO + "ouput: x\n", "Did you mean 'output'?"),
        (MMAUDIO + "output: s3://bucket/x\n", "not a URL"),
        (MMAUDIO + "    models: {clipp: x}\n", "no model 'clipp'"),
        (MMAUDIO + "    encoders: {previews: {encoder: 'a:B'}}\n", "'previews' is the name of another asset"),
        (MMAUDIO + "    captions: all.csv\n", "either `splits"),
        (MMAUDIO + "    media: other\n", "line 6: 'media' is given twice"),
        (MMAUDIO + "    max_rejected: 10\n", "less than or equal to 1"),
        (MMAUDIO.replace("{train:", "{../up:"), "cannot name a split"),
        (MMAUDIO.replace("vgg", "a/b"), "cannot name a dataset"),
        (START + "    recipe: mmaudio16k\n", "Did you mean 'mmaudio-16k'?"),
        (START + "    recipe: wan\n    frames: 80\n", "such as 77 or 81"),
        (
            START + "    recipe: cogvideox\n    buckets: [{frames: 48, height: 8, width: 8}]\n",
            "such as 45 or 49",
        ),
        (START + "    recipe: wan\n    frames: 0\n", "greater than 0"),
        (MMAUDIO + "    holdout: {train: 0.1}\n", "which is there already"),
        (MMAUDIO + "    holdout: {val: 0.5, test: 0.5}\n", "leaves no rows"),
        (START, "no `recipe` is given"),
        ("", "expected `name: value` lines"),
        ("datasets:\n\tvgg: {}", "line 2"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(VgAssetsError) as raised:
        load(tmp_path, text)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("split", "normalized"), [("train", True), ("example", True), ("val", False), ("vgg_test", False)]
)
def test_held_out_splits_are_not_normalized(tmp_path, split, normalized):
    steps = load(tmp_path, MMAUDIO).datasets["vgg"].steps(split)
    assert steps["audio_latents"].settings["normalize"] == normalized


def test_names_that_look_like_numbers_stay_as_typed(tmp_path):
    settings = """    path_prefix: 007
    splits: {1.1: a, 1.10: 2024-01-05, no: 1_0}
    use_num: 010
    watch: yes
    max_rejected: 0.50
    encoders: {more: {encoder: "a:B", weights: 01, gain: 2.50}}
"""
    dataset = load(tmp_path, "datasets:\n  007:\n    recipe: wan\n    media: 1.0\n" + settings).datasets[
        "007"
    ]
    assert {name: Path(file).name for name, (file,) in dataset.splits.items()} == {
        "1.1": "a",
        "1.10": "2024-01-05",
        "no": "1_0",
    }
    assert (dataset.path_prefix, dataset.use_num, dataset.watch, dataset.max_rejected) == (
        "007",
        10,
        True,
        0.5,
    )
    assert (Path(dataset.encoders["more"].weights).name, dataset.encoders["more"].gain) == ("01", 2.5)
