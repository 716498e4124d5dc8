"""What the video generators' recipes share: VAE posteriors, in one memmap for each shape."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from vg_assets.encoders.pixels import Pixels
from vg_assets.encoders.video_vae import VideoVae
from vg_assets.errors import Reason, Rejection
from vg_assets.layouts.buckets import BucketLayout
from vg_assets.media.requests import FramesByStride, FramesByTime, Probe, Resize, check_picture
from vg_assets.recipes.dataset import Content, DatasetConfig, Step
from vg_assets.recipes.lengths import frame_counts
from vg_assets.recipes.sizes import ENOUGH_KEPT, kept_share, other_sizes

VIDEO = "video_latents"
LATENTS = "One row is the mean and std of the video VAE's posterior for a clip."
DEMO_SHAPE = {"frames": 17, "height": 64, "width": 96}

FrameCount = Annotated[int, Field(gt=0, le=1001)]
Side = Annotated[int, Field(gt=0, le=4096)]


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    frames: FrameCount
    height: Side
    width: Side

    def __str__(self) -> str:
        return f"{self.frames}x{self.height}x{self.width}"

    def aspect_distance(self, width: int, height: int) -> float:
        """In steps of a tenth, so that 832x480 and 1280x720 count as one aspect ratio."""
        return round(abs(math.log(self.width * height / (self.height * width))), 1)


class Bucket(BaseModel):
    """An entry of `buckets`. Without a size, it has the dataset's."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    frames: FrameCount
    height: Side | None = None
    width: Side | None = None

    @model_validator(mode="after")
    def _check(self) -> "Bucket":
        if (self.height is None) != (self.width is None):
            raise ValueError("give both `height` and `width`, or neither")
        return self


class VideoConfig(DatasetConfig):
    """A family gives its `vae`, which knows the frame rule, and the defaults of its shape."""

    media_kind: ClassVar = "video_or_image"
    layout: ClassVar = BucketLayout()
    vae: ClassVar[type[VideoVae]]
    size_multiple: ClassVar[int]
    shared_settings: ClassVar = ("task", "fps", "text_length")

    frames: FrameCount
    height: Side
    width: Side
    task: Literal["t2v", "i2v"] = "t2v"
    p_zero: float = Field(0.0, ge=0, le=1)
    keep_video: bool = False
    tiling: bool = False

    @field_validator("frames")
    @classmethod
    def check_frames(cls, count: int) -> int:
        step = cls.vae.frames_a_latent
        if (count - 1) % step:
            below = (count - 1) // step * step + 1
            raise ValueError(
                f"the VAE takes {step}k + 1 frames, such as {below} or {below + step}, and not {count}"
            )
        return count

    @field_validator("height", "width")
    @classmethod
    def check_side(cls, pixels: int) -> int:
        if pixels % (step := cls.size_multiple):
            below = max(pixels - pixels % step, step)
            raise ValueError(
                f"must be a multiple of {step}, such as {below} or {below + step}, and not {pixels}: "
                f"the model's transformer takes patches of {step} x {step} pixels"
            )
        return pixels

    def companion(self, content: Content) -> str | None:
        return None if content == "sound" else self.recipe

    def size_of(self, bucket: str) -> tuple[int, ...]:
        return tuple(map(int, bucket.split("x"))) if bucket else (self.frames, self.height, self.width)

    def vae_step(
        self, encoder: type[VideoVae], frames: FramesByTime | FramesByStride, count: int, description: str
    ) -> Step:
        model = "vae" if "vae" in self.default_models else None
        return Step(
            encoder, model, description, {"frames": frames, "frame_count": count, "tiling": self.tiling}
        )

    def pixel_steps(self, frames: FramesByTime | FramesByStride, count: int) -> dict[str, Step]:
        settings = {"name": "video", "frames": frames, "frame_count": count}
        step = Step(Pixels, None, "One row is the frames that the VAE saw, as uint8.", settings)
        return {"video_frames": step} if self.keep_video else {}


