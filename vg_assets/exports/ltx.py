"""The precomputed folders of Lightricks' LTX-2 trainer: latents, text conditions and audio latents."""

import json
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from vg_assets.exports.format import File, Format
from vg_assets.exports.torch_files import bfloat16, save, tensor

TEXT_LENGTH = 1024
STILL_FPS = 1.0
"""What the trainer's own script gives an image."""


class Ltx(Format):
    recipes: ClassVar = ("ltx-2",)

    def files(self, earlier_groups: list[tuple[str, ...]]) -> Iterator[File]:
        rows = self.rows
        for line, stem in enumerate(rows.stems):
            clip = rows.clip_key(line)
            yield File(f"latents/{stem}.pt", self.key("video", clip), partial(self._write_latents, line))
            yield File(
                f"conditions/{stem}.pt", self.key(rows.text_key(line)), partial(self._write_text, line)
            )
            if rows.has_sound[line]:
                yield File(
                    f"audio_latents/{stem}.pt", self.key("audio", clip), partial(self._write_audio, line)
                )

    def _write_latents(self, line: int, path: Path) -> None:
        latent = self.rows.clip_tensors(line)["latent"]
        sizes = dict(zip(("num_frames", "height", "width"), latent.shape[1:], strict=True))
        fps = STILL_FPS if self.rows.shape(line).frames == 1 else self.rows.settings["fps"]
        save({"latents": bfloat16(latent), **sizes, "fps": fps}, path)

    def _write_audio(self, line: int, path: Path) -> None:
        latent = self.rows.clip_tensors(line)["audio_latent"]
        sizes = dict(zip(("num_time_steps", "frequency_bins"), latent.shape[1:], strict=True))
        seconds = self.rows.shape(line).frames / self.rows.settings["fps"]
        save({"latents": tensor(latent), **sizes, "duration": seconds}, path)

    def _write_text(self, line: int, path: Path) -> None:
        """Padding comes first. The trainer's has the projection's bias there, where ours has zeros."""
        stored = self.rows.text_tensors(line)
        tokens = int(stored.pop("text_mask").sum())
        states: dict[str, Any] = {}
        for name, values in stored.items():
            padding = self._padding.get(name, np.zeros(values.shape[1], np.float32))
            states[name] = bfloat16(padding).repeat(TEXT_LENGTH, 1)
            states[name][-tokens:] = tensor(values[-tokens:])
        conditions = {
            "video_prompt_embeds": states["text_features"],
            "audio_prompt_embeds": states.get("audio_text_features", states["text_features"]),
            "prompt_attention_mask": tensor(np.arange(TEXT_LENGTH) >= TEXT_LENGTH - tokens).long(),
        }
        save(conditions, path)

    @cached_property
    def _padding(self) -> dict[str, np.ndarray]:
        return {name: np.array(bias, np.float32) for name, bias in self.rows.reader["text_padding"].items()}

    def instructions(self) -> str:
        silent = len(self.rows) - int(self.rows.has_sound.sum())
        sound = ""
        if silent == len(self.rows):
            sound = "\n\nThere are no audio latents, so remove `audio` from the config's `training_strategy`."
        elif silent:
            sound = (
                f"\n\n{silent:,} of the clips have no sound. The trainer leaves them out unless you remove `audio` "
                "from the config's `training_strategy`."
            )
        batches = (
            " There are several buckets, so its batch_size must be 1." if len(self.rows.shapes) > 1 else ""
        )
        return (
            "In the config of Lightricks' trainer, such as configs/t2v_lora.yaml, name the model that this set was "
            f"encoded with, and this folder.{batches}\n\n"
            f"  data:\n    preprocessed_data_root: {json.dumps(self.target, ensure_ascii=False)}{sound}"
        )
