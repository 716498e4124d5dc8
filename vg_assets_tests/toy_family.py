"""A whole model family in one file outside the package: two text encoders, and frames in counts of 8k + 1.

A config names it as `recipe: vg_assets_tests.toy_family:Toy`.
"""

import zlib
from dataclasses import dataclass, replace
from typing import ClassVar

from vg_assets.encoders.spec import EncoderSpec, TensorSpec
from vg_assets.encoders.video_vae import VideoVae
from vg_assets.encoders.weights import Checkpoint
from vg_assets.layouts.layout import TEXT
from vg_assets.media.requests import FramesByTime
from vg_assets.recipes.dataset import Step
from vg_assets.recipes.video import BucketedVideoConfig


def number_of(caption):
    return zlib.crc32(caption.encode()) % 1000 + 1.0


@dataclass(frozen=True, kw_only=True)
class Vae(VideoVae):
    frames_a_latent = 8
    checkpoint = Checkpoint(needs=())

    def latent_channels(self):
        return 3

    def pixels_a_latent(self):
        return 4

    def load(self, runtime):
        return None

    def encode(self, model, batch):
        mean = batch[:, ::8, ::4, ::4].movedim(-1, 1) / 255
        return {"mean": mean, "std": mean * 0 + 1e-6}

    def reconstruct(self, model, mean):
        return mean.repeat_interleave(8, 2)[:, :, 7:].repeat_interleave(4, 3).repeat_interleave(4, 4) * 2 - 1

    def reader_info(self):
        return {"shift": [0.0] * 3, "scale": [255.0] * 3}


@dataclass(frozen=True, kw_only=True)
class Text(EncoderSpec):
    name: str
    width: int
    inputs = "caption"

    def tensors(self):
        return {self.name: TensorSpec({f"{self.name}_dim": self.width})}

    def load(self, runtime):
        return None

    def encode(self, model, batch):
        import torch

        return {self.name: torch.tensor([[number_of(caption)] * self.width for caption in batch])}


@dataclass(frozen=True, kw_only=True)
class TextWithFrame(EncoderSpec):
    frame: FramesByTime
    inputs = "both"

    def request(self):
        return self.frame

    def tensors(self):
        return {"seen_text": TensorSpec({"seen_text_dim": 2})}

    def load(self, runtime):
        return None

    def encode(self, model, batch):
        import torch

        captions, frames = batch
        numbers = torch.tensor(list(map(number_of, captions)))
        return {"seen_text": torch.stack([numbers, frames[:, 0, 0, 0, 0].float()], 1)}


class Toy(BucketedVideoConfig):
    default_models: ClassVar = {}
    vae: ClassVar = Vae
    size_multiple: ClassVar = 4

    frames: int = 9
    height: int = 16
    width: int = 24
    fps: float = 12.0
    sees_frame: bool = False

    def text_steps(self):
        return {
            TEXT: Step(Text, None, "One row is a caption's states.", {"name": "text_features", "width": 4}),
            "pooled": Step(Text, None, "One row is a caption's summary.", {"name": "pooled", "width": 2}),
        }

    def recipe_steps(self, split, bucket):
        steps = super().recipe_steps(split, bucket)
        if self.sees_frame:
            frame = replace(steps["video_latents"].settings["frames"], count=1)
            steps["seen"] = Step(TextWithFrame, None, "One row is a caption with a frame.", {"frame": frame})
        return steps
