"""The MMAudio encoders on small weights, against stock open_clip, diffusers and a plain Synchformer."""

import json
import subprocess
import sys
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.mmaudio_encoders import ENCODERS, make_batch, make_spec, relative_error, stock_call
from benchmarks.mmaudio_stock import SPECS, Stock
from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.weights import NO_WEIGHTS
from vg_assets.errors import VgAssetsError
from vg_assets.recipes.mmaudio.networks import synchformer
from vg_assets.recipes.mmaudio.stand_ins import checkpoint_shapes, write_models
from vg_assets_tests.encoders import seeded

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Two layers, with biases and gains strong enough for a dropped one to show."""
    paths = write_models(tmp_path_factory.mktemp("models"), tiny=True)
    for model, path in paths.items():
        sidecar = path.with_name(f"{path.name}.arch.json")
        sizes = {key: 2 if "layers" in key else size for key, size in json.loads(sidecar.read_text()).items()}
        sidecar.write_text(json.dumps(sizes))
        shapes = checkpoint_shapes(model, sizes)
        torch.save({key: seeded.weight(key, shape) for key, shape in shapes.items()}, path)
    return paths


@pytest.fixture(autouse=True)
def as_the_engine_calls(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    with torch.inference_mode():
        yield


def published(model, duration):
    extra = {"normalize": False} if model.startswith("audio") else {}
    return SPECS[model](weights=NO_WEIGHTS, duration=duration, **extra)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_matches_stock_in_any_batch(encoder, device, paths):
    spec = make_spec(encoder, paths, duration=1.4)
    model, batch = spec.load(Runtime(device, "float32")), make_batch(spec, 3, device)
    together, alone = spec.encode(model, batch), spec.encode(model, batch[2:])
    expected = stock_call(spec, Stock(paths, device, ENCODERS[encoder][1]), batch)()
    for (name, tensor), wanted in zip(spec.tensors().items(), expected, strict=True):
        assert together[name].shape == (3, *tensor.shape)
        assert relative_error(together[name], wanted) < 1e-5
        assert relative_error(alone[name], wanted[2:]) < 1e-5


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("encoder", ["clip_frames", "synchformer", "clip_text"])
def test_fp16_stays_near_float32(encoder, device, paths):
    spec = make_spec(encoder, paths, duration=1)
    model, batch = spec.load(Runtime(device, "float32")), make_batch(spec, 2, device)
    (exact,) = spec.encode(model, batch).values()
    (reduced,) = spec.encode(model.reduce(fused=device == "cuda"), batch).values()
    assert reduced.dtype == torch.float32
    assert 1e-5 < relative_error(reduced, exact) < 2e-3


@pytest.mark.parametrize("segments_a_pass", [1, 3, 9])
def test_passes_do_not_change_synchformers_rows(segments_a_pass, paths, monkeypatch):
    spec = make_spec("synchformer", paths, duration=1.8)
    model, batch = spec.load(Runtime()), make_batch(spec, 3)
    whole = model(batch)
    monkeypatch.setattr(synchformer, "SEGMENTS_A_PASS", segments_a_pass)
    assert relative_error(model(batch), whole) < 1e-5


@pytest.mark.parametrize("encoder", ["clip_frames", "synchformer"])
def test_an_excerpt_gives_its_part_of_the_row(encoder, paths):
    spec = make_spec(encoder, paths, duration=9)
    model, batch = spec.load(Runtime()), make_batch(spec, 1)
    (row,) = spec.encode(model, batch).values()
    for excerpt in (spec.excerpt(Random(seed)) for seed in range(5)):
        (part,) = spec.encode(model, batch[:, excerpt.inputs]).values()
        torch.testing.assert_close(part, row[:, excerpt.outputs], atol=1e-4, rtol=0)


@pytest.mark.parametrize("encoder", ["audio_vae_16k", "audio_vae_44k"])
def test_reconstruction_is_the_stock_decoders(encoder, paths):
    spec = make_spec(encoder, paths, duration=1)
    model, sound = spec.load(Runtime()), make_batch(spec, 2)
    mel, decoded = spec.mel_and_reconstruction(model, sound, spec.encode(model, sound)["mean"])
    stock = Stock(paths, "cpu", encoder).audio_model
    assert mel.shape == decoded.shape
    assert relative_error(mel, stock.mel_converter(sound)) < 1e-5
    assert relative_error(decoded, stock(sound).sample) < 1e-5


def test_captions_get_mmaudios_tokens(paths):
    expected = np.load(seeded.REFERENCE / "encoders.npz")
    tokens = make_spec("clip_text", paths).encode(lambda ids: ids, expected["texts"].tolist())
    assert tokens["text_features"].tolist() == expected["text_tokens"].tolist()


@pytest.mark.parametrize("model", seeded.MODELS)
def test_the_loaders_ask_for_the_published_keys_and_shapes(model):
    layout = {key: tuple(shape) for key, shape in seeded.layout(model)["tensors"].items()}
    unused = ("text_projection", "logit_scale", "vfeat_extractor.patch_embed.")
    assert checkpoint_shapes(model, {}) == {key: layout[key] for key in layout if not key.startswith(unused)}


@pytest.mark.parametrize(
    ("model", "duration", "inputs", "shape"),
    [
        ("clip", 8, 64, (64, 1024)),
        ("clip", 1.3, 10, (10, 1024)),
        ("sync", 8, 200, (192, 768)),
        ("sync", 0.64, 16, (8, 768)),
        ("sync", 1.16, 29, (16, 768)),  # 25 * 1.16 is 28.999... in floats
        ("audio_vae_16k", 8, 128_000, (250, 20)),
        ("audio_vae_16k", 8.032, 128_512, (251, 20)),
        ("audio_vae_44k", 8, 353_280, (345, 40)),
        ("audio_vae_44k", 10.24, 451_584, (441, 40)),
    ],
)
def test_sizes_follow_the_duration(model, duration, inputs, shape):
    spec = published(model, duration)
    assert getattr(spec.request(), "samples" if "audio" in model else "count") == inputs
    assert {tensor.shape for tensor in spec.tensors().values()} == {shape}


@settings(derandomize=True, max_examples=200, deadline=None)
@given(steps=st.integers(20, 20_000))
def test_a_whole_number_of_steps_is_never_rounded_away(steps):
    assert published("sync", steps / 25).request().count == steps
    assert published("audio_vae_16k", steps * 32 / 1000).request().samples == steps * 512


@pytest.mark.parametrize(
    ("model", "duration", "message"),
    [("sync", 0.63, r"0\.64 s or more"), ("clip", 0.1, r"0\.125 s or more"), ("audio_vae_16k", 0, "above 0")],
)
def test_too_short_a_duration(model, duration, message):
    with pytest.raises(VgAssetsError, match=message):
        published(model, duration)


@pytest.mark.parametrize(
    ("encoder", "given", "message"),
    [
        ("clip_frames", "sync", r"visual\.\S+ is missing"),
        ("synchformer", "clip", r"vfeat_extractor\.\S+ is missing"),
        ("audio_vae_16k", "audio_vae_44k", r"data_mean has the shape \(1, 128, 1\), not \(1, 80, 1\)"),
    ],
)
def test_another_models_file_is_refused(encoder, given, message, paths, tmp_path):
    (tmp_path / "other.pth").symlink_to(paths[given])
    with pytest.raises(VgAssetsError, match=message):
        make_spec(encoder, dict.fromkeys(paths, tmp_path / "other.pth")).load(Runtime())


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "not JSON"), ("[]", "one object"), ('{"depth": 1}', "choices are"), ('{"width": "8"}', "whole")],
)
def test_a_bad_sidecar_is_named(text, message, tmp_path):
    (tmp_path / "a.pth").touch()
    (tmp_path / "a.pth.arch.json").write_text(text)
    with pytest.raises(VgAssetsError, match=rf"a\.pth\.arch\.json.*{message}"):
        make_spec("synchformer", {"sync": tmp_path / "a.pth"}).tensors()


def test_specs_do_not_import_torch(paths):
    script = f"""
