"""How far a GPU's rounding takes trained models from float32, emulated on a CPU. The audit's limits rest on this.

    python -m benchmarks.trained_rounding VIDEO...

Each matrix multiplication and convolution gets rounded operands, adds up in float32 as tensor cores do, and
rounds its result. Errors are the audit's measure, for the worst of the videos' middle frames.
"""

import copy
import json
import sys
from typing import Any

import av
import torch
from diffusers import AutoencoderKL
from diffusers.models.resnet import ResnetBlock2D
from torch import Tensor, nn
from transformers import SiglipVisionModel

from vg_assets.encoders.networks.causal_layers import rounded

VAE, IMAGE_MODEL = "stabilityai/sd-vae-ft-mse", "google/siglip-base-patch16-224"
VAE_SIDE, IMAGE_SIDE = 256, 224


def middle_frame(path: str, side: int) -> Tensor:
    """(1, 3, side, side), in -1..1."""
    with av.open(path) as container:
        frames = [
            frame.to_ndarray(width=side, height=side, format="rgb24") for frame in container.decode(video=0)
        ]
    return torch.from_numpy(frames[len(frames) // 2]).movedim(-1, 0)[None] / 127.5 - 1


def emulated(model: nn.Module, dtype: torch.dtype, *, ours: bool = False) -> Any:
    """Under autocast; or, with `ours`, as the CogVideoX encoder computes: with kernels whose rounding errors
    cancel, and the last layer in TF32, which has fp16's digits and does not round its result."""
    model = copy.deepcopy(model)

    def narrow(value: Tensor) -> Tensor:
        return value.to(dtype).float()

    for name, layer in model.named_modules():
        is_last = ours and name in ("encoder.conv_out", "quant_conv")
        if isinstance(layer, nn.Linear | nn.Conv2d):
            cancels = ours and isinstance(layer, nn.Conv2d)
            layer.weight.copy_(rounded(layer.weight) if cancels else narrow(layer.weight))
            layer.register_forward_pre_hook(lambda _, inputs: narrow(inputs[0]))
            if layer.bias is not None and not ours:
                layer.bias.copy_(narrow(layer.bias))
        if isinstance(layer, nn.Linear | nn.Conv2d | ResnetBlock2D) and not is_last:
            layer.register_forward_hook(lambda _, inputs, output: narrow(output))
    return model


def worst(found: list[Tensor], truth: list[Tensor]) -> float:
    return max(float((ours - exact).norm() / exact.norm()) for ours, exact in zip(found, truth, strict=True))


@torch.no_grad()
def run(videos: list[str]) -> dict[str, Any]:
    vae, frames = AutoencoderKL.from_pretrained(VAE), [middle_frame(video, VAE_SIDE) for video in videos]
    truth = [vae.encode(frame).latent_dist for frame in frames]
    figures: dict[str, Any] = {"median logvar": float(torch.cat([each.logvar for each in truth]).median())}
    ways = {
        "fp16": (torch.float16, True),
        "fp16 autocast": (torch.float16, False),
        "bfloat16": (torch.bfloat16, False),
    }
    for name, (dtype, ours) in ways.items():
        model = emulated(vae, dtype, ours=ours)
        found = [model.encode(frame).latent_dist for frame in frames]
        figures[f"VAE, {name}"] = {
            part: worst([getattr(each, part) for each in found], [getattr(each, part) for each in truth])
            for part in ("mean", "std")
        }
    siglip = SiglipVisionModel.from_pretrained(IMAGE_MODEL)
    pictures = torch.cat([middle_frame(video, IMAGE_SIDE) for video in videos])

    def embed(model: Any) -> list[Tensor]:
        return list(nn.functional.normalize(model(pictures).pooler_output, dim=-1))

    for name, dtype in {"fp16 autocast": torch.float16, "bfloat16": torch.bfloat16}.items():
        figures[f"SigLIP, {name}"] = worst(embed(emulated(siglip, dtype)), embed(siglip))
    return figures


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(json.dumps(run(sys.argv[1:]), indent=2))
