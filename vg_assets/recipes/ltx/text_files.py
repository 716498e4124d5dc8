"""Finds Gemma and LTX-2's text projection: in a pipeline, in Gemma's own folder, or in single files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vg_assets.encoders.model_config import pipeline_part, require_vocabulary
from vg_assets.encoders.single_files import Part, identify, opened_as
from vg_assets.encoders.tensor_files import Tensors, count_layers, read_metadata, renamed
from vg_assets.encoders.tokenizer_files import tokenizer_folder, with_tokenizer
from vg_assets.encoders.weights import Checkpoint, Weights, find_any, find_weights
from vg_assets.errors import VgAssetsError

PIPELINE = "Lightricks/LTX-2"
PROJECTIONS = {
    "text_proj_in": "text_features",
    "video_text_proj_in": "text_features",
    "audio_text_proj_in": "audio_text_features",
}
"""diffusers' name of each layer, and the tensor that it gives. The first is LTX-2.0's."""

# Lightricks/LTX-2 has Gemma twice, under both libraries' file names.
_GEMMA_FILES = "model*.safetensors"
IN_PIPELINE = Checkpoint(
    needs=("text_encoder/config.json", f"text_encoder/{_GEMMA_FILES}", "tokenizer/tokenizer_config.json"),
    extras=("text_encoder/model.safetensors.index.json", "tokenizer/*.json", "tokenizer/*.model"),
    single_file=True,
)
_ALONE = Checkpoint(
    needs=("config.json", _GEMMA_FILES, "tokenizer_config.json"),
    extras=("model.safetensors.index.json", "tokenizer.json", "tokenizer.model", "special_tokens_map.json"),
    single_file=True,
)
_CONNECTORS = Checkpoint(
    needs=("connectors/config.json", "connectors/*.safetensors"),
    extras=("connectors/*.safetensors.index.json",),
    single_file=True,
)
_GEMMA_TYPES = ("gemma3", "gemma3_text", "gemma4_unified", "gemma4_unified_text")
_TEXT_MODEL = ((r"^(model\.language_model|language_model\.model|language_model|model)\.", ""),)
GEMMA_3_ROPE = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
}
_PROJECTION = "LTX-2's text projection"


def locate(source: str, models: Mapping[str, str], *, download: bool) -> Weights:
    weights = find_any(source, _ALONE, IN_PIPELINE, download=download)
    gemma(weights)  # a wrong model is named before anything else is downloaded
    weights = with_tokenizer(weights, models, PIPELINE, download=download)
    if weights.path.is_file() and _PROJECTION in identify(weights.path):  # LTX-2.5's file has both
        return weights
    return weights.joined("connectors", find_weights(models["connectors"], _CONNECTORS, download=download))


def gemma(weights: Weights) -> Part:
    """The language model alone, without its head or image tower."""
    if weights.path.is_file():
        with opened_as(weights.path, "a Gemma text encoder", "text", _TEXT_MODEL) as tensors:
            stated = read_metadata(weights.path).get("gemma_config")
            config = json.loads(stated) if stated else _gemma_3_config(tensors)
    else:
        folder = (
            weights.path if weights.path / "config.json" in weights.files else weights.path / "text_encoder"
        )
        whole = pipeline_part(folder, "model_type", *_GEMMA_TYPES, files=_GEMMA_FILES)
        config, tensors = whole.config, renamed(whole.tensors, _TEXT_MODEL)
    model_type = config["model_type"].removesuffix("_text") + "_text"
    ours = {
        name: tensor for name, tensor in tensors.items() if name.startswith(("layers.", "embed_", "norm."))
    }
    # A config leaves out what equals its class's default.
    sizes = {"num_hidden_layers": count_layers(ours, "layers"), "model_type": model_type}
    part = Part(weights.path, sizes | config.get("text_config", config), ours)
    part.config.setdefault("hidden_size", part.tensor("norm.weight").shape[0])
    return part


def tokenizer(weights: Weights) -> Path:
    folder = tokenizer_folder(weights, "tokenizer.model", {"tokenizer_class": "GemmaTokenizer"})
    require_vocabulary(folder, "tokenizer.json", "tokenizer.model")
    return folder


def projections(weights: Weights) -> Part:
    path = weights.path_of("connectors") or weights.path
    if path.is_file():
        rules = ((r"^.*?(video_|audio_|)aggregate_embed\.", r"\1text_proj_in."),)
        with opened_as(path, _PROJECTION, "connectors", rules) as tensors:
            _require_same_version(path, weights)
    else:
        tensors = pipeline_part(path / "connectors", "_class_name", "LTX2TextConnectors").tensors
    part = Part(path, {}, {name: each for name, each in tensors.items() if name.split(".")[0] in PROJECTIONS})
    if "text_proj_in.weight" not in part.tensors:
        part.tensor("video_text_proj_in.weight")
    return part


def _require_same_version(path: Path, weights: Weights) -> None:
    """LTX-2.5 has a Gemma 4 of its own, with Gemma 3's sizes. Its checkpoints say so."""
    if path != weights.path:
        needed = "gemma4" if "gemma_source_checkpoint" in read_metadata(path) else "gemma3"
        if not gemma(weights).config["model_type"].startswith(needed):
            raise VgAssetsError(
                f"{path} was trained with Gemma {needed[-1]}, which {weights.path} is not. "
                "Give the Gemma of this version of LTX-2 as `models.text`."
            )


def _gemma_3_config(tensors: Tensors) -> dict[str, Any]:
    """ComfyUI's file has no config. What the tensors do not show is as in Gemma 3 12B."""
    vocabulary, width = tensors["embed_tokens.weight"].shape
    head = tensors["layers.0.self_attn.q_norm.weight"].shape[0]
    return {
        "model_type": "gemma3_text",
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": tensors["layers.0.mlp.up_proj.weight"].shape[0],
        "head_dim": head,
        "query_pre_attn_scalar": head,
        "num_attention_heads": tensors["layers.0.self_attn.q_proj.weight"].shape[0] // head,
        "num_key_value_heads": tensors["layers.0.self_attn.k_proj.weight"].shape[0] // head,
        "sliding_window": 1024,
        "rope_parameters": GEMMA_3_ROPE,
    }
