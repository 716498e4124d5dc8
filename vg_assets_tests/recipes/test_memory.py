"""The newer families at their published sizes, on the fake card of 12 GB. Their checkpoints are holes on disk."""

import json
import math
import shutil

import numpy as np
import pytest
import torch
import transformers
from diffusers import AutoencoderKLLTX2Audio, AutoencoderKLLTX2Video, AutoencoderKLWan, LTX2TextConnectors

from vg_assets.encoders.networks.tokens import Tokenizer
from vg_assets.recipes.ltx.audio_vae import LtxAudioVae
from vg_assets.recipes.ltx.networks import text
from vg_assets.recipes.ltx.text import LtxText
from vg_assets.recipes.ltx.vae import RATIOS, LtxVae
from vg_assets.recipes.wan.image_encoder import WanImageStates
from vg_assets.recipes.wan.vae import WanVae
from vg_assets.recipes.wan_5b.vae import Wan5bVae
from vg_assets_tests.encoders import test_rehearsal as rehearsal
from vg_assets_tests.encoders.test_rehearsal import ROOM_BYTES, feature_of, plug_in, pytestmark  # noqa: F401
from vg_assets_tests.recipes.common import make, make_vae, request

GEMMA_12B = {
    "hidden_size": 3840,
    "intermediate_size": 15360,
    "num_hidden_layers": 48,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
}
VIT_H = {"hidden_size": 1280, "intermediate_size": 5120, "num_hidden_layers": 32, "num_attention_heads": 16}


def write_hollow(folder, build, name="diffusion_pytorch_model", dtype="BF16"):
    with torch.device("meta"):
        model = build()
    model.save_config(folder) if hasattr(model, "save_config") else model.config.save_pretrained(folder)
    header, end = {}, 0
    for key, value in model.state_dict().items():
        start, end = end, end + math.prod(value.shape) * (2 if dtype == "BF16" else 4)
        header[key] = {"dtype": dtype, "shape": list(value.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with (folder / f"{name}.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)
    return folder / f"{name}.safetensors"


def wan_5b(folder):
    sizes = {"base_dim": 160, "decoder_base_dim": 256, "z_dim": 48, "in_channels": 12, "out_channels": 12}
    path = write_hollow(folder / "vae", lambda: AutoencoderKLWan(**sizes, **Wan5bVae.published))
    return [make_vae(Wan5bVae, path, 121, 704, 1280)]


def wan_i2v(folder):
    config = transformers.CLIPVisionConfig(**VIT_H, patch_size=14)
    path = write_hollow(folder / "clip", lambda: transformers.CLIPVisionModel(config))
    return [rehearsal.vae(WanVae, 21, 480, 832), make(WanImageStates, path, frames=request(1, 480, 832))]


def ltx(folder, frames=121, height=512, width=768):
    write_hollow(folder / "vae", lambda: AutoencoderKLLTX2Video(**RATIOS))
    write_hollow(folder / "audio_vae", AutoencoderKLLTX2Audio)
    return [make_vae(LtxVae, folder, frames, height, width), make(LtxAudioVae, folder, seconds=frames / 24)]


def ltx_720p(folder):
    return ltx(folder, 121, 704, 1280)


@pytest.fixture(autouse=True)
def stereo_inputs(monkeypatch):
    def input_for(spec, usual=rehearsal.input_for):
        if isinstance(spec, LtxText):
            return "word " * 300
        return (
            np.empty((2, spec.request().samples), np.float32)
            if isinstance(spec, LtxAudioVae)
            else usual(spec)
        )

    # Making the real filters takes their values.
    monkeypatch.setattr("torchaudio.functional.melscale_fbanks", lambda *_, **__: torch.empty(513, 64))
    monkeypatch.setattr(rehearsal, "input_for", input_for)


@pytest.mark.parametrize("recipe", [wan_5b, wan_i2v, ltx, ltx_720p])
def test_a_build_and_its_audit_fit_12_gb(plug_in, tmp_path, recipe):  # noqa: F811
    specs = recipe(tmp_path)
    card, device = plug_in("RTX 4070")
    rehearsal.encode_and_audit(device, specs, "fp16")
    print(f"{recipe.__name__}: {card.peak_bytes / 1e9:.1f} GB")
    assert 1e9 < card.peak_bytes < ROOM_BYTES


@pytest.mark.parametrize("stored", ["BF16", "F32"])
def test_gemma_12b_and_its_audit_fit_12_gb(plug_in, tmp_path, pipelines, monkeypatch, stored):  # noqa: F811
    config = transformers.Gemma3TextConfig(**GEMMA_12B)
    write_hollow(tmp_path / "text_encoder", lambda: transformers.Gemma3TextModel(config), "model", stored)
    write_hollow(
        tmp_path / "connectors", lambda: LTX2TextConnectors(per_modality_projections=True), dtype=stored
    )
    shutil.copytree(pipelines["ltx"] / "tokenizer", tmp_path / "tokenizer")
    monkeypatch.setattr(Tokenizer, "require_fit", lambda *_: None)
    spec = make(LtxText, tmp_path)
    card, device = plug_in("RTX 4070")
    # A whole batch of results, and one pass of the most tokens, after which the audit's model joins it.
    monkeypatch.setattr(text, "_passes", lambda counts, passes=text._passes: [next(passes(counts))])
    rehearsal.encode_and_audit(device, [spec], "fp16")
    print(f"Gemma, {stored}: {card.peak_bytes / 1e9:.1f} GB")
    assert 5e9 < card.peak_bytes < ROOM_BYTES


@pytest.mark.parametrize(("recipe", "latent_frames"), [(wan_5b, 2), (ltx, 16)])
def test_a_preview_fits_12_gb(plug_in, tmp_path, recipe, latent_frames):  # noqa: F811
    """Wan decodes one latent frame at a time, and each takes seconds to rehearse."""
    spec = recipe(tmp_path)[0]
    channels, _, *sides = spec.tensors()["mean"].shape
    card, device = plug_in("RTX 4070")
    latents = torch.empty(1, channels, latent_frames, *sides, device="cuda:0")
    spec.reconstruct(device.model(rehearsal.feature_of(spec), "float32"), latents)
    print(f"{recipe.__name__}, preview: {card.peak_bytes / 1e9:.1f} GB")
    assert 1e9 < card.peak_bytes < ROOM_BYTES
