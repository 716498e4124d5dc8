"""What every dataset's config contains, and what a recipe must say of itself."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    model_validator,
)

from vg_assets.captions.options import CaptionOptions
from vg_assets.encoders.spec import EncoderSpec, Inputs
from vg_assets.encoders.weights import NO_WEIGHTS
from vg_assets.errors import VgAssetsError
from vg_assets.layouts.layout import Layout
from vg_assets.media.requests import FramesByStride, FramesByTime, Probe, Request, Sound
from vg_assets.plugins import import_class
from vg_assets.recipes.fields import (
    ONE_OR_MANY,
    Captioner,
    LocalFile,
    Location,
    Locations,
    ModelSource,
    Scores,
    SplitName,
)

MAIN_SPLIT = "train"
OTHER_ASSETS = ("inputs", "captions", "clip_index", "select", "training_set", "latent_stats", "previews")
Content = Literal["picture", "picture_and_sound", "sound"]
"""What a user's files contain, as `init` tells them apart."""
CUT_SETTINGS = {"clips", "crop_bars"}


def export_asset(format_: str) -> str:
    return f"export_{format_.replace('-', '_')}"


@dataclass(frozen=True)
class Step:
    """How one asset is computed: an encoder, the key of its weights in `models`, and its settings."""

    encoder: type[EncoderSpec]
    model: str | None
    description: str
    settings: dict[str, Any] = field(default_factory=dict)


class OwnEncoder(BaseModel):
    """An entry of `encoders:`. Keys other than these are the encoder's settings."""

    model_config = ConfigDict(extra="allow", frozen=True)

    encoder: str
    weights: ModelSource | None = None

    def step(self, asset: str) -> Step:
        encoder = import_class(self.encoder, EncoderSpec, f"encoder of {asset},")
        description = f"One row is what {encoder.__name__} gives."
        return Step(
            encoder, f"encoders.{asset}" if self.weights else None, description, self.model_extra or {}
        )


