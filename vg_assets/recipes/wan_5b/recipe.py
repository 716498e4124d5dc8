"""The set that Wan 2.2 TI2V-5B trains on. Its text encoder is Wan 2.1's."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from vg_assets.recipes.video import DEMO_SHAPE, FrameCount, Side
from vg_assets.recipes.wan.recipe import WanFamily
from vg_assets.recipes.wan_5b.vae import Wan5bVae

PIPELINE = "Wan-AI/Wan2.2-TI2V-5B-Diffusers"


class Wan5b(WanFamily):
    default_models: ClassVar = {"pipeline": PIPELINE, "vae": None, "text": None, "tokenizer": None}
    vae: ClassVar = Wan5bVae
    size_multiple: ClassVar = 32

    frames: FrameCount = 121
    height: Side = 704
    width: Side = 1280
    fps: float = Field(24.0, gt=0, le=240)

    @classmethod
    def demo_settings(cls, recipe: str, folder: Path) -> dict[str, Any]:
        from vg_assets.recipes.wan_5b.stand_ins import write_pipeline

        return DEMO_SHAPE | {"models": {"pipeline": write_pipeline(folder)}}
