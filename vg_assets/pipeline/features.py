"""Turns a recipe's steps into feature versions, and says how two versions differ."""

from collections.abc import Iterator
from typing import Any

from vg_assets.encoders.spec import Precision
from vg_assets.encoders.weights import NO_WEIGHTS, Weights, find_weights
from vg_assets.errors import VgAssetsError
from vg_assets.extract.tasks import Feature
from vg_assets.media.requests import CODE_VERSION
from vg_assets.recipes.dataset import TEXT, Step
from vg_assets.store.disk import read_json
from vg_assets.store.features import FeatureStore
from vg_assets.store.keys import digest, plain
from vg_assets.store.store import Store

FALLBACK = "float32.json"
"""In a feature version's folder: its reduced precision failed the audit, so float32 takes its place."""
IDENTITY = ("encoder", "code_version", "decoder_version", "settings", "input", "weights", "precision")


def step_weights(step: Step, sources: dict[str, str], *, download: bool) -> Weights:
    if step.model is None:
        return NO_WEIGHTS
    return find_weights(sources[step.model], step.encoder.checkpoint, download=download)


def make_feature(asset: str, step: Step, weights: Weights, precision: Precision, store: Store) -> Feature:
    try:
        spec = step.encoder(weights=weights, **step.settings)
    except TypeError as error:
        raise VgAssetsError(f"The settings of {asset} do not fit its encoder: {error}") from error
    if asset == TEXT and spec.request():
        raise VgAssetsError(
            f"{TEXT} gets the captions, but {step.encoder.__name__} asks for frames or sound."
        )
    if asset != TEXT and not spec.request():
        raise VgAssetsError(
            f"The encoder of {asset} asks for no frames or sound. Only {TEXT} gets the captions."
        )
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
