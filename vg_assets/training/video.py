"""The reader for the video recipes. The manifest tells it all that it needs of a model family."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from vg_assets.errors import VgAssetsError
from vg_assets.store.version import INDEX, MEMMAP
from vg_assets.training.latents import FLOAT, Latents
from vg_assets.training.ranks import current_rank
from vg_assets.training.reader import Reader
from vg_assets.training.stored import HeldVersion, Index, Memmaps, new_tensor

MODES = ("train", "eval", "test")
NOT_META = ("label", "bucket", "bucket_row", "text_row")
EMPTY_PROMPT_ROW = 0
IMAGE_STATES = ("image_features", "image_features_original")


class VideoGenDataset(Reader):
    """scepter's items, from a version or `current`. docs/training.md lists their keys.

    Each read samples a stored posterior afresh. In the mode `train`, it also empties the prompt with probability
    `p_zero`, which defaults to the recipe's setting. `video` adds the stored pixels to each item.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        mode: Literal["train", "eval", "test"] = "train",
        p_zero: float | None = None,
        video: bool = False,
    ) -> None:
        self.version = HeldVersion(Path(path))
        folder, manifest = self.version.path, self.version.manifest
        self.recipe: str = manifest.recipe
        self.mode, self.video = mode, video
        self.p_zero: float = manifest.settings.get("p_zero", 0.0) if p_zero is None else p_zero
        if "scale" not in manifest.reader:
            raise VgAssetsError(f"{folder} is of the recipe {self.recipe!r}, which has no video latents.")
        if mode not in MODES:
            raise VgAssetsError(f"mode is {mode!r}, not one of {MODES}.")
        if not 0 <= self.p_zero <= 1:
            raise VgAssetsError(f"p_zero is {self.p_zero}, not a probability in 0..1.")

        self.index = Index(folder / INDEX)
        self._rows = _RowLocations(self.index)
        self._tensors = [Memmaps(folder / MEMMAP / name) for name in self._rows.bucket_names]
        self._texts = {
            column: Memmaps(text)
            for column in self.index.columns
            if column.endswith("_row") and (text := folder / MEMMAP / column.removesuffix("_row")).is_dir()
        }
        # Of an encoder that saw both the caption and a frame. It has no row for the empty prompt.
        self._paired = {
            (entry.row_column, entry.bucket): Memmaps(folder / entry.folder)
            for entry in manifest.features
            if entry.inputs == "both"
        }
        self._not_meta = {*NOT_META, *(entry.row_column for entry in manifest.features)}
        if video and not all("video" in tensors for tensors in self._tensors):
            raise VgAssetsError(f"{folder} stores no pixels. Set `keep_video: true` and build it again.")
        self._latents = Latents(manifest.reader, manifest.settings.get("task", "t2v"))
        self._for_scepter = manifest.reader.get("trainer") == "scepter"
        self._parent_rank = 0

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is in no process group, so it has to be told its rank.
        return {**self.__dict__, "_parent_rank": self._rank}

    @property
    def buckets(self) -> np.ndarray:
        """For each row, the number of its bucket. Rows of one bucket have one shape."""
        return self._rows.bucket

    @property
    def bucket_shapes(self) -> list[str]:
        """For each bucket, text that is equal for buckets of two sets if their items can share a batch."""
        meta = sorted(set(self.index.columns) - self._not_meta)
        text = [
            (name, each[name].shape[1:])
            for each in (*self._texts.values(), *self._paired.values())
            for name in each
        ]
        return [
            repr(
                [
                    [(name, own[name].shape[1:]) for name in sorted(own)],
                    text,
                    meta,
                    self.video,
                    self._latents.form,
                ]
            )
            for own in self._tensors
        ]

    @staticmethod
    def collate_fn(batch: Sequence[dict[str, Any]]) -> dict[str, list]:
        """scepter's collate: a list for each key, so a batch may mix buckets."""
        lists = {key: [item[key] for item in batch] for key in batch[0]}
        if "video" in lists:  # without it, scepter makes its position embeddings for 480 x 720
            lists["image_size"] = [list(video.shape[-2:]) for video in lists["video"]]
        return lists

    @property
    def _rank(self) -> int:
        return current_rank() or self._parent_rank

    def _gather(self, rows: np.ndarray, seed: Sequence[int] | None, pin_memory: bool) -> dict[str, Any]:
        tensors, places = self._bucket_of(rows), self._rows.bucket_row[rows]
        # A DataLoader seeds torch anew in each worker and epoch, but alike on ranks that share a seed.
        random = np.random.default_rng(seed or [int(torch.randint(2**62, (), device="cpu")), self._rank])
        dropped = random.random(len(rows)) < (self.p_zero if self.mode == "train" else 0)
        labels = self.index.take("label", rows)

        batch: dict[str, Any] = {
            **self._latents.gather(tensors, places, random, pin_memory),
            "prompt": ["" if drop else label for label, drop in zip(labels, dropped, strict=True)],
            "meta": {
                name: self.index.take(name, rows) for name in self.index.columns if name not in self._not_meta
            },
        }
        for column, text in self._texts.items():
            text_rows = np.where(dropped, EMPTY_PROMPT_ROW, self._rows.numbers(column)[rows])
            batch |= {name: text.take(name, text_rows, pin_memory) for name in text}
        for (column, bucket), paired in self._paired.items():
            if bucket == tensors.folder.name:
                batch |= {
                    name: paired.take(name, self._rows.numbers(column)[rows], pin_memory) for name in paired
                }
        batch |= {name: tensors.take(name, places, pin_memory) for name in IMAGE_STATES if name in tensors}
        if "image" in tensors:
            batch["image"] = _pixels(tensors["image"][places], pin_memory)
        if self.video:
            batch["video"] = _pixels(tensors["video"][places], pin_memory)
        elif self._for_scepter:  # its training step counts the rows of `video`, even when it has latents
            _, height, width = map(int, tensors.folder.name.split("x"))
            batch["video"] = torch.empty(len(rows), 3, 0, height, width)
        return batch

    def _bucket_of(self, rows: np.ndarray) -> Memmaps:
        numbers = np.unique(self.buckets[rows])
        if len(numbers) > 1:
            names = [self._rows.bucket_names[number] for number in numbers]
            raise VgAssetsError(f"One batch cannot hold the buckets {names}. Use a BucketBatchSampler.")
        return self._tensors[numbers[0]]


class _RowLocations:
    """Where each row's tensors are. Pickles as its index."""

    def __init__(self, index: Index) -> None:
        index.require("id", "label", "bucket", "bucket_row")
        self._index = index
        self._numbers: dict[str, np.ndarray] = {}
        self.bucket_names, self.bucket = index.categories("bucket")
        self.bucket_row = index.numbers("bucket_row")

    def __reduce__(self) -> tuple:
        return _RowLocations, (self._index,)

    def numbers(self, column: str) -> np.ndarray:
        if column not in self._numbers:
            self._numbers[column] = self._index.numbers(column)
        return self._numbers[column]


def _pixels(frames: np.ndarray, pin_memory: bool) -> torch.Tensor:
    """B x F x H x W x 3 in 0..255, to B x 3 x F x H x W in -1..1."""
    frames = np.moveaxis(frames, -1, 1)
    pixels = new_tensor(frames.shape, FLOAT, pin_memory)
    values = np.divide(frames, 127.5, out=pixels.numpy(), dtype=FLOAT)
    values -= 1
    return pixels
