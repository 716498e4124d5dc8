"""Turns a recipe's steps into feature versions, and says how two versions differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from vg_assets.encoders.spec import Inputs, Precision
from vg_assets.encoders.weights import NO_WEIGHTS, Weights
from vg_assets.errors import VgAssetsError
from vg_assets.extract.tasks import Feature
from vg_assets.layouts.layout import TEXT
from vg_assets.media.requests import CODE_VERSION
from vg_assets.recipes.dataset import Step
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable
from vg_assets.store.blocks import Block
from vg_assets.store.disk import read_json
from vg_assets.store.features import FeatureStore
from vg_assets.store.keys import digest, feature_keys, plain
from vg_assets.store.locations import RowLocations
from vg_assets.store.manifest import IDENTITY
from vg_assets.store.store import Store

FALLBACK = "float32.json"
"""In a feature version's folder: its reduced precision failed an earlier release's audit, so float32 took its place."""


@dataclass(frozen=True)
class RequiredRows:
    """The rows of a table that need one feature version, with the key of each."""

    feature: Feature
    inputs: Inputs
    bucket: str
    rows: np.ndarray
    keys: np.ndarray
    revisions: pd.Series | None


class Features:
    """A split's feature versions. Weights are found and hashed when they are first needed."""

    def __init__(self, split: Split, *, download: bool = True) -> None:
        self.split, self._download = split, download
        self._features: dict[tuple[str, str], Feature] = {}
        self._weights: dict[str, Weights] = {}
        self._required: WeakKeyDictionary[RowTable, dict[str, list[RequiredRows]]] = WeakKeyDictionary()

    def get(self, asset: str, bucket: str = "") -> Feature:
        if (asset, bucket) not in self._features:
            split, step = self.split, self.split.dataset.steps(self.split.name, bucket)[asset]
            if asset not in self._weights:
                self._weights[asset] = step_weights(
                    step, split.dataset.model_sources(), download=self._download
                )
            feature = make_feature(asset, step, self._weights[asset], split.compute.precision, split.store)
            _check_inputs(feature, split.dataset.inputs[asset])
            self._features[asset, bucket] = feature
        return self._features[asset, bucket]

    def required(self, table: RowTable, asset: str) -> list[RequiredRows]:
        """What the good rows of the table need. A caption is the same in every bucket."""
        known, inputs = self._required.setdefault(table, {}), self.split.dataset.inputs[asset]
        if asset not in known:
            good, found = table.rows.loc[table.good, ["caption", "clip_key", "bucket"]], []
            for bucket, rows in [("", good)] if inputs == "caption" else good.groupby("bucket", sort=False):
                feature = self.get(asset, str(bucket))
                found.append(
                    RequiredRows(
                        feature, inputs, str(bucket), rows.index.to_numpy(), *self.keys(feature, rows)
                    )
                )
            known[asset] = found
        return known[asset]

    def keys(self, feature: Feature, rows: pd.DataFrame) -> tuple[np.ndarray, pd.Series | None]:
        """Each row's key, and the encoder's marks on the captions, if it gives any."""
        inputs = self.split.dataset.inputs[feature.asset]
        marks = None if inputs == "clip" else feature.spec.revisions(rows["caption"].tolist())
        revisions = pd.Series(marks, rows.index, str) if marks and any(marks) else None
        return feature_keys(inputs, rows["caption"], rows["clip_key"], revisions), revisions

    def locate(self, feature: Feature, keys: np.ndarray) -> RowLocations:
        """This split's published rows come first, since those can be hard-linked. Old versions are read last."""

        def elsewhere() -> Iterator[Block]:
            yield from feature.stored.shards()
            yield from feature.stored.published(
                [each for each in self.split.store.versions() if each != last]
            )

        last = self.split.folder.last()
        return feature.stored.locate(
            keys, chain(feature.stored.published([last] if last else []), elsewhere())
        )

    def locate_all(self, feature: Feature, keys: np.ndarray) -> RowLocations:
        if not (stored := self.locate(feature, keys)).found.all():
            raise VgAssetsError(
                f"{self.split} lacks rows of {feature.asset}. Materialize {feature.asset} first."
            )
        return stored


def _check_inputs(feature: Feature, inputs: Inputs) -> None:
    asset, spec = feature.asset, feature.spec
    if inputs == "caption" and spec.request():
        raise VgAssetsError(f"{asset} gets the captions, but {type(spec).__name__} asks for frames or sound.")
    if inputs != "caption" and not spec.request():
        raise VgAssetsError(
            f"The encoder of {asset} asks for no frames or sound. Only {TEXT} gets the captions by default: "
            'give the class `inputs = "caption"`.'
        )
    if (inputs == "both") != (spec.inputs == "both"):
        raise VgAssetsError(
            f"{asset} is computed from {inputs!r}: give {type(spec).__name__} those `inputs`."
        )


def step_weights(step: Step, sources: dict[str, str], *, download: bool) -> Weights:
    if step.model is None:
        return NO_WEIGHTS
    return step.encoder.locate(sources[step.model], sources, download=download)


def make_feature(asset: str, step: Step, weights: Weights, precision: Precision, store: Store) -> Feature:
    try:
        spec = step.encoder(weights=weights, **step.settings)
    except TypeError as error:
        raise VgAssetsError(f"The settings of {asset} do not fit its encoder: {error}") from error
    hashes = tuple(store.weight_hashes(weights.files))
    description = plain(
        {
            "encoder": step.encoder.__name__,
            "code_version": spec.code_version,
            "decoder_version": CODE_VERSION if spec.request() else None,
            "settings": spec.settings(),
            "input": spec.request(),
            "weights": list(hashes),
            "precision": precision,
            "weights_source": weights.source,
            "weights_files": [file.name for file in weights.files],
        }
    )
    stored = FeatureStore(store, digest({name: description[name] for name in IDENTITY}), spec.tensors())
    if precision != "float32" and read_json(stored.folder / FALLBACK):
        return make_feature(asset, step, weights, "float32", store)
    return Feature(asset, spec, precision, hashes, description, stored)


def changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """What makes one feature version another, such as `duration: 8.0 -> 6.0`."""
    found: list[str] = []
    for name in IDENTITY:
        if old[name] == new[name] or (name == "input" and found):
            continue
        if name == "weights":
            found.append(f"weights: {short_hashes(old[name])} -> {short_hashes(new[name])}")
        else:
            found += _differences(name, old[name], new[name])
    return found


def short_hashes(hashes: list[str]) -> str:
    return "+".join(each[:8] for each in hashes) or "none"


def _differences(name: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in dict.fromkeys([*old, *new]):
            yield from _differences(key, old.get(key), new.get(key))
    elif old != new:
        yield f"{name}: {old} -> {new}"
