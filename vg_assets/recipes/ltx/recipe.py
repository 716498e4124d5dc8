"""The set that LTX-2 trains on: video latents, audio latents of the same span, and projected text states."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from vg_assets.layouts.layout import TEXT
from vg_assets.recipes.dataset import Step
from vg_assets.recipes.ltx.audio_vae import LtxAudioVae
from vg_assets.recipes.ltx.text import LtxText
from vg_assets.recipes.ltx.text_files import PIPELINE
from vg_assets.recipes.ltx.vae import LtxVae
from vg_assets.recipes.video import DEMO_SHAPE, BucketedVideoConfig, FrameCount, Side

REGISTERS = 128
"""The connectors fill the padding with this many learned vectors, repeated."""


class Ltx2(BucketedVideoConfig):
    default_models: ClassVar = {"pipeline": PIPELINE} | dict.fromkeys(
        ("vae", "audio_vae", "text", "tokenizer", "connectors")
    )
    vae: ClassVar = LtxVae
    size_multiple: ClassVar = 32
    takes_any_aspect: ClassVar = True

    frames: FrameCount = 121
    height: Side = 512
    width: Side = 768
    fps: float = Field(24.0, gt=0, le=240)
    text_length: int = Field(1024, gt=0, le=1024, multiple_of=REGISTERS)
    audio: bool = True

    def text_steps(self) -> dict[str, Step]:
        description = "One row is a caption's Gemma states, projected, before the connectors."
        return {TEXT: Step(LtxText, "text", description, {"length": self.text_length})}

    def recipe_steps(self, split: str, bucket: str) -> dict[str, Step]:
        steps = super().recipe_steps(split, bucket)
        if self.audio:
            description = "One row is the audio VAE's latent for the sound under a clip's frames."
            settings = {"seconds": self.size_of(bucket or str(self._shapes[0]))[0] / self.fps}
            steps["audio_latents"] = Step(LtxAudioVae, "audio_vae", description, settings)
        return steps

    @classmethod
    def demo_settings(cls, recipe: str, folder: Path) -> dict[str, Any]:
        from vg_assets.recipes.ltx.stand_ins import write_pipeline

        return DEMO_SHAPE | {"models": {"pipeline": write_pipeline(folder)}}
