"""transformers' CLIP image tower, as Wan 2.1's image-to-video models use it."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import CLIPImageProcessor, CLIPVisionModel

from vg_assets.encoders.loading import reading
from vg_assets.encoders.networks.parts import load_transformers, map_tensors
from vg_assets.encoders.single_files import Part
from vg_assets.encoders.spec import Runtime


class ImageEncoder:
    def __init__(self, part: Part, processor: Path | None, runtime: Runtime) -> None:
        self.reduced = runtime.reduced
        state = _unpacked(map_tensors({k: v for k, v in part.tensors.items() if "position_ids" not in k}))
        self.stock = load_transformers(CLIPVisionModel, part, state).to(runtime.device, torch.float32)
        self.side = self.stock.config.image_size
        with reading(processor or part.path):
            self.processor = (
                CLIPImageProcessor.from_pretrained(processor, local_files_only=True)
                if processor
                else CLIPImageProcessor(size={"height": self.side, "width": self.side}, do_center_crop=False)
            )
        self.mean, self.std = (
            torch.tensor(values, device=runtime.device).view(3, 1, 1)
            for values in (self.processor.image_mean, self.processor.image_std)
        )

    def __call__(self, frames: Tensor) -> tuple[Tensor, ...]:
        """uint8 (B, 3, H, W) to the states as diffusers computes them, and as Wan's own code does."""
        options = {"do_rescale": False, "do_normalize": False, "input_data_format": "channels_first"}
        smoothed = self.processor(images=frames, return_tensors="pt", **options).pixel_values
        sampled = F.interpolate(frames.float(), (self.side, self.side), mode="bicubic")
        pixels = (torch.cat([smoothed.to(sampled), sampled]) / 255 - self.mean) / self.std
        with torch.autocast(frames.device.type, torch.float16, enabled=self.reduced):
            return (
                self.stock(pixel_values=pixels, output_hidden_states=True).hidden_states[-2].float().chunk(2)
            )


def _unpacked(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Wan's own file has the attention's three layers in one, and a batch axis on its embeddings."""
    for name in [name for name in state if ".attn.to_qkv." in name]:
        for letter, third in zip("qkv", state.pop(name).chunk(3), strict=True):
            state[name.replace("attn.to_qkv", f"self_attn.{letter}_proj")] = third
    for name in ("embeddings.class_embedding", "embeddings.position_embedding.weight"):
        if name in state:
            state[name] = state[name].squeeze()
    return state
