"""The set that scepter's CogVideoX trainer reads: frames spread over the whole clip, and no text features."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeInt

from vg_assets.encoders.pixels import Pixels
from vg_assets.media.requests import FramesByStride, Probe, Resize
from vg_assets.recipes.cogvideox.scepter_vae import CogVideoXVae
from vg_assets.recipes.cogvideox.text import PIPELINE
from vg_assets.recipes.dataset import Step
from vg_assets.recipes.video import DEMO_SHAPE, LATENTS, VIDEO, FrameCount, Side, VideoConfig


class Scepter(VideoConfig):
    default_models: ClassVar = {"vae": PIPELINE}
    vae: ClassVar = CogVideoXVae
    size_multiple: ClassVar = 16

    frames: FrameCount = 49
    height: Side = 480
    width: Side = 720
    skip_frames_start: NonNegativeInt = 0
    skip_frames_end: NonNegativeInt = 0
    decoder: Literal["pyav", "decord"] = "pyav"
    tiling: bool | None = None  # type: ignore[assignment]
    """By default as in scepter's configs: wherever a frame is larger than one tile."""

    @cached_property
    def _choice(self) -> FramesByStride:
        resize = Resize(self.height, self.width, "squash", "bilinear")
        return FramesByStride(self.frames, resize, self.skip_frames_start, self.skip_frames_end, self.decoder)

    def bucket(self, probe: Probe) -> str:
        self._choice.check(probe)
        return f"{len(self._choice.choose(probe.frames))}x{self.height}x{self.width}"

    def row_seconds(self, width: int, height: int, fps: float) -> list[float]:
        """What the model makes: `frames` at 8 a second."""
        if self.decoder == "decord":
            raise ValueError("`decoder: decord` cannot cut, so it does not go with `clips`")
        return [
            max(self.frames / 8, (self.frames + self.skip_frames_start + self.skip_frames_end) / (fps or 8))
        ]

    def recipe_steps(self, split: str, bucket: str) -> dict[str, Step]:
        count = self.size_of(bucket)[0]
        steps = {VIDEO: self.vae_step(self.vae, self._choice, count, LATENTS)}
        if self.task == "i2v":
            settings = {"name": "image", "frames": replace(self._choice, keep=1), "frame_count": 1}
            steps["first_frames"] = Step(Pixels, None, "One row is a clip's first frame, as uint8.", settings)
        return steps | self.pixel_steps(self._choice, count)

    @classmethod
    def demo_settings(cls, recipe: str, folder: Path) -> dict[str, Any]:
        from vg_assets.recipes.cogvideox.stand_ins import write_pipeline

        return DEMO_SHAPE | {"models": {"vae": write_pipeline(folder)}}
