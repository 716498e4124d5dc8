"""LTX-2's three encoders beside diffusers' own calls."""

import json
import shutil
from random import Random

import pytest
import torch
import torchaudio
from diffusers import AutoencoderKLLTX2Audio, AutoencoderKLLTX2Video, LTX2Pipeline, LTX2TextConnectors
from transformers import AutoTokenizer, Gemma3ForConditionalGeneration

from vg_assets.errors import VgAssetsError
from vg_assets.recipes.ltx import vae
from vg_assets.recipes.ltx.audio_vae import LtxAudioVae
from vg_assets.recipes.ltx.networks import text as text_network
from vg_assets.recipes.ltx.text import LtxText
from vg_assets.recipes.ltx.vae import LtxVae
from vg_assets_tests.recipes.common import clips, error, make, make_vae, noise, pixels, run

CAPTIONS = ["  a dog barks ", "", "a much longer caption, with punctuation!", "word " * 300]


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize(("frames", "chunk"), [(1, 32), (33, 32), (41, 32), (33, 8), (49, 16)])
def test_video_latents_in_chunks_are_those_of_one_stock_call(pipelines, monkeypatch, frames, chunk):
    monkeypatch.setattr(vae, "CHUNK_PIXELS", chunk * 32 * 64)
    spec, batch = make_vae(LtxVae, pipelines["ltx"], frames), clips(frames, batch=2 if frames == 41 else 1)
    stock = AutoencoderKLLTX2Video.from_pretrained(pipelines["ltx"] / "vae")
    mode, ours = stock.encode(pixels(batch)).latent_dist.mode(), run(spec, batch)["mean"]
    assert error(ours, mode) < 1e-5
    shift, scale = (torch.tensor(spec.reader_info()[name]).view(-1, 1, 1, 1) for name in ("shift", "scale"))
    expected = LTX2Pipeline._normalize_latents(mode, stock.latents_mean, stock.latents_std)
    assert error((ours - shift) * scale, expected) < 1e-5
    if excerpt := spec.excerpt(Random(0)):
        assert (
            error(
                stock.encode(pixels(batch[:, excerpt.inputs])).latent_dist.mode(), ours[:, :, excerpt.outputs]
            )
            < 1e-5
        )


def test_tiling_is_diffusers_own(pipelines):
    batch = clips(1, 32, 576)
    stock = AutoencoderKLLTX2Video.from_pretrained(pipelines["ltx"] / "vae")
    stock.enable_tiling()
    ours = run(make_vae(LtxVae, pipelines["ltx"], 1, 32, 576, tiling=True), batch)["mean"]
    assert error(ours, stock.encode(pixels(batch)).latent_dist.mode()) < 1e-5


@pytest.mark.parametrize(("frames", "fps", "steps"), [(41, 24, 43), (9, 25, 10), (17, 30, 15), (1, 60, 1)])
def test_audio_latents(pipelines, frames, fps, steps):
    spec = make(LtxAudioVae, pipelines["ltx"], seconds=frames / fps)
    sound = noise(spec.request().samples, batch=2)
    sound[1] = 0
    rows = run(spec, sound)
    assert rows["audio_mean"].shape == (2, 8, steps, 16)
    assert rows["has_audio"].tolist() == [1, 0]
    if frames == 1:
        return
    stock = AutoencoderKLLTX2Audio.from_pretrained(pipelines["ltx"] / "audio_vae")
    bands = torchaudio.functional.melscale_fbanks(513, 0, 8000, 64, 16000, "slaney", "slaney")
    spectrum = torch.stft(sound.flatten(0, 1), 1024, 160, window=torch.hann_window(1024), return_complex=True)
    mode = stock.encode(
        (spectrum.abs().mT @ bands).clamp_min(1e-5).log().unflatten(0, (2, 2))
    ).latent_dist.mode()
    expected = LTX2Pipeline._normalize_audio_latents(
        LTX2Pipeline._pack_audio_latents(mode), stock.latents_mean, stock.latents_std
    )
    shift, scale = (
        torch.tensor(spec.reader_info()[name])[:, None] for name in ("audio_shift", "audio_scale")
    )
    assert error(LTX2Pipeline._pack_audio_latents((rows["audio_mean"] - shift) * scale), expected) < 1e-5


