"""The set that Wan 2.1, and Wan 2.2's A14B models, train on."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, PositiveInt

from vg_assets.layouts.layout import TEXT
from vg_assets.recipes.dataset import Step
from vg_assets.recipes.video import DEMO_SHAPE, BucketedVideoConfig, FrameCount, Side
from vg_assets.recipes.wan.text import WanText
from vg_assets.recipes.wan.vae import WanFirstFrame, WanVae

PIPELINE = "Wan-AI/Wan2.1-T2V-1.3B-Diffusers"


class Wan(BucketedVideoConfig):
    default_models: ClassVar = {"pipeline": PIPELINE, "vae": None, "text": None}
    vae: ClassVar = WanVae
    first_frame: ClassVar = WanFirstFrame
    size_multiple: ClassVar = 16
    takes_any_aspect: ClassVar = True

    frames: FrameCount = 81
    height: Side = 480
    width: Side = 832
    fps: float = Field(16.0, gt=0, le=240)
    text_length: PositiveInt = 512

    def text_steps(self) -> dict[str, Step]:
        return {
            TEXT: Step(WanText, "text", "One row is a caption's T5 states.", {"length": self.text_length})
        }

    @classmethod
    def demo_settings(cls, recipe: str, folder: Path) -> dict[str, Any]:
        from vg_assets.recipes.wan.stand_ins import write_pipeline

        return DEMO_SHAPE | {"models": {"pipeline": write_pipeline(folder)}}
