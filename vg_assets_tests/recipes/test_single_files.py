"""Checkpoints of one file.

`reference/*.json` has the names and shapes of the tensors that Wan's and Lightricks' own classes save, at small
sizes. `reference/originals.npz` has what those classes computed from `seeded_tensor`'s values, for the inputs here.
They were Wan2.2's `wan/modules`, musubi-tuner 30c658c's copy of Wan 2.1's CLIP, and LTX-2 400fd31's `ltx_core`.
"""

import io
import json
import shutil
import string
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file, save_file

from vg_assets.encoders.spec import Runtime
from vg_assets.errors import VgAssetsError
from vg_assets.recipes.cogvideox.text import CogVideoXText
from vg_assets.recipes.cogvideox.vae import CogVideoXVae
from vg_assets.recipes.ltx.audio_vae import LtxAudioVae
from vg_assets.recipes.ltx.text import LtxText
from vg_assets.recipes.ltx.vae import LtxVae
from vg_assets.recipes.wan.image_encoder import WanImageStates
from vg_assets.recipes.wan.text import WanText
from vg_assets.recipes.wan.vae import WanVae
from vg_assets.recipes.wan_5b.vae import Wan5bVae
from vg_assets_tests.recipes.common import clips, error, make, make_vae, noise, request, run, seeded_tensor

REFERENCE = Path(__file__).parent / "reference"
CAPTIONS = ["a dog barks at night", "rain,  then 12 bells!"]
WEIGHTS = "diffusion_pytorch_model.safetensors"


def original(name):
    layout = json.loads((REFERENCE / f"{name}.json").read_text())
    return {key: seeded_tensor(key, shape) for key, shape in layout.items()}


def expected(name):
    with np.load(REFERENCE / "originals.npz") as stored:
        return stored[name]


def saved(path, state, **metadata):
    save_file(state, path, metadata) if path.suffix == ".safetensors" else torch.save(state, path)
    return path


def as_tensor(data):
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def assert_same(rows, others, limit=1e-6):
    assert rows.keys() == others.keys()
    assert max(error(rows[name].float(), value.float()) for name, value in others.items()) < limit


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
@pytest.mark.parametrize(("name", "cls"), [("wan21", WanVae), ("wan22", Wan5bVae)])
def test_a_wan_vae_gives_what_wans_own_code_does(tmp_path, pipelines, name, cls, suffix):
    spec = make_vae(cls, saved(tmp_path / f"vae{suffix}", original(name)), 9)
    mean = run(spec, clips(9))["mean"]
    assert error(mean, expected(name)) < 1e-5
    assert (
        error(spec.reconstruct(spec.load(Runtime()), mean)[..., ::8, ::8], expected(f"{name}_decoded")) < 1e-4
    )
    assert (
        spec.reader_info()["scale"]
        == make_vae(cls, pipelines["wan_5b" if "22" in name else "wan"], 9).reader_info()["scale"]
    )


def test_wans_own_text_encoder_finds_the_tokenizer_beside_it(tmp_path, pipelines):
    shutil.copytree(pipelines["wan"] / "tokenizer", tmp_path / "google/umt5-xxl")
    spec = make(WanText, saved(tmp_path / "models_t5_umt5-xxl-enc-bf16.pth", original("umt5")))
    states, truth = run(spec, CAPTIONS)["text_features"], expected("umt5")
    assert error(states[:1, : truth.shape[1]], truth) < 1e-5 and not states[0, truth.shape[1] :].any()
    assert tmp_path / "google/umt5-xxl/tokenizer.json" in spec.weights.files


def test_wans_own_clip(tmp_path):
    spec = make(WanImageStates, saved(tmp_path / "clip.pth", original("clip")), frames=request(1, 48, 80))
    assert error(run(spec, clips(1, 48, 80))["image_features_original"][:, ::8], expected("clip")) < 1e-5