def stock_projections(folder, captions, length):
    """What the two connectors are given, when the pipeline encodes a prompt."""
    connectors = LTX2TextConnectors.from_pretrained(folder / "connectors")
    pipeline = LTX2Pipeline(
        text_encoder=Gemma3ForConditionalGeneration.from_pretrained(folder / "text_encoder"),
        tokenizer=AutoTokenizer.from_pretrained(folder / "tokenizer"),
        connectors=connectors,
        **dict.fromkeys(["scheduler", "vae", "audio_vae", "transformer", "vocoder"]),
    )
    given = []
    for connector in (connectors.video_connector, connectors.audio_connector):
        connector.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0]))
    states, mask, *_ = pipeline.encode_prompt(
        captions, do_classifier_free_guidance=False, max_sequence_length=length
    )
    connectors(states, mask)
    return *given, mask


@pytest.mark.parametrize("version", ["ltx", "ltx 2.0"])
def test_text_states_are_what_the_stock_connectors_get(pipelines, monkeypatch, version):
    monkeypatch.setattr(text_network, "TOKENS_A_PASS", 100)
    spec = make(LtxText, pipelines[version])
    rows, padding = run(spec, CAPTIONS), spec.reader_info()["text_padding"]
    video, audio, mask = stock_projections(pipelines[version], CAPTIONS, 1024)
    assert torch.equal(rows["text_mask"], mask) and mask.sum(1).tolist() == [12, 1, 41, 1024]
    expected = {"text_features": video} | ({"audio_text_features": audio} if version == "ltx" else {})
    assert rows.keys() == {"text_mask", *expected}
    for name, states in expected.items():
        assert not rows[name][mask == 0].numpy().tobytes().strip(b"\0")
        padded = torch.where(mask[..., None] == 1, rows[name], torch.tensor(padding.get(name, 0.0)))
        assert (
            max(
                error(ours[kept == 1], theirs[kept == 1])
                for ours, theirs, kept in zip(padded, states, mask, strict=True)
            )
            < 1e-5
        )
        assert error(padded, states) < 1e-5


def test_a_tokenizer_that_adds_no_first_token_gets_one(pipelines, tmp_path):
    shutil.copytree(pipelines["ltx"] / "tokenizer", tmp_path, dirs_exist_ok=True)
    document = json.loads((tmp_path / "tokenizer.json").read_text())
    (tmp_path / "tokenizer.json").write_text(json.dumps(document | {"post_processor": None}))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "GemmaTokenizer"}')
    assert AutoTokenizer.from_pretrained(tmp_path)("").input_ids == []
    ours = run(make(LtxText, pipelines["ltx"], {"tokenizer": tmp_path}, length=128), CAPTIONS)
    expected = run(make(LtxText, pipelines["ltx"], length=128), CAPTIONS)
    assert all(torch.equal(ours[name], value) for name, value in expected.items())


def test_other_models_are_refused(pipelines, tmp_path):
    with pytest.raises(VgAssetsError, match=r"AutoencoderKLWan.*needs 'AutoencoderKLLTX2Video'"):
        make_vae(LtxVae, pipelines["wan"], 9).tensors()
    with pytest.raises(VgAssetsError, match=r"'umt5'.*needs 'gemma3'"):
        make(LtxText, pipelines["wan"])
    LTX2TextConnectors(8, 3, 1, 8, 1, audio_connector_num_attention_heads=1).save_pretrained(
        tmp_path / "connectors"
    )
    with pytest.raises(VgAssetsError, match=r"takes 24 values a token, and .* gives 7 x 32"):
        make(LtxText, pipelines["ltx"], {"connectors": tmp_path}).tensors()
