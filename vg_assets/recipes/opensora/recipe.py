"""Early Open-Sora's set: CLIP text states beside the names of the videos."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, PositiveInt

from vg_assets.errors import Reason, Rejection
from vg_assets.layouts.layout import TEXT
from vg_assets.layouts.parts import PartsLayout
from vg_assets.media.requests import Probe, check_picture
from vg_assets.recipes.dataset import DatasetConfig, Step
from vg_assets.recipes.opensora.text import ClipTextStates


class OpenSoraText(DatasetConfig):
    layout: ClassVar = PartsLayout()
    default_models: ClassVar = {"text": "openai/clip-vit-base-patch32"}

    max_frames: PositiveInt = 600
    parts: int = Field(10, ge=1, le=10_000)

    def recipe_steps(self, split: str, bucket: str) -> dict[str, Step]:
        return {TEXT: Step(ClipTextStates, "text", "One row is CLIP's states for a caption's own tokens.")}

    def bucket(self, probe: Probe) -> str:
        check_picture(probe)
        if probe.frames > self.max_frames:
            raise Rejection(Reason.TOO_LONG, f"{probe.frames} frames; max_frames is {self.max_frames}")
        return ""

    @classmethod
    def demo_settings(cls, recipe: str, folder: Path) -> dict[str, Any]:
        from vg_assets.recipes.opensora.stand_ins import write_clip_text

        return {"models": {"text": write_clip_text(folder)}}
