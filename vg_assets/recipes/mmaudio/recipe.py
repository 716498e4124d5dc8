"""The sets that MMAudio's trainer reads: video with sound, and sound alone."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from vg_assets.encoders.image_model import ImageModel
from vg_assets.errors import Reason, Rejection
from vg_assets.layouts.flat import FlatLayout
from vg_assets.layouts.layout import TEXT
from vg_assets.media.requests import Probe, check_sound, sound_windows
from vg_assets.recipes.dataset import Content, DatasetConfig, Step
from vg_assets.recipes.lengths import one_duration
from vg_assets.recipes.mmaudio.audio_vae import AudioVae16k, AudioVae44k
from vg_assets.recipes.mmaudio.dfn_clip import ClipFrames, ClipText
from vg_assets.recipes.mmaudio.synchformer import Synchformer

CLIP = "apple/DFN5B-CLIP-ViT-H-14-378"
MMAUDIO = "hkchengrex/MMAudio"
HELD_OUT = {"val", "valid", "validate", "validation", "test", "testing", "eval", "evaluation"}
CAPTION = Step(ClipText, "clip", "One row is a caption's 77 DFN5B text states, each of unit length.")


def _sound(recipe: str, duration: float, *, normalize: bool) -> Step:
    return Step(
        AudioVae44k if recipe.endswith("44k") else AudioVae16k,
        "audio_vae",
        "One row is the mean and std of the audio VAE's posterior for a clip's sound.",
        {"duration": duration, "normalize": normalize},
    )


class _MMAudioConfig(DatasetConfig):
    layout: ClassVar = FlatLayout()
    shared_settings: ClassVar = ("duration",)

    def companion(self, content: Content) -> str | None:
        stem = {"picture_and_sound": "mmaudio", "sound": "mmaudio-audio"}.get(content)
        return stem and f"{stem}-{self.recipe[-3:]}"

    def _duration_to_fit(self, seconds: list[float], duration: float) -> dict[str, Any]:
        fitting = one_duration(seconds, duration, self.max_rejected / 2)
        return {} if fitting == duration else {"duration": fitting}

    @classmethod
    def demo_settings(cls, recipe: str, folder: Path) -> dict[str, Any]:
        from vg_assets.recipes.mmaudio.stand_ins import write_models

        paths = write_models(folder, tiny=False)
        paths["audio_vae"] = paths[f"audio_vae_{recipe[-3:]}"]
        return {"models": {name: paths[name] for name in cls.default_models if name in paths}}


class MMAudio(_MMAudioConfig):
    default_models: ClassVar = {"clip": CLIP, "sync": MMAUDIO, "audio_vae": MMAUDIO, "frame_encoder": None}
    first_choice_for: ClassVar = "picture_and_sound"

    duration: float = Field(8.0, ge=0.64, le=300)
    """Seconds. Synchformer needs one segment of 16 frames at 25 fps."""
    normalize_audio: bool | None = None
    """By default as MMAudio does it: on, except in validation and test splits."""

    def recipe_steps(self, split: str, bucket: str) -> dict[str, Step]:
        normalize = self.normalize_audio
        if normalize is None:
            normalize = HELD_OUT.isdisjoint(re.findall("[a-z]+", split.lower()))
        encoder, model = (
            (ImageModel, "frame_encoder") if "frame_encoder" in self.models else (ClipFrames, "clip")
        )
        timed = {"duration": self.duration}
        return {
            TEXT: CAPTION,
            "audio_latents": _sound(self.recipe, self.duration, normalize=normalize),
            "clip_features": Step(encoder, model, "One row is an embedding of each frame, at 8 fps.", timed),
            "sync_features": Step(
                Synchformer, "sync", "One row is 8 Synchformer features for each 16-frame segment.", timed
            ),
        }

    def settings_to_fit(self, clips: list[Probe]) -> dict[str, Any]:
        # The encoders take a clip that is short by under half a frame at 25 fps.
        usable = [clip for clip in clips if clip.frames and clip.sample_rate]
        seconds = [min(clip.video_seconds, clip.audio_seconds) + 0.019 for clip in usable]
        return self._duration_to_fit(seconds, self.duration)

    def trainer_notes(self, ids: Iterable[str]) -> list[str]:
        notes = [
            "MMAudio's own trainer also needs an evaluation cache (`gt_cache`) for its val and test sets. "
            "vg_assets does not make one: use av-benchmark, as its TRAINING.md says."
        ]
        if all(re.fullmatch(r"[-+]?[0-9.]+", each) for each in ids):
            notes.append(
                "Every id is a number. MMAudio's own reader turns such ids into numbers, and its collate then crashes "
                "beside an audio set. Put a letter in an id, or train with vg_assets.ExtractedVGG."
            )
        return notes


class MMAudioSound(_MMAudioConfig):
    media_kind: ClassVar = "sound"
    caption_column: ClassVar = "caption"
    first_choice_for: ClassVar = "sound"
    default_models: ClassVar = {"clip": CLIP, "audio_vae": MMAUDIO}

    duration: float = Field(8.0, gt=0, le=300)
    """The seconds that are kept of each window."""

    def recipe_steps(self, split: str, bucket: str) -> dict[str, Step]:
        return {TEXT: CAPTION, "audio_latents": _sound(self.recipe, self.duration, normalize=True)}

    def settings_to_fit(self, clips: list[Probe]) -> dict[str, Any]:
        seconds = [clip.audio_seconds - 0.1 for clip in clips if clip.sample_rate]  # see `sound_windows`
        return self._duration_to_fit(seconds, self.duration)

    def row_seconds(self, width: int, height: int, fps: float) -> list[float]:
        return [self.duration + 0.1]

    def windows(self, probe: Probe) -> list[int]:
        check_sound(probe)
        if not (windows := sound_windows(probe, self.duration)):
            detail = f"{probe.audio_seconds:.2f} s of sound; a window needs {self.duration + 0.1:g} s"
            raise Rejection(Reason.TOO_SHORT, detail)
        return windows
