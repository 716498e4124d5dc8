import copy
import json
import shutil

import pytest
import torch
from diffusers import CogVideoXPipeline, WanPipeline
from huggingface_hub import snapshot_download
from transformers import (
    AutoTokenizer,
    CLIPConfig,
    CLIPModel,
    CLIPTextConfig,
    CLIPTextModel,
    Gemma3TextConfig,
    Gemma3TextModel,
    T5EncoderModel,
    UMT5EncoderModel,
)

from vg_assets.encoders.networks.text_model import NarrowLinear, place_text_model, split_rows
from vg_assets.encoders.spec import Runtime
from vg_assets.encoders.stand_ins import seeded
from vg_assets.encoders.weights import find_weights
from vg_assets.errors import VgAssetsError
from vg_assets.recipes.cogvideox.text import CogVideoXText
from vg_assets.recipes.opensora.stand_ins import write_clip_text
from vg_assets.recipes.opensora.text import ClipTextStates
from vg_assets.recipes.wan.text import WanText
from vg_assets_tests.stand_ins import write_pipeline

CAPTIONS = [
    "a dog barks",
    "Rain on a roof.",
    "",
    " cafÃ© &amp;amp; “tea”\t\n at\u00a0<b>noon</b> &amp;lt;3 犬 ",
    "a very long caption " * 200,
]
FAMILIES = {
    "cogvideox": (CogVideoXText, CogVideoXPipeline, T5EncoderModel),
    "wan": (WanText, WanPipeline, UMT5EncoderModel),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    pipelines = {family: write_pipeline(tmp_path_factory.mktemp(family), family) for family in FAMILIES}
    return pipelines | {"clip": write_clip_text(tmp_path_factory.mktemp("clip"))}


def make(cls, folder, **settings):
    return cls(weights=find_weights(folder, cls.checkpoint), **settings)


@torch.inference_mode()
def encode(spec, captions):
    features = spec.encode(spec.load(Runtime()), captions)
    for name, tensor in spec.tensors().items():
        assert features[name].shape == (len(captions), *tensor.shape)
        assert features[name].dtype == getattr(torch, tensor.dtype)
    return features


@torch.inference_mode()
def prompt_embeds(family, folder, captions, length):
    _, pipeline_class, model_class = FAMILIES[family]
    pipeline = pipeline_class(
        tokenizer=AutoTokenizer.from_pretrained(folder / "tokenizer"),
        text_encoder=model_class.from_pretrained(folder / "text_encoder", dtype=torch.float32),
        vae=None,
        transformer=None,
        scheduler=None,
    )
    return pipeline.encode_prompt(captions, do_classifier_free_guidance=False, max_sequence_length=length)[0]


def worst_error(ours, expected):
    return max((row - other).norm() / other.norm() for row, other in zip(ours, expected, strict=True))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16, torch.float16])
def test_text_features_equal_the_pipelines(folders, tmp_path, family, stored):
    cls, _, model_class = FAMILIES[family]
    folder = shutil.copytree(
        folders[family], tmp_path / "copy", ignore=shutil.ignore_patterns("text_encoder")
    )
    model = model_class.from_pretrained(folders[family] / "text_encoder").to(stored)
    model.save_pretrained(folder / "text_encoder", max_shard_size="30KB")
    config = folder / "text_encoder/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dtype": "bfloat16"}))  # often untrue
    spec = make(cls, folder)
    expected = prompt_embeds(family, folder, CAPTIONS, spec.length)
    assert worst_error(encode(spec, CAPTIONS)["text_features"], expected) < 1e-4
    assert worst_error(encode(spec, CAPTIONS[:3])["text_features"], expected[:3]) < 1e-4
    assert worst_error(expected[:1], expected[1:2]) > 0.1


def test_wan_pads_with_zero_bytes(folders):
    states = encode(make(WanText, folders["wan"]), ["a", "a longer one"])["text_features"]
    assert states[0, :2].all()
    assert not states[0, 2:].view(torch.int32).any()


