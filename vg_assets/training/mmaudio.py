"""Readers that stand in for MMAudio's, for our sets and for those of its own extractor."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch

from vg_assets.errors import VgAssetsError
from vg_assets.store.version import INDEX, MANIFEST, MEMMAP
from vg_assets.training.moments import channel_moments
from vg_assets.training.reader import Reader
from vg_assets.training.stored import HeldVersion, Index, Memmaps, new_tensor

if TYPE_CHECKING:
    from tensordict import TensorDict

# Stored tensor: its key in an item, and the names in `data_dim` of a row's two sizes.
TENSORS = {
    "mean": ("a_mean", ("latent_seq_len", "latent_dim")),
    "std": ("a_std", ("latent_seq_len", "latent_dim")),
    "clip_features": ("clip_features", ("clip_seq_len", "clip_dim")),
    "sync_features": ("sync_features", ("sync_seq_len", "sync_dim")),
    "text_features": ("text_features", ("text_seq_len", "text_dim")),
}


class _Extracted(Reader):
    caption_column: ClassVar[str]
    stored: ClassVar[tuple[str, ...]]
    video_exist: torch.Tensor
    text_exist = torch.tensor(True)

    def __init__(
        self, tsv_path: str | Path, *, premade_mmap_dir: str | Path, data_dim: Mapping[str, int]
    ) -> None:
        index_path, folder = _resolve_together(Path(tsv_path), Path(premade_mmap_dir))
        self.version = _hold_version(index_path, folder)
        self.index = Index(index_path)
        self.index.require("id", self.caption_column)
        self.memmaps = Memmaps(folder)
        self.data_dim = data_dim
        self._zero_shapes = {name: self._shape_in_data_dim(name) for name in TENSORS.keys() - self.stored}
        for name in self.stored:
            self._check_shape(name)

    @property
    def ids(self) -> list[str]:
        return self.index.ids

    @property
    def df_list(self) -> list[dict[str, str]]:
        return self.index.records

    def __getattr__(self, name: str) -> torch.Tensor:
        """Each stored tensor is also an attribute, as in the originals."""
        if name in self.stored:
            return self.memmaps.tensor(name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getitems__(self, rows: Sequence[int]) -> list[dict[str, Any]]:
        """For a DataLoader. One allocation for a batch gets huge pages; one for each row does not."""
        if type(self).__getitem__ is not Reader.__getitem__:  # a subclass has items of its own
            return [self[row] for row in rows]
        batch = self.gather(rows)
        return [{key: value[row] for key, value in batch.items()} for row in range(len(rows))]

    def compute_latent_stats(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The mean and unbiased std of each channel of `mean`, over rows and time."""
        moments = channel_moments(self.memmaps["mean"], channel_axis=-1)
        return torch.from_numpy(moments.mean).float(), torch.from_numpy(moments.std).float()

    def get_memory_mapped_tensor(self) -> "TensorDict":
        from tensordict import TensorDict

        return TensorDict({name: self.memmaps.tensor(name) for name in self.stored}, batch_size=[len(self)])

    def _gather(self, rows: np.ndarray, seed: Sequence[int] | None, pin_memory: bool) -> dict[str, Any]:
        batch: dict[str, Any] = {"id": self.index.take("id", rows)}
        for name, (key, _) in TENSORS.items():
            if name in self.stored:
                batch[key] = self.memmaps.take(name, rows, pin_memory)
            else:
                batch[key] = new_tensor((len(rows), *self._zero_shapes[name]), np.dtype("f4"), pin_memory)
                batch[key].numpy().fill(0)
        batch["caption"] = self.index.take(self.caption_column, rows)
        batch["video_exist"] = torch.full((len(rows),), bool(self.video_exist), pin_memory=pin_memory)
        batch["text_exist"] = torch.full((len(rows),), bool(self.text_exist), pin_memory=pin_memory)
        return batch

    def _shape_in_data_dim(self, name: str) -> list[int]:
        _, sizes = TENSORS[name]
        if missing := [size for size in sizes if size not in self.data_dim]:
            raise VgAssetsError(f"data_dim lacks {missing}, which shape the zeros that stand for {name}.")
        return [self.data_dim[size] for size in sizes]

    def _check_shape(self, name: str) -> None:
        shape, where = self.memmaps[name].shape, f"{name} in {self.memmaps.folder}"
        if len(shape) != 3:
            raise VgAssetsError(f"{where} is shaped {shape}, not rows x time x channels.")
        if shape[0] != len(self):
            raise VgAssetsError(f"{where} has {shape[0]} rows, but {self.index.path} has {len(self)}.")
        for size, found in zip(TENSORS[name][1], shape[1:], strict=True):
            if (wanted := self.data_dim.get(size, found)) != found:
                raise VgAssetsError(f"{where} has {size} {found}, but data_dim asks for {wanted}.")


class ExtractedVGG(_Extracted):
    """Clips with sound and a caption: the recipes `mmaudio-16k` and `mmaudio-44k`."""

    caption_column = "label"
    stored = tuple(TENSORS)
    video_exist = torch.tensor(True)


class ExtractedAudio(_Extracted):
    """Sound with a caption, and zeros for the video features: the `mmaudio-audio-*` recipes."""

    caption_column = "caption"
    stored = ("mean", "std", "text_features")
    video_exist = torch.tensor(False)


def _resolve_together(index: Path, folder: Path) -> tuple[Path, Path]:
    """Follow the links that the paths share only once, so that a publish cannot come between them."""
    index, folder = index.absolute(), folder.absolute()
    shared = Path(os.path.commonpath([index, folder]))
    resolved = shared.resolve()
    return (resolved / index.relative_to(shared)).resolve(), (resolved / folder.relative_to(shared)).resolve()


def _hold_version(index: Path, folder: Path) -> HeldVersion | None:
    """None for a set from MMAudio's own extractor, which has no manifest."""
    if folder.name != MEMMAP or not (folder.parent / MANIFEST).exists():
        return None
    if index.name == INDEX and index.parent != folder.parent and (index.parent / MANIFEST).exists():
        raise VgAssetsError(f"{index} and {folder} are of different versions, so their rows may not match.")
    return HeldVersion(folder.parent)
