"""musubi-tuner's cache for Wan: two safetensors files a clip, and the `dataset.toml` that finds them."""

import glob
import json
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
from safetensors.numpy import save_file

from vg_assets.errors import VgAssetsError
from vg_assets.exports.format import File, Format, text_file
from vg_assets.exports.rows import unpadded
from vg_assets.exports.wan import IMAGE_STATES, require_wan_sizes

CACHE, CONFIG = "cache", "dataset.toml"
SMALLEST_RESOLUTION = 32
"""Below it, musubi-tuner's list of buckets divides by zero."""


class Musubi(Format):
    recipes: ClassVar = ("wan",)

    def files(self, earlier_groups: list[tuple[str, ...]]) -> Iterator[File]:
        rows = self.rows
        require_wan_sizes(rows)
        if glob.escape(self.target) != self.target:
            raise VgAssetsError(
                f"musubi-tuner finds no files in a path with [, * or ?, such as {self.target}. "
                "Give another folder with --to."
            )
        for line, stem in enumerate(rows.stems):
            frames, height, width = rows.shape(line)
            name = f"{CACHE}/{stem}_00000-{frames:03d}_{width:04d}x{height:04d}_wan.safetensors"
            yield File(name, self.key(rows.clip_key(line)), partial(self._write_latents, line))
            name = f"{CACHE}/{stem}_wan_te.safetensors"
            yield File(name, self.key(rows.text_key(line)), partial(self._write_text, line))
        yield text_file(CONFIG, self._config())

    def _write_latents(self, line: int, path: Path) -> None:
        clip = self.rows.clip_tensors(line)
        size = "x".join(map(str, clip["latent"].shape[1:]))
        names = {"latent": f"latents_{size}", "image_latent": f"latents_image_{size}", IMAGE_STATES: "clip"}
        frames, height, width = map(str, self.rows.shape(line))
        tensors = {theirs: clip[ours] for ours, theirs in names.items() if ours in clip}
        _save(path, tensors, width=width, height=height, frame_count=frames)

    def _write_text(self, line: int, path: Path) -> None:
        states = unpadded(self.rows.text_tensors(line)["text_features"])
        _save(path, {"varlen_t5": states}, caption1=self.rows.captions[line])

    def _config(self) -> str:
        """With `bucket_no_upscale`, a size of at most the area of `resolution` is its own bucket."""
        shapes = self.rows.shapes
        _, height, width = max(shapes, key=lambda shape: shape.height * shape.width)
        cache = json.dumps(f"{self.target}/{CACHE}", ensure_ascii=False)
        return (
            "# The cache is complete. Do not run musubi-tuner's caching scripts on this file: they would empty it.\n"
            "[[datasets]]\n"
            "batch_size = 1\n"
            "num_repeats = 1\n"
            f"cache_directory = {cache}\n"
            "# The rest keeps each clip in the bucket that it was encoded for. No video is read.\n"
            f"video_directory = {cache}\n"
            f"resolution = {[max(width, SMALLEST_RESOLUTION), max(height, SMALLEST_RESOLUTION)]}\n"
            "enable_bucket = true\n"
            "bucket_no_upscale = true\n"
            f"target_frames = {sorted({shape.frames for shape in shapes})}\n"
        )

    def instructions(self) -> str:
        task, others = "t2v-1.3B", " For a larger model, --task is t2v-14B or t2v-A14B."
        if self.rows.has(IMAGE_STATES):
            task, others = "i2v-14B", " For Wan 2.2, --task is i2v-A14B."
        elif self.rows.has("image_mean"):
            task, others = (
                "i2v-A14B",
                " Wan 2.1's i2v-14B also needs CLIP image states, which this set lacks.",
            )
        return (
            f"In musubi-tuner's folder, skip its caching steps and train. Fill in --dit.{others}\n\n"
            "  accelerate launch --mixed_precision bf16 src/musubi_tuner/wan_train_network.py \\\n"
            f"    --dataset_config {shlex.quote(f'{self.target}/{CONFIG}')} \\\n"
            f"    --task {task} --dit WAN_DIT.safetensors --sdpa --mixed_precision bf16 --gradient_checkpointing \\\n"
            "    --network_module networks.lora_wan --network_dim 32 --learning_rate 2e-4 \\\n"
            "    --timestep_sampling shift --discrete_flow_shift 3.0 --max_train_epochs 16 \\\n"
            "    --output_dir output --output_name lora"
        )


def _save(path: Path, tensors: dict[str, np.ndarray], **metadata: str) -> None:
    named = {f"{name}_{tensor.dtype.name}": tensor for name, tensor in tensors.items()}
    save_file(named, path, {"architecture": "wan", "format_version": "1.0.1", **metadata})
