"""Wan's original checkpoints, and ComfyUI's copies of them: their names for the tensors, and their configs."""

import re
from pathlib import Path
from typing import Any

from vg_assets.encoders.single_files import Part, opened_as
from vg_assets.encoders.tensor_files import Rules, Tensors, count_layers, renamed

UMT5_RENAMES: Rules = (
    (r"^token_embedding\.", "shared."),
    (r"^norm\.", "encoder.final_layer_norm."),
    (r"^blocks\.", "encoder.block."),
    (r"\.norm1\.", ".layer.0.layer_norm."),
    (r"\.attn\.", ".layer.0.SelfAttention."),
    (r"\.pos_embedding\.embedding\.", ".layer.0.SelfAttention.relative_attention_bias."),
    (r"\.norm2\.", ".layer.1.layer_norm."),
    (r"\.ffn\.gate\.0\.", ".layer.1.DenseReluDense.wi_0."),
    (r"\.ffn\.fc1\.", ".layer.1.DenseReluDense.wi_1."),
    (r"\.ffn\.fc2\.", ".layer.1.DenseReluDense.wo."),
)
_IN_BLOCK = {"0": "norm1", "2": "conv1", "3": "norm2", "6": "conv2"}
_VAE_RENAMES: Rules = (
    (r"^conv1\.", "quant_conv."),
    (r"^conv2\.", "post_quant_conv."),
    (r"coder\.conv1\.", "coder.conv_in."),
    (r"\.head\.0\.", ".norm_out."),
    (r"\.head\.2\.", ".conv_out."),
    (r"\.middle\.1\.", ".mid_block.attentions.0."),
    (r"\.middle\.([02])\.", lambda match: f".mid_block.resnets.{int(match[1]) // 2}."),
    (r"\.residual\.([0236])\.", lambda match: f".{_IN_BLOCK[match[1]]}."),
    (r"\.shortcut\.", ".conv_shortcut."),
    (r"coder\.(down|up)samples\.", r"coder.\1_blocks."),
    # The 5B's stages each have a list of their own, which ends in the resampler.
    (r"\.(down|up)samples\.\d+\.(resample|time_conv)\.", r".\1sampler.\2."),
    (r"\.(down|up)samples\.", ".resnets."),
)
_STAGES = range(4)


def vae_file(path: Path, model: str, settings: dict[str, Any]) -> Part:
    """`settings` are the published VAE's, as far as its tensors do not show them."""
    with opened_as(path, model, "vae", _VAE_RENAMES) as tensors:
        if settings["is_residual"]:
            blocks = count_layers(tensors, "encoder.down_blocks.0.resnets")
            firsts = [f"{stage}.resnets.0" for stage in _STAGES]
        else:
            blocks = count_layers(tensors, "encoder.down_blocks") // len(_STAGES)
            firsts = [str(stage * (blocks + 1)) for stage in _STAGES]
            tensors = _in_stages(tensors, blocks + 2)
        widths = [tensors[f"encoder.down_blocks.{first}.conv1.weight"].shape[0] for first in firsts]
        base, channels = tensors["encoder.conv_in.weight"].shape[:2]
        sizes = {
            "_class_name": "AutoencoderKLWan",
            "base_dim": base,
            "decoder_base_dim": tensors["decoder.conv_out.weight"].shape[1],
            "z_dim": tensors["post_quant_conv.weight"].shape[0],
            "dim_mult": [width // base for width in widths],
            "num_res_blocks": blocks,
            "temperal_downsample": [False, True, True],
            "in_channels": channels,
            "out_channels": channels,
        }
    return Part(path, sizes | settings, tensors)


def _in_stages(tensors: Tensors, per_stage: int) -> Tensors:
    """Wan 2.1 has all of its decoder's layers in one list."""

    def name(match: re.Match[str]) -> str:
        stage, place = divmod(int(match[1]), per_stage)
        return f"up_blocks.{stage}.{'upsamplers.0' if place == per_stage - 1 else f'resnets.{place}'}."

    return renamed(tensors, [(r"up_blocks\.(\d+)\.(?!resnets|upsamplers)", name)])