import pathlib, sys
from vg_assets.encoders import image_model, weights
from vg_assets.recipes.mmaudio import audio_vae, dfn_clip, synchformer
found = weights.find_weights(pathlib.Path({str(paths["sync"])!r}), synchformer.Synchformer.checkpoint)
spec = synchformer.Synchformer(weights=found, duration=1)
print(spec.tensors()["sync_features"].shape, "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "(16, 32) False"


def test_stand_ins_repeat_byte_for_byte_unless_the_seed_changes(tmp_path):
    first, again, other = (
        [path.read_bytes() for path in write_models(tmp_path / name, tiny=True, seed=seed).values()]
        for name, seed in (("first", 0), ("again", 0), ("other", 1))
    )
    assert first == again
    assert not set(first) & set(other)


@pytest.mark.parametrize("tiny", [True, False])
def test_stand_ins_tell_clips_apart(tiny, tmp_path):
    paths = write_models(tmp_path, tiny=tiny)
    assert sum(path.stat().st_size for path in paths.values()) < 20e6
    widths = []
    for encoder in ENCODERS:
        spec = make_spec(encoder, paths, duration=0.7)
        for rows in spec.encode(spec.load(Runtime()), make_batch(spec, 2)).values():
            assert relative_error(rows[0], rows[1]) > 0.06
        widths.append(rows.shape[-1])
    assert widths == ([16, 32, 20, 40, 16] if tiny else [1024, 768, 20, 40, 1024])