def test_trained_t5_equals_the_pipelines(tmp_path):
    # Like CogVideoX's, this tokenizer folder has only SentencePiece's file.
    parts = {
        "text_encoder": ["config.json", "model.safetensors"],
        "tokenizer": ["config.json", "tokenizer_config.json", "spiece.model"],
    }
    try:
        published = snapshot_download(
            "google-t5/t5-small", allow_patterns=[*parts["text_encoder"], *parts["tokenizer"]]
        )
    except OSError as error:
        pytest.skip(f"google-t5/t5-small cannot be downloaded: {error}")
    for part, names in parts.items():
        (tmp_path / part).mkdir()
        for name in names:
            (tmp_path / part / name).symlink_to(f"{published}/{name}")
    ours = encode(make(CogVideoXText, tmp_path), CAPTIONS)["text_features"]
    assert worst_error(ours, prompt_embeds("cogvideox", tmp_path, CAPTIONS, 226)) < 1e-4
    assert worst_error(ours[:1], ours[1:2]) > 0.1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_a_weight_is_narrowed_only_where_that_loses_nothing(dtype):
    weight = torch.randn(8, 16, generator=torch.Generator().manual_seed(0)).to(dtype).float()
    layer = NarrowLinear(weight, split=False)
    assert layer.matrix.dtype == dtype
    assert torch.equal(layer(torch.eye(16)), weight.T)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_split_rows_keep_their_digits_far_outside_float16s_range(dtype):
    rows = torch.randn(3, 64, generator=torch.Generator().manual_seed(0)) * torch.tensor([[1e-9], [1], [1e9]])
    parts, scale = split_rows(rows, dtype)
    assert worst_error(sum(parts.float().chunk(2)) * scale, rows) < 1e-5
    assert not split_rows(torch.zeros(1, 64), dtype)[0].any()


@pytest.mark.parametrize("layout", ["text model", "whole model as pytorch_model.bin"])
def test_clip_states_equal_each_caption_alone(folders, tmp_path, layout):
    folder = folders["clip"]
    tokenizer, stock = AutoTokenizer.from_pretrained(folder), CLIPTextModel.from_pretrained(folder)
    if layout != "text model":
        text = CLIPTextConfig.from_pretrained(folder).to_dict()
        vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        whole, folder = CLIPModel(CLIPConfig(text_config=text, vision_config=vision)), tmp_path
        stock = whole.text_model.eval()
        whole.config.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        torch.save(whole.state_dict(), folder / "pytorch_model.bin")
    for captions in (CAPTIONS, CAPTIONS[:3]):
        ours = encode(make(ClipTextStates, folder), captions)
        for caption, states, length in zip(captions, *ours.values(), strict=True):
            tokens = tokenizer([caption], truncation=True, max_length=77, return_tensors="pt")
            assert length == tokens.input_ids.shape[1]
            assert worst_error([states[:length]], stock(**tokens).last_hidden_state.detach()) < 1e-4
            assert not states[length:].view(torch.int32).any()


@pytest.mark.parametrize(
    ("cls", "name", "path", "content", "message"),
    [
        (WanText, "cogvideox", "vae/config.json", None, "model_type 't5', and this recipe needs 'umt5'"),
        (WanText, "wan", "tokenizer/tokenizer.json", None, "has no spiece.model or tokenizer.json"),
        (WanText, "wan", "tokenizer/tokenizer.json", "{", "Cannot load the tokenizer"),
        (WanText, "wan", "text_encoder/config.json", "{", "Cannot read .*config.json"),
        (WanText, "wan", "text_encoder/model.safetensors", "cut short", "Cannot read .*model.safetensors"),
        (ClipTextStates, "clip", "tokenizer.json", None, "has no tokenizer.json or vocab.json"),
    ],
)
def test_a_wrong_or_broken_folder_is_refused(folders, tmp_path, cls, name, path, content, message):
    folder = shutil.copytree(folders[name], tmp_path / "copy")
    (folder / path).unlink()
    if content:
        (folder / path).write_text(content)
    with pytest.raises(VgAssetsError, match=message):
        spec = make(cls, folder)
        spec.tensors()
        spec.load(Runtime())


@torch.inference_mode()
def test_a_placed_gemma_equals_the_stock_model_in_float32():
    """Unlike T5, it has a scaled table of tokens, rotary positions and, here, biases."""
    sizes = {
        "hidden_size": 24,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "head_dim": 8,
        "vocab_size": 50,
    }
    config = Gemma3TextConfig(**sizes, num_attention_heads=2, num_key_value_heads=1, attention_bias=True)
    model = seeded(Gemma3TextModel(config), 0).bfloat16().eval()
    ids = torch.arange(1, 21).view(2, 10)
    expected = copy.deepcopy(model).float()(ids).last_hidden_state
    place_text_model(model, Runtime())
    assert worst_error(model(ids).last_hidden_state, expected) < 1e-6
    assert model.layers[0].mlp.up_proj.matrix.dtype == torch.bfloat16