def test_ltx_2_in_one_file_gives_what_its_trainer_caches(tmp_path, pipelines):
    path = saved(tmp_path / "ltx-2.3.safetensors", original("ltx"))
    spec = make_vae(LtxVae, path, 73)
    shift, scale = (torch.tensor(spec.reader_info()[name]).view(-1, 1, 1, 1) for name in ("shift", "scale"))
    assert error((run(spec, clips(73))["mean"] - shift) * scale, expected("ltx_video")) < 1e-5
    spec = make(LtxAudioVae, path, seconds=9 / 24)
    shift, scale = (
        torch.tensor(spec.reader_info()[name])[:, None] for name in ("audio_shift", "audio_scale")
    )
    assert error((run(spec, noise(6000))["audio_mean"] - shift) * scale, expected("ltx_audio")) < 1e-5
    rows = run(make(LtxText, pipelines["ltx"], {"connectors": path}), [" a dog barks"])
    assert error(rows["text_features"][rows["text_mask"] == 1], expected("ltx_text")) < 1e-5
    assert error(rows["audio_text_features"][rows["text_mask"] == 1], expected("ltx_audio_text")) < 1e-5


def test_ltx_2s_vaes_in_files_of_their_own_and_in_bfloat16(tmp_path):
    state = {key: value.bfloat16() for key, value in original("ltx").items()}
    whole = saved(tmp_path / "whole.safetensors", {key: value.float() for key, value in state.items()})
    video = {key.removeprefix("vae."): value for key, value in state.items() if key.startswith("vae.")}
    audio = {key: value for key, value in state.items() if key.startswith("audio_vae.")}
    for cls, part, settings, batch in (
        (LtxVae, video, {"frames": request(9), "frame_count": 9}, clips(9)),
        (LtxAudioVae, audio, {"seconds": 0.25}, noise(4000)),
    ):
        ours, truth = (
            make(cls, each, **settings)
            for each in (saved(tmp_path / f"{cls.__name__}.safetensors", part), whole)
        )
        assert_same(run(ours, batch), run(truth, batch))
        assert ours.reader_info() == truth.reader_info()


@pytest.mark.parametrize(("family", "cls"), [("wan", WanText), ("cogvideox", CogVideoXText)])
def test_comfyuis_t5_takes_the_pipelines_tokenizer(tmp_path, pipelines, family, cls):
    path = shutil.copy(pipelines[family] / "text_encoder/model.safetensors", tmp_path / "t5xxl.safetensors")
    spec = make(cls, path, {"pipeline": pipelines[family]}, length=32)
    assert_same(run(spec, CAPTIONS), run(make(cls, pipelines[family], length=32), CAPTIONS))


def test_comfyuis_clip(tmp_path, pipelines):
    state = load_file(pipelines["wan i2v"] / "image_encoder/model.safetensors")
    state = {f"vision_model.{key.removeprefix('vision_model.')}": value for key, value in state.items()}
    state["vision_model.embeddings.position_ids"] = torch.arange(257)[None]
    files = (saved(tmp_path / "clip_vision_h.safetensors", state), pipelines["wan i2v"])
    assert_same(*(run(make(WanImageStates, each, frames=request(1)), clips(1)) for each in files))


def trained_vocabulary(**options):
    model, text = io.BytesIO(), [*CAPTIONS, string.ascii_lowercase] * 5
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text), model_writer=model, vocab_size=64, hard_vocab_limit=False, minloglevel=2,
        pad_id=0, eos_id=1, bos_id=2, unk_id=3, **options,
    )  # fmt: skip
    return model.getvalue(), sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def test_comfyuis_umt5_has_its_own_tokenizer(tmp_path, pipelines):
    data, tokenizer = trained_vocabulary()
    state = load_file(pipelines["wan"] / "text_encoder/model.safetensors") | {"spiece_model": as_tensor(data)}
    spec = make(WanText, saved(tmp_path / "umt5_xxl_fp16.safetensors", state))
    ids = torch.tensor([[*tokenizer.encode("a dog ж barks"), 1]])
    stock = transformers.UMT5EncoderModel.from_pretrained(pipelines["wan"] / "text_encoder")
    states = run(spec, ["a dog ж barks"])["text_features"]
    assert 3 in ids and error(states[:, : ids.shape[1]], stock(ids).last_hidden_state) < 1e-5


