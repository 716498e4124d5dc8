"""The set that Wan 2.1, and Wan 2.2's A14B models, train on."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, PositiveInt

from vg_assets.layouts.layout import TEXT
from vg_assets.recipes.dataset import Step
from vg_assets.recipes.video import DEMO_SHAPE, BucketedVideoConfig, FrameCount, Side
from vg_assets.recipes.wan.image_encoder import WanImageStates
from vg_assets.recipes.wan.text import PIPELINE, WanText
from vg_assets.recipes.wan.vae import WanFirstFrame, WanVae


class WanFamily(BucketedVideoConfig):
    """All of Wan's models have one text encoder."""

    takes_any_aspect: ClassVar = True

    text_length: PositiveInt = 512

    def text_steps(self) -> dict[str, Step]:
        return {
            TEXT: Step(WanText, "text", "One row is a caption's T5 states.", {"length": self.text_length})
        }


class Wan(WanFamily):
    default_models: ClassVar = {"pipeline": PIPELINE} | dict.fromkeys(
        ("vae", "text", "tokenizer", "image_encoder")
    )
    vae: ClassVar = WanVae
    first_frame: ClassVar = WanFirstFrame
    size_multiple: ClassVar = 16
    first_choice_for: ClassVar = "picture"

    frames: FrameCount = 81
    height: Side = 480
    width: Side = 832
    fps: float = Field(16.0, gt=0, le=240)

    def recipe_steps(self, split: str, bucket: str) -> dict[str, Step]:
        steps = super().recipe_steps(split, bucket)
        if self.task == "i2v" and self._has_image_encoder():
            description = "One row is CLIP's states of a clip's first frame, for Wan 2.1's image-to-video."
            settings = {"frames": replace(self._request(bucket or str(self._shapes[0])), count=1)}
            steps["image_features"] = Step(WanImageStates, "image_encoder", description, settings)
        return steps

    def _has_image_encoder(self) -> bool:
        """Of Wan's pipelines only 2.1's image-to-video ones do. A hub's is known by its name, with no network."""
        pipeline = self.models.get("pipeline", "")
        if Path(pipeline).is_absolute():
            return "image_encoder" in self.models or Path(pipeline, "image_encoder/config.json").exists()
        return "image_encoder" in self.models or bool(
            re.match(r"Wan-AI/Wan2\.1-I2V-", pipeline, re.IGNORECASE)
        )

    @classmethod
    def demo_settings(cls, recipe: str, folder: Path) -> dict[str, Any]:
        from vg_assets.recipes.wan.stand_ins import write_image_encoder, write_pipeline

        return DEMO_SHAPE | {"models": {"pipeline": write_image_encoder(write_pipeline(folder))}}
