"""The set that CogVideoX trains on."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, PositiveInt

from vg_assets.layouts.layout import TEXT
from vg_assets.recipes.cogvideox.text import PIPELINE, CogVideoXText
from vg_assets.recipes.cogvideox.vae import CogVideoXFirstFrame, CogVideoXVae
from vg_assets.recipes.dataset import Step
from vg_assets.recipes.video import DEMO_SHAPE, BucketedVideoConfig, FrameCount, Side


class CogVideoX(BucketedVideoConfig):
    default_models: ClassVar = {"pipeline": PIPELINE, "vae": None, "text": None, "tokenizer": None}
    vae: ClassVar = CogVideoXVae
    first_frame: ClassVar = CogVideoXFirstFrame
    size_multiple: ClassVar = 16
    latents_a_step: ClassVar = 2  # its models are trained on 8k + 1 frames

    frames: FrameCount = 49
    height: Side = 480
    width: Side = 720
    fps: float = Field(8.0, gt=0, le=240)
    text_length: PositiveInt = 226

    def text_steps(self) -> dict[str, Step]:
        return {
            TEXT: Step(
                CogVideoXText, "text", "One row is a caption's T5 states.", {"length": self.text_length}
            )
        }

    @classmethod
    def demo_settings(cls, recipe: str, folder: Path) -> dict[str, Any]:
        from vg_assets.recipes.cogvideox.stand_ins import write_pipeline

        return DEMO_SHAPE | {"models": {"pipeline": write_pipeline(folder)}}
