"""Shuffled batches of an `mmaudio-16k` set, in rows a second, beside the original reader's way.

The speed-up is over the original's best setting.
The set is in the page cache, so this times the readers and not the disk.
"""

import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from tensordict import TensorDict
from torch.utils.data import DataLoader, Dataset

from vg_assets import BatchLoader, ExtractedVGG

SHAPES = {
    "mean": (250, 20),
    "std": (250, 20),
    "clip_features": (64, 1024),
    "sync_features": (192, 768),
    "text_features": (77, 1024),
}


class Baseline(Dataset):
    """As MMAudio reads: an item is views of the memmaps, which the DataLoader's workers stack."""

    def __init__(self, folder: Path) -> None:
        self.rows = pd.read_csv(folder / "index.tsv", sep="\t").to_dict("records")
        self.tensors = dict(TensorDict.load_memmap(folder / "memmap").items())
        self.true = torch.tensor(True)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> dict:
        views = {name: tensor[row] for name, tensor in self.tensors.items()}
        return {**self.rows[row], **views, "video_exist": self.true, "text_exist": self.true}


def write_set(folder: Path, rows: int) -> None:
    tensors = {name: torch.randn(rows, *shape) for name, shape in SHAPES.items()}
    TensorDict(tensors, batch_size=[rows]).memmap(folder / "memmap")
    index = pd.DataFrame({"id": [f"clip{row}" for row in range(rows)], "label": "a dog barks"})
    index.to_csv(folder / "index.tsv", sep="\t", index=False)


def rows_per_second(loader: DataLoader | BatchLoader) -> float:
    """One epoch. Every page of every batch is read, as a copy to the GPU would read it."""
    start, rows = time.perf_counter(), 0
    for batch in loader:
        rows += len(batch["id"])
        for value in batch.values():
            if isinstance(value, torch.Tensor):
                value.numpy().ravel()[::1024].sum()
    return rows / (time.perf_counter() - start)


def run(rows: int = 2048, batch_size: int = 64, epochs: int = 5) -> dict:
    """The median of `epochs`, after one to warm up. The loaders take turns, so noise falls on all alike."""
    cores = min(len(os.sched_getaffinity(0)), 8)
    workers = {"num_workers": cores, "persistent_workers": True}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_set(folder, rows)
        ours = ExtractedVGG(folder / "index.tsv", premade_mmap_dir=folder / "memmap", data_dim={})
        loaders = {
            "original_with_workers": DataLoader(Baseline(folder), batch_size, shuffle=True, **workers),
            "original_without_workers": DataLoader(Baseline(folder), batch_size, shuffle=True),
            "ours_with_workers": DataLoader(ours, batch_size, shuffle=True, **workers),
            "batch_loader": BatchLoader(ours, batch_size),
        }
        rounds = [{name: rows_per_second(one) for name, one in loaders.items()} for _ in range(1 + epochs)]
    rates = {name: round(statistics.median(one[name] for one in rounds[1:])) for name in loaders}
    return {
        "rows": rows,
        "batch_size": batch_size,
        "workers": cores,
        "rows_per_second": rates,
        "speedup": round(
            rates["batch_loader"] / max(rates["original_with_workers"], rates["original_without_workers"]), 2
        ),
    }


if __name__ == "__main__":
    print(json.dumps(run(), indent=2))