class DatasetConfig(CaptionOptions):
    """One entry of `datasets:`. Each recipe is a subclass that adds its own settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    media_kind: ClassVar[Literal["video", "video_or_image", "sound"]] = "video"
    layout: ClassVar[Layout]
    caption_column: ClassVar[str] = "label"
    default_models: ClassVar[dict[str, str | None]]
    first_choice_for: ClassVar[Content | None] = None
    """The files for which `init` picks this recipe."""
    shared_settings: ClassVar[tuple[str, ...]] = ()
    """Those that must be equal in the sets that one model trains on."""

    recipe: str
    media: Location
    splits: dict[SplitName, Locations] = Field(default_factory=dict)
    captions: Locations | None = None
    captioner: Captioner | None = None
    clips: Literal["start", "windows", "shots"] = "start"
    crop_bars: bool = False
    scores: Scores = ()
    exclude: LocalFile | None = None
    filter: str | None = Field(None, max_length=100_000)
    holdout: dict[SplitName, Annotated[float, Field(gt=0, lt=1)]] = Field(default_factory=dict)
    models: dict[str, ModelSource] = Field(default_factory=dict)
    encoders: dict[Annotated[str, Field(pattern=r"^[a-z]\w*$")], OwnEncoder] = Field(default_factory=dict)
    max_rejected: float = Field(0.1, ge=0, le=1)
    max_shrink: float = Field(0.1, ge=0, le=1)
    keep_versions: int | None = Field(None, ge=1)
    export: Annotated[tuple[str, ...], ONE_OR_MANY] = ()
    data_dim: dict[str, int] = Field(default_factory=dict)
    schedule: str | None = None
    timezone: str = "UTC"
    watch: bool = False
    watch_seconds: int = Field(60, ge=1)
    preview_rows: int = Field(4, ge=0, le=16)
    preview_latents_only: bool = False

    @model_validator(mode="after")
    def _check(self) -> "DatasetConfig":
        has_captions = self.splits or self.captions or self.default_caption or self.captioner
        if (self.splits and self.captions) or not has_captions:
            raise ValueError("give either `splits: {train: FILE, ...}` or `captions: FILE`")
        if problem := self.holdout_fault(self.splits or [MAIN_SPLIT]):
            raise ValueError(problem)
        if unknown := sorted(self.models.keys() - self.default_models.keys()):
            raise ValueError(
                f"models: {self.recipe} has no model {unknown[0]!r}; it has {', '.join(self.default_models)}"
            )
        exports = [export_asset(name) for name in self.export]
        footage = {"cuts": self.cut_settings(), "scores": self.scores, "captioner": self.captioner}
        if taken := [
            name for name in self.encoders if name in OTHER_ASSETS or name in exports or footage.get(name)
        ]:
            raise ValueError(f"encoders: {taken[0]!r} is the name of another asset")
        if self.media_kind == "sound" and (self.crop_bars or self.scores or self.captioner):
            raise ValueError(
                f"`crop_bars`, `scores` and `captioner` need a picture, and {self.recipe} uses none"
            )
        if self.clips != "start" and not all(self.row_seconds(16, 9, 25)):
            raise ValueError(f"clips: {self.recipe} takes clips of any length, so it cannot divide them")
        return self

    def holdout_fault(self, splits: Iterable[str]) -> str:
        splits = list(splits)
        if self.holdout and MAIN_SPLIT not in splits:
            return (
                f"holdout takes its rows from the split {MAIN_SPLIT!r}, and there is only {', '.join(splits)}"
            )
        if taken := [name for name in self.holdout if name in splits]:
            return f"holdout makes the split {taken[0]!r}, which is there already"
        return "holdout leaves no rows for training" if sum(self.holdout.values()) >= 1 else ""

    @abstractmethod
    def recipe_steps(self, split: str, bucket: str) -> dict[str, Step]:
        """Each feature asset's step. The assets are the same for every split and bucket, "" included."""

    def steps(self, split: str = "", bucket: str = "") -> dict[str, Step]:
        return self.recipe_steps(split, bucket) | {
            name: own.step(name) for name, own in self.encoders.items()
        }

    @cached_property
    def inputs(self) -> dict[str, Inputs]:
        """What each feature asset is computed from. An encoder in place of a recipe's own gets what that one got."""
        steps = self.steps() | self.recipe_steps("", "")
        return {asset: step.encoder.inputs for asset, step in steps.items()}

    @property
    def text_assets(self) -> tuple[str, ...]:
        return tuple(asset for asset, inputs in self.inputs.items() if inputs == "caption")

    @property
    def media_assets(self) -> tuple[str, ...]:
        return tuple(asset for asset, inputs in self.inputs.items() if inputs != "caption")

    @property
    def assets(self) -> tuple[str, ...]:
        return self.text_assets + self.media_assets

    @cached_property
    def _requests(self) -> dict[str, list[Request]]:
        return {}

    def requests(self, bucket: str) -> list[Request]:
        """What the encoders ask of a clip, as far as that is known without their weights."""
        if bucket not in self._requests:
            found = []
            for step in self.steps("", bucket).values():
                # An encoder may need its weights to say. Decoding then checks the clip, and names any mistake.
                with suppress(Exception):
                    found.append(step.encoder(weights=NO_WEIGHTS, **step.settings).request())
            self._requests[bucket] = [request for request in found if request]
        return self._requests[bucket]

    def source_split(self, split: str) -> str:
        """The split whose caption rows this one is chosen from."""
        return MAIN_SPLIT if split in self.holdout else split

    def captions_of(self, split: str) -> tuple[str, ...]:
        """With neither `splits` nor `captions`, the media folder's sidecars, and its clips that have none."""
        return self.splits[self.source_split(split)] if self.splits else self.captions or (self.media,)

    def model_sources(self) -> dict[str, str]:
        own = {f"encoders.{name}": entry.weights for name, entry in self.encoders.items()}
        return {name: source for name, source in (self.default_models | own | self.models).items() if source}

    def bucket(self, probe: Probe) -> str:
        """The name of the clip's shape, "" where a recipe has only one. May raise a Rejection."""
        return ""

    def windows(self, probe: Probe) -> list[int] | None:
        """The first sample of each row that a sound file gives, or None where a clip is one row."""
        return None

    def seconds_of(self, bucket: str) -> float:
        """How much of a clip a row of this bucket uses. 0 if it uses all."""
        seconds = [0.0]
        for request in self.requests(bucket):
            if isinstance(request, FramesByStride):
                return 0.0
            if isinstance(request, FramesByTime):
                seconds.append(request.count / request.fps)
            elif isinstance(request, Sound):
                seconds.append((request.samples - request.slack_samples // 2) / request.sample_rate)
        return max(seconds)

    def row_seconds(self, width: int, height: int, fps: float) -> list[float]:
        """The lengths of the rows that `clips` may cut from such a video."""
        return [self.seconds_of("")]

    def cut_settings(self) -> dict[str, Any]:
        """Those that are not at their defaults, as they go into a manifest."""
        return self.model_dump(include=CUT_SETTINGS, exclude_defaults=True)

    def trainer_notes(self, ids: Iterable[str]) -> list[str]:
        """What the recipe's trainer needs that a set with these ids will not give it."""
        return []

    def companion(self, content: Content) -> str | None:
        """The recipe for a second dataset of such files, which is trained on together with this one."""
        return None

    def settings_to_fit(self, clips: list[Probe]) -> dict[str, Any]:
        """The changes to these settings that let the recipe use such clips. `init` writes them."""
        return {}

    @classmethod
    def demo_settings(cls, recipe: str, folder: Path) -> dict[str, Any]:
        """Write small stand-in checkpoints to `folder`. Returns the settings that use them."""
        raise VgAssetsError(f"The recipe {recipe} has no demo.")

    def recipe_settings(self) -> dict[str, Any]:
        """The settings that belong to the recipe, as they go into a manifest."""
        return self.model_dump(mode="json", exclude=set(DatasetConfig.model_fields))
