"""One split's build: what its stages share. Each part is worked out from the files when first asked for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from vg_assets.config import Config
from vg_assets.encoders.weights import Weights
from vg_assets.extract.compute import Compute
from vg_assets.extract.tasks import Feature, Seconds
from vg_assets.media.requests import Request
from vg_assets.pipeline.features import make_feature, step_weights
from vg_assets.pipeline.index import ClipIndex, index_clips
from vg_assets.pipeline.rows import read_rows
from vg_assets.recipes.dataset import TEXT, DatasetConfig
from vg_assets.store.blocks import Block
from vg_assets.store.keys import KEY, row_keys
from vg_assets.store.locations import RowLocations
from vg_assets.store.splits import SplitFolder
from vg_assets.store.store import Store

EMPTY_PROMPT = row_keys([""])


@dataclass(frozen=True)
class Need:
    """The rows of a table that need one feature version, with the key of each."""

    feature: Feature
    bucket: str
    rows: np.ndarray
    keys: np.ndarray


def caption_keys(captions: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(captions)
    return row_keys(distinct.tolist())[codes]


@dataclass
class Build:
    name: str
    dataset: DatasetConfig
    split: str
    store: Store
    compute: Compute
    download: bool = True
    run_id: str = ""

    computed: Counter[str] = field(default_factory=Counter)
    """By asset, the rows that an encoder really encoded."""
    reused: dict[str, int] = field(default_factory=dict)
    """By asset, the rows that the store had already."""
    seconds: Seconds = field(default_factory=Seconds)
    notes: list[str] = field(default_factory=list)
    _features: dict[tuple[str, str], Feature] = field(default_factory=dict)
    _weights: dict[str, Weights] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config, name: str, split: str, *, download: bool = True) -> "Build":
        return cls(name, config.datasets[name], split, Store(config.output), config.compute, download)

    def __str__(self) -> str:
        return f"{self.name}/{self.split}"

    @property
    def folder(self) -> SplitFolder:
        return self.store.split(self.name, self.split)

    @property
    def assets(self) -> tuple[str, ...]:
        return self.dataset.assets

    @property
    def asset_groups(self) -> list[tuple[str, ...]]:
        """The assets that are encoded together: those of text, then those of media."""
        return [group for group in (self.dataset.text_assets, self.dataset.media_assets) if group]

    @cached_property
    def rows(self) -> pd.DataFrame:
        return read_rows(self.dataset, self.split, self.store)

    @cached_property
    def index(self) -> ClipIndex:
        known: dict[str, list[Request]] = {}

        def requests(bucket: str) -> list[Request]:
            if bucket not in known:
                features = [self.feature(asset, bucket) for asset in self.dataset.media_assets]
                known[bucket] = [request for feature in features if (request := feature.spec.request())]
            return known[bucket]

        return index_clips(self.rows, self.dataset, requests, self.store, self.compute, str(self))

    def feature(self, asset: str, bucket: str = "") -> Feature:
        if (asset, bucket) not in self._features:
            step = self.dataset.steps(self.split, bucket)[asset]
            if asset not in self._weights:
                self._weights[asset] = step_weights(
                    step, self.dataset.model_sources(), download=self.download
                )
            feature = make_feature(asset, step, self._weights[asset], self.compute.precision, self.store)
            self._features[asset, bucket] = feature
        return self._features[asset, bucket]

    def forget_features(self) -> None:
        self._features.clear()

    def table_of(self, asset: str) -> pd.DataFrame:
        """Text follows the captions, and so needs no clip index. Every other feature follows that index."""
        return self.rows if asset == TEXT else self.index.rows

    def needs(self, asset: str, table: pd.DataFrame | None = None) -> list[Need]:
        """What the good rows of `table` need; by default, of the asset's own table."""
        table = self.table_of(asset) if table is None else table
        good = (table["reason"] == "").to_numpy()
        if asset == TEXT:
            return [Need(self.feature(asset), "", np.flatnonzero(good), caption_keys(table["caption"][good]))]
        needs = []
        for bucket in table["bucket"][good].unique():
            rows = np.flatnonzero(good & (table["bucket"] == bucket).to_numpy())
            keys = np.array(table["clip_key"].iloc[rows].tolist(), KEY)
            needs.append(Need(self.feature(asset, bucket), bucket, rows, keys))
        return needs

    def locate(self, feature: Feature, keys: np.ndarray) -> RowLocations:
        """Published rows come first, this split's current ones before all: those can be hard-linked."""

        def elsewhere() -> Iterator[Block]:
            yield from feature.stored.published(self.store.versions())
            yield from feature.stored.shards()

        current = self.folder.current()
        return feature.stored.locate(
            keys, chain(feature.stored.published([current] if current else []), elsewhere())
        )