def comfy_gemma(pipeline):
    state = load_file(pipeline / "text_encoder/model.safetensors")
    return {key.replace("language_model.model.", "model."): value for key, value in state.items()}


def test_gemma_in_its_own_folder_or_in_comfyuis_file(tmp_path, pipelines):
    folder, models = pipelines["ltx"], {"connectors": pipelines["ltx"]}
    truth = run(make(LtxText, folder, length=128), CAPTIONS)
    for part in ("text_encoder", "tokenizer"):
        shutil.copytree(folder / part, tmp_path / "gemma", dirs_exist_ok=True)
    assert_same(run(make(LtxText, tmp_path / "gemma", models, length=128), CAPTIONS), truth)
    path = saved(tmp_path / "bare.safetensors", comfy_gemma(folder))
    assert_same(run(make(LtxText, path, models | {"tokenizer": folder}, length=128), CAPTIONS), truth)

    data, tokenizer = trained_vocabulary(
        model_type="bpe", add_dummy_prefix=False, remove_extra_whitespaces=False, normalization_rule_name="identity",
        bos_piece="<bos>", eos_piece="<eos>",
    )  # fmt: skip
    path = saved(
        tmp_path / "gemma_3_12B_it.safetensors", comfy_gemma(folder) | {"spiece_model": as_tensor(data)}
    )
    model = make(LtxText, path, models).load(Runtime())
    assert [model._tokenize(each, 128) for each in CAPTIONS] == tokenizer.encode(CAPTIONS, add_bos=True)


def test_ltx_2_5s_file_has_gemma_4_its_tokenizer_and_the_projection(tmp_path, pipelines):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 6, "vocab_size": 100}
    config = transformers.Gemma4UnifiedTextConfig(**sizes, head_dim=8, global_head_dim=16)
    torch.manual_seed(0)
    gemma = transformers.Gemma4UnifiedTextModel(config).eval()
    projection = {key: value for key, value in original("ltx").items() if key.startswith("text_")}
    tokenizer = (pipelines["ltx"] / "tokenizer/tokenizer.json").read_bytes()
    state = {f"model.{key}": value for key, value in gemma.state_dict().items()} | projection
    stated = json.dumps({"model_type": "gemma4_unified", "text_config": config.to_dict()})
    path = saved(
        tmp_path / "gemma4.safetensors", state | {"tokenizer_json": as_tensor(tokenizer)}, gemma_config=stated
    )
    rows = run(make(LtxText, path, length=128), CAPTIONS)

    stock = transformers.AutoTokenizer.from_pretrained(pipelines["ltx"] / "tokenizer")
    tokens = stock(CAPTIONS, padding="max_length", max_length=128, return_tensors="pt")
    states = torch.stack(gemma(**tokens, output_hidden_states=True).hidden_states, dim=-1)
    normed = (states * (states.square().mean(2, keepdim=True) + 1e-6).rsqrt()).flatten(2) * (40 / 32) ** 0.5
    weight, bias = (
        projection[f"text_embedding_projection.video_aggregate_embed.{each}"] for each in ("weight", "bias")
    )
    kept = tokens.attention_mask == 1
    assert error(rows["text_features"][kept], (normed @ weight.T + bias)[kept]) < 1e-5

    later = saved(tmp_path / "ltx-2.5.safetensors", original("ltx"), gemma_source_checkpoint="{}")
    with pytest.raises(VgAssetsError, match="was trained with Gemma 4"):
        make(LtxText, pipelines["ltx"], {"connectors": later}).tensors()


SETTINGS = {
    WanText: {},
    CogVideoXText: {},
    LtxText: {},
    LtxAudioVae: {"seconds": 1},
    WanImageStates: {"frames": None},
}


