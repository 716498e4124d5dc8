"""DiffSynth-Studio's cache for Wan: one `.pth` a clip, as its task `sft:data_process` writes."""

import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from vg_assets.exports.format import File, Format
from vg_assets.exports.torch_files import bfloat16, save
from vg_assets.exports.wan import IMAGE_STATES, TEXT_LENGTH, require_wan_sizes

NAMES = {"latent": "input_latents", "image_latent": "y", IMAGE_STATES: "clip_feature"}
EXPERT_BOUNDARY = {"t2v": 0.417, "i2v": 0.358}
"""Where DiffSynth's own examples divide the timesteps between the two experts of Wan 2.2 A14B."""


class DiffSynth(Format):
    recipes: ClassVar[tuple[str, ...]] = ("wan", "wan-5b")

    def timesteps(self) -> tuple[float, float]:
        """The part of the schedule to train on, from 0 (pure noise) to 1. The trainer reads it from each file."""
        return 0.0, 1.0

    def files(self, earlier_groups: list[tuple[str, ...]]) -> Iterator[File]:
        rows = self.rows
        require_wan_sizes(rows)
        for line, stem in enumerate(rows.stems):
            key = self.key(rows.clip_key(line), rows.text_key(line), rows.settings["task"])
            yield File(f"{stem}.pth", key, partial(self._write, line))

    def _write(self, line: int, path: Path) -> None:
        clip, (frames, height, width) = self.rows.clip_tensors(line), self.rows.shape(line)
        shared: dict[str, Any] = {
            theirs: bfloat16(clip[ours][None]) for ours, theirs in NAMES.items() if ours in clip
        }
        # The 5B's loss leaves out the given frame, so that of a still would be NaN.
        if self.rows.settings["task"] == "i2v" and "image_latent" not in clip and frames > 1:
            shared["first_frame_latents"] = shared["input_latents"][:, :, :1].clone()
            shared["fuse_vae_embedding_in_latents"] = True
        shared["min_timestep_boundary"], shared["max_timestep_boundary"] = self.timesteps()
        shared |= {"height": height, "width": width, "num_frames": frames}
        shared |= {"cfg_scale": 1, "cfg_merge": False, "vace_scale": 1, "tiled": False}
        shared |= {"use_gradient_checkpointing": True, "use_gradient_checkpointing_offload": False}
        states = self.rows.text_tensors(line)["text_features"]
        if len(states) < TEXT_LENGTH:
            states = np.pad(states, ((0, TEXT_LENGTH - len(states)), (0, 0)))
        save((shared, {"context": bfloat16(states[None])}, {}), path)

    def instructions(self) -> str:
        first, last = self.timesteps()
        return (
            "In DiffSynth-Studio's folder, take your model's script in examples/wanvideo/model_training/, remove "
            "--dataset_metadata_path, and give:\n\n"
            f"  --task sft:train --dataset_base_path {shlex.quote(self.target)}\n\n"
            f"The files set the timestep boundaries to {first:g} and {last:g}, whatever the command says. For the "
            "experts of Wan 2.2 A14B, the formats are diffsynth-high-noise and diffsynth-low-noise."
        )


class DiffSynthHighNoise(DiffSynth):
    recipes: ClassVar = ("wan",)

    def timesteps(self) -> tuple[float, float]:
        return 0.0, EXPERT_BOUNDARY[self.rows.settings["task"]]


class DiffSynthLowNoise(DiffSynth):
    recipes: ClassVar = ("wan",)

    def timesteps(self) -> tuple[float, float]:
        return EXPERT_BOUNDARY[self.rows.settings["task"]], 1.0
