"""Batches of rows that share a shape."""

import warnings
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
import pandas as pd
from torch.utils.data import ConcatDataset, Sampler, Subset

from vg_assets.errors import VgAssetsError
from vg_assets.training.ranks import current_rank, world_size


class BucketBatchSampler(Sampler[list[int]]):
    """Yields batches that each lie in one of `dataset.buckets`; a dataset without them is one bucket.

    It sees through `ConcatDataset` and `Subset`, which `random_split` gives.

    At every step all ranks get the same bucket and the same number of rows, so none waits for another.
    To that end a bucket's last step repeats up to `num_replicas - 1` rows, or with `drop_last` is left out
    unless full. `rank` and `num_replicas` default to the process group's. The order follows from `seed`,
    which must be the same on all ranks, and from the epoch given to `set_epoch`.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        *,
        shuffle: bool = True,
        drop_last: bool = False,
        seed: int = 0,
        rank: int | None = None,
        num_replicas: int | None = None,
    ) -> None:
        if batch_size < 1:
            raise VgAssetsError(f"batch_size is {batch_size}; it must be at least 1.")
        self.batch_size, self.shuffle, self.drop_last, self.seed = batch_size, shuffle, drop_last, seed
        self.epoch = 0
        self._rank, self._num_replicas = rank, num_replicas
        if not 0 <= self.rank < self.num_replicas:
            raise VgAssetsError(f"rank is {self.rank}, not in 0..{self.num_replicas - 1}.")
        buckets = (
            np.asarray(dataset.buckets)
            if hasattr(dataset, "buckets")
            else pd.factorize(_bucket_names(dataset))[0]
        )
        self._buckets = [np.flatnonzero(buckets == bucket) for bucket in np.unique(buckets)]

    # Looked up late, so that a sampler made before the process group still divides the rows.
    @property
    def rank(self) -> int:
        return current_rank() if self._rank is None else self._rank

    @property
    def num_replicas(self) -> int:
        return world_size() if self._num_replicas is None else self._num_replicas

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return sum(len(self._starts(rows)) for rows in self._buckets)

    def __iter__(self) -> Iterator[list[int]]:
        random = np.random.default_rng([self.seed, self.epoch])
        rank, ranks = self.rank, self.num_replicas
        step_rows = self.batch_size * ranks
        if unseen := sum(len(rows) for rows in self._buckets if not self._starts(rows)):
            warnings.warn(
                f"drop_last leaves {unseen} rows out of every epoch: their buckets cannot fill "
                f"one step of {step_rows} rows.",
                stacklevel=2,
            )
        batches = []
        for rows in self._buckets:
            order = random.permutation(rows) if self.shuffle else rows
            order = np.resize(order, len(order) + -len(order) % ranks)
            batches += [order[start + rank : start + step_rows : ranks] for start in self._starts(rows)]
        if self.shuffle:
            random.shuffle(batches)
        return (batch.tolist() for batch in batches)

    def _starts(self, rows: np.ndarray) -> range:
        step_rows = self.batch_size * self.num_replicas
        return range(0, len(rows) - (step_rows - 1 if self.drop_last else 0), step_rows)


def _bucket_names(dataset: Any) -> np.ndarray:
    """For each row, a name that it shares with the rows that it can be batched with, in any dataset."""
    if hasattr(dataset, "bucket_shapes"):
        return np.array(dataset.bucket_shapes, object)[dataset.buckets]
    if hasattr(dataset, "buckets"):
        return np.array(
            [f"{id(dataset)} {bucket}" for bucket in np.asarray(dataset.buckets).tolist()], object
        )
    if isinstance(dataset, Subset):
        return _bucket_names(dataset.dataset)[np.asarray(dataset.indices, int)]
    if isinstance(dataset, ConcatDataset):
        return np.concatenate([_bucket_names(part) for part in dataset.datasets])
    return np.full(len(dataset), "", object)