@pytest.mark.parametrize(
    ("given", "cls", "message"),
    [
        ("wan22", WanVae, "is Wan 2.2 TI2V-5B's VAE, and this recipe needs Wan 2.1's VAE.*`models.vae`"),
        ("wan21", Wan5bVae, "is Wan 2.1's VAE, and this recipe needs Wan 2.2 TI2V-5B's VAE"),
        ("umt5", WanVae, "is a UMT5 text encoder"),
        ("umt5", CogVideoXText, "is a UMT5 text encoder, and this recipe needs a T5 text encoder"),
        ("clip", WanText, "is a CLIP image encoder.*`models.text`"),
        ("ltx", LtxText, "is an LTX-2 checkpoint, and this recipe needs a Gemma text encoder"),
        ("ltx", WanImageStates, "is an LTX-2 checkpoint"),
        ("wan21", CogVideoXVae, "is Wan 2.1's VAE, in one file"),
        ("cogvideox/text_encoder/model.safetensors", WanText, "is a T5 text encoder, and this recipe needs a UMT5"),
        ("ltx/text_encoder/model.safetensors", WanText, "is a Gemma text encoder"),
        (f"cogvideox/vae/{WEIGHTS}", LtxVae, "is CogVideoX's VAE"),
        (f"ltx/audio_vae/{WEIGHTS}", LtxVae, "is LTX-2's audio VAE"),
        (f"ltx/vae/{WEIGHTS}", LtxAudioVae, "is LTX-2's video VAE"),
        (["diffusion_model.blocks.0.self_attn.q.lora_A.weight"], WanVae, "is a LoRA"),
        (["blocks.0.modulation", "blocks.0.self_attn.q.weight"], WanText, "is a Wan transformer"),
        (["patchify_proj.bias", "vae.encoder.down_blocks.1.conv.conv.bias", "mean"], LtxVae, "is an LTX-Video"),
        (["weight"], WanVae, "is no model that vg_assets knows"),
        (["encoder.downsamples.0.residual.0.gamma"], WanVae, "is not all of Wan 2.1's VAE: .* is missing"),
    ],
)  # fmt: skip
def test_a_file_of_the_wrong_model_is_named(tmp_path, pipelines, given, cls, message):
    if "/" in given:
        path = pipelines[given.partition("/")[0]] / given.partition("/")[2]
    else:
        state = original(given) if isinstance(given, str) else {key: torch.zeros(1) for key in given}
        path = saved(tmp_path / "model.safetensors", state)
    with pytest.raises(VgAssetsError, match=message):
        make(cls, path, **SETTINGS.get(cls, {"frames": request(1), "frame_count": 1})).tensors()


class Hostile:
    def __reduce__(self):
        return print, ("pickled code ran",)


def test_files_that_cannot_be_used_say_why(tmp_path, pipelines, capsys):
    def refusal(path, **models):
        with pytest.raises(VgAssetsError) as raised:
            run(make(WanText, path, {"tokenizer": pipelines["wan"]} | models), CAPTIONS)
        return str(raised.value)

    state, name = original("umt5"), "blocks.1.attn.o.weight"
    assert "pickled code is never run" in refusal(saved(tmp_path / "a.pth", state | {"extra": Hostile()}))
    assert "pickled code ran" not in capsys.readouterr().out
    quantized = state | {name: state[name].to(torch.float8_e4m3fn)}
    assert "is quantized" in refusal(saved(tmp_path / "fp8.safetensors", quantized))
    assert "SelfAttention.o.weight is missing" in refusal(
        saved(tmp_path / "b.pth", {k: v for k, v in state.items() if k != name})
    )
    wide = state | {"token_embedding.weight": torch.zeros(5000, 32)}
    assert "has 192 tokens" in refusal(saved(tmp_path / "wide.pth", wide))
    whole = saved(tmp_path / "whole.safetensors", state).read_bytes()
    for number, (data, message) in enumerate(
        [(whole[:-1], "ends after"), (b"<html>404</html>", "not a safetensors"), (b"", "not a safetensors")]
    ):
        (path := tmp_path / f"{number}.safetensors").write_bytes(data)
        assert message in refusal(path)