class BucketedVideoConfig(VideoConfig):
    """Takes frames at a fixed rate, in the shape that suits each clip. Its models come from one `pipeline`."""

    first_frame: ClassVar[type[VideoVae] | None] = None
    """The encoder of the condition for image-to-video, unless that is the clip's own first latent frame."""
    takes_any_aspect: ClassVar[bool] = False
    """Whether the model trains on many aspect ratios. With no size given, each clip then gets one that suits it."""
    latents_a_step: ClassVar[int] = 1
    """The lengths that `init` chooses differ by this many latent frames."""

    fps: float = Field(gt=0, le=240)
    buckets: tuple[Bucket, ...] = ()

    @field_validator("buckets")
    @classmethod
    def _check_buckets(cls, buckets: tuple[Bucket, ...]) -> tuple[Bucket, ...]:
        for bucket in buckets:
            cls.check_frames(bucket.frames)
            for side in filter(None, (bucket.height, bucket.width)):
                cls.check_side(side)
        return buckets

    def text_steps(self) -> dict[str, Step]:
        return {}

    def model_sources(self) -> dict[str, str]:
        sources = super().model_sources()
        pipeline = sources.get("pipeline")
        # A text encoder has its own tokenizer, as a rule.
        parts = [name for name in self.default_models if name != "tokenizer"]
        return (dict.fromkeys(parts, pipeline) if pipeline else {}) | sources

    @cached_property
    def _origins(self) -> dict[Shape, Literal["named", "usual", "other"]]:
        """Each shape, and whose size it has: the user's, the recipe's, or one for another aspect ratio."""
        origins: dict[Shape, Literal["named", "usual", "other"]] = {}
        for each in self.buckets or (Bucket(frames=self.frames),):
            height, width = each.height or self.height, each.width or self.width
            shape = Shape(frames=each.frames, height=height, width=width)
            if each.height or self.model_fields_set & {"height", "width"}:
                origins[shape] = "named"
                continue
            origins.setdefault(shape, "usual")
            for tall, wide in other_sizes(height, width, self.size_multiple) if self.takes_any_aspect else ():
                origins.setdefault(Shape(frames=each.frames, height=tall, width=wide), "other")
        return origins

    @cached_property
    def _shapes(self) -> tuple[Shape, ...]:
        return tuple(self._origins)

    @cached_property
    def _longest(self) -> FramesByTime:
        return self._request(str(max(self._shapes, key=lambda shape: shape.frames)))

    def _request(self, bucket: str) -> FramesByTime:
        count, height, width = self.size_of(bucket)
        return FramesByTime(count, self.fps, Resize(height, width, "cover"))

    def bucket(self, probe: Probe) -> str:
        """Of the shapes that the clip can fill: the nearest in aspect ratio, the longest, the nearest in area."""
        check_picture(probe)
        available = self._longest.available(probe)
        is_usual = kept_share(self.height, self.width, probe.height, probe.width) >= ENOUGH_KEPT
        shapes = [shape for shape, origin in self._origins.items() if origin != "other" or not is_usual]
        fitting = [shape for shape in shapes if probe.is_still or shape.frames <= available]
        if not fitting:  # the shortest shape's own check then gives the lengths
            return str(min(self._shapes, key=lambda shape: shape.frames))

        def distance(shape: Shape) -> tuple[float, int, float]:
            area = abs(math.log(shape.width * shape.height / (probe.width * probe.height)))
            return (
                shape.aspect_distance(probe.width, probe.height),
                0 if probe.is_still else -shape.frames,
                area,
            )

        best = min(fitting, key=distance)
        kept = kept_share(best.height, best.width, probe.height, probe.width)
        if kept < 0.5 and self._origins[best] != "named":
            raise Rejection(
                Reason.WRONG_SHAPE,
                f"it is {probe.width} wide and {probe.height} high, so a crop would lose {1 - kept:.0%} of it; "
                f"to crop it anyway, set `height: {best.height}` and `width: {best.width}`",
            )
        return f"1x{best.height}x{best.width}" if probe.is_still else str(best)

    def settings_to_fit(self, clips: list[Probe]) -> dict[str, Any]:
        available = [self._longest.available(clip) for clip in clips if clip.frames and not clip.is_still]
        counts = frame_counts(available, self.frames, self.vae.frames_a_latent * self.latents_a_step)
        if len(counts) > 1:
            return {"buckets": [{"frames": count} for count in counts]}
        return {"frames": counts[0]} if counts != [self.frames] else {}

    def row_seconds(self, width: int, height: int, fps: float) -> list[float]:
        """Of the shapes that are nearest in aspect ratio. A shape of one frame is for stills, if there are others."""
        shapes = [shape for shape in self._shapes if shape.frames > 1] or list(self._shapes)
        nearest = min(shape.aspect_distance(width, height) for shape in shapes)
        return [
            self.seconds_of(str(shape)) for shape in shapes if shape.aspect_distance(width, height) == nearest
        ]

    def recipe_steps(self, split: str, bucket: str) -> dict[str, Step]:
        frames = self._request(bucket or str(self._shapes[0]))
        steps = self.text_steps() | {VIDEO: self.vae_step(self.vae, frames, frames.count, LATENTS)}
        if self.task == "i2v" and self.first_frame:
            description = "One row is a clip's first-frame condition for image-to-video."
            steps["image_latents"] = self.vae_step(
                self.first_frame, replace(frames, count=1), frames.count, description
            )
        return steps | self.pixel_steps(frames, frames.count)
