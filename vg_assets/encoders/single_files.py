"""Checkpoints of one file, as trainers and ComfyUI use them. They have no config: the tensors give the sizes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vg_assets.encoders.tensor_files import Rules, StoredTensor, Tensors, list_tensors, renamed
from vg_assets.errors import VgAssetsError

LTX_BUNDLE = "an LTX-2 checkpoint"
_MODELS = {
    "a LoRA": (r"lora_(down|A)\.",),
    LTX_BUNDLE: (r"(^|\.)audio_(patchify_proj|proj_in)\.",),
    "an LTX-Video checkpoint": (r"(^|\.)patchify_proj\.",),
    "a Wan transformer": (r"(^|\.)blocks\.0\.(modulation|scale_shift_table)$",),
    "Wan 2.2 TI2V-5B's VAE": (r"^encoder\.down(samples|_blocks)\.0\.(downsamples|resnets)\.0\..*gamma",),
    "Wan 2.1's VAE": (r"^encoder\.down(samples|_blocks)\.0\.(residual\.0|norm1)\.gamma",),
    "a UMT5 text encoder": (r"^blocks\.1\.pos_embedding\.|^encoder\.block\.1\..*relative_attention_bias",),
    "a T5 text encoder": (r"^encoder\.block\.0\.layer\.0\.SelfAttention\.",),
    "a Gemma text encoder": (r"(^|\.)layers\.0\.pre_feedforward_layernorm\.",),
    "a CLIP image encoder": (r"^(vision_model\.)?embeddings\.class_embedding|^visual\.cls_embedding",),
    "LTX-2's video VAE": (r"^(vae\.)?encoder\.down_blocks\.(0\.downsamplers\.0|1)\.conv\.conv\.", "mean"),
    "LTX-2's audio VAE": (r"^(audio_vae\.)?encoder\.mid\.block_1\.conv1\.conv\.", "mean"),
    "LTX-2's text projection": (r"aggregate_embed\.|text_proj_in\.",),
    "CogVideoX's VAE": (r"^decoder\.norm_out\.conv_y\.",),
    "HunyuanVideo's VAE": (r"^encoder\.conv_in\.conv\.", r"^encoder\.mid(_block\.attentions|\.attn_1)\."),
    "an image VAE": (r"^(first_stage_model\.)?encoder\.mid(_block\.attentions|\.attn_1)\.",),
}
"""Patterns that the names of a model's tensors have. The first model that fits names the file."""
_FULL_PRECISION = ("float64", "float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Part:
    """A model's config and its tensors, under the names that diffusers or transformers gives them."""

    path: Path
    config: dict[str, Any]
    tensors: Tensors
    without: tuple[str, ...] = ()
    """Submodules that are not loaded."""

    def __post_init__(self) -> None:
        for name, tensor in self.tensors.items():
            if name.endswith(".weight") and tensor.dtype not in _FULL_PRECISION:
                raise VgAssetsError(
                    f"{self} is quantized ({tensor.key} is {tensor.dtype}), so its features would not be the "
                    "model's. Give its fp16, bf16 or fp32 file under `models:`."
                )

    def __str__(self) -> str:
        return str(self.path)

    def require(self, settings: Mapping[str, Any]) -> None:
        """A setting that the config leaves out is taken to be the supported one."""
        for name, value in settings.items():
            if self.config.get(name, value) != value:
                raise VgAssetsError(f"{self} has {name} {self.config[name]!r}. Only {value!r} is supported.")

    def tensor(self, name: str) -> StoredTensor:
        if name not in self.tensors:
            raise VgAssetsError(f"{self} does not fit the model: {name} is missing. Download it again.")
        return self.tensors[name]


def identify(path: Path) -> list[str]:
    """The known models that a file fits."""
    names = "\n".join(list_tensors(path))
    return [
        model
        for model, marks in _MODELS.items()
        if all(re.search(mark, names, re.MULTILINE) for mark in marks)
    ]


def name_of(path: Path) -> str:
    return next(iter(identify(path)), "no model that vg_assets knows")


@contextmanager
def opened_as(path: Path, model: str, setting: str, rules: Rules = ()) -> Iterator[Tensors]:
    """The renamed tensors of a file that must contain `model`. To look up one that is absent is an error."""
    found = identify(path)
    advice = f"Give that, or a diffusers pipeline, as `models.{setting}`."
    is_bundle = found[:1] == [LTX_BUNDLE] or {"a Gemma text encoder", "LTX-2's text projection"} <= {*found}
    if model not in (found if is_bundle else found[:1]):
        raise VgAssetsError(f"{path} is {name_of(path)}, and this recipe needs {model}. {advice}")
    try:
        yield renamed(list_tensors(path), rules)
    except KeyError as error:
        raise VgAssetsError(f"{path} is not all of {model}: {error.args[0]} is missing. {advice}") from error
