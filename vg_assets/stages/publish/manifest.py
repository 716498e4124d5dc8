"""Describes a new version: its manifest, and the config that built it."""

from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import yaml

import vg_assets
from vg_assets.captions.options import CaptionOptions
from vg_assets.extract.producers import count_paths
from vg_assets.sources.locations import redact
from vg_assets.stages.checks import data_dim
from vg_assets.stages.encode.features import Features
from vg_assets.stages.publish.draft import Draft
from vg_assets.stages.publish.placement import Placement
from vg_assets.stages.read import shown_files
from vg_assets.stages.split import Split
from vg_assets.store.disk import file_sha256
from vg_assets.store.keys import plain
from vg_assets.store.manifest import FORMAT, FeatureEntry, FileFacts, Manifest
from vg_assets.store.version import Version

PACKAGES = (
    "torch",
    "torchaudio",
    "av",
    "diffusers",
    "transformers",
    "open_clip_torch",
    "tensordict",
    "dagster",
)


def describe_version(wanted: Draft, placements: list[Placement], features: Features) -> Manifest:
    """All but the `files`, and what the audit and the run add."""
    split, table, dataset = features.split, wanted.table, features.split.dataset
    options = dataset.model_dump(mode="json", include=set(CaptionOptions.model_fields))
    return Manifest(
        format=FORMAT,
        version=split.folder.next_name(wanted.digest),
        digest=wanted.digest,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        dataset=split.dataset_name,
        split=split.name,
        recipe=dataset.recipe,
        rows=int(table.good.sum()),
        rejected=len(table.rejected),
        rejected_share=table.rejected_share,
        rejected_by_reason=table.rejected["reason"].value_counts().to_dict(),
        sources={"media": redact(dataset.media), "captions": shown_files(dataset.captions_of(split.name))}
        | _redacted(options)
        | dataset.cut_settings(),
        settings=dataset.recipe_settings(),
        data_dim=_data_dim(placements),
        reader=plain({name: v for each in placements for name, v in each.feature.spec.reader_info().items()}),
        features=list(map(_feature_entry, placements)),
        packages={"vg_assets": vg_assets.__version__, **_installed()},
        files={},
    )


def config_text(split: Split) -> str:
    """The dataset's config as this run had it, with absolute paths and without credentials."""
    dataset = split.dataset.model_dump(mode="json", exclude_unset=True)
    if split.exclude_file.exists():
        dataset["exclude"] = str(split.exclude_file)
    compute = split.compute.model_dump(mode="json", exclude_defaults=True)
    document = {
        "output": str(split.store.output),
        "compute": compute,
        "datasets": {split.dataset_name: dataset},
    }
    return yaml.safe_dump(_redacted(document), sort_keys=False, allow_unicode=True)


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _redacted(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redact(value) if isinstance(value, str) else value


def _data_dim(placements: list[Placement]) -> dict[str, Any]:
    """Flat, as a trainer takes it; a bucket's own sizes lie under its name."""
    sizes: dict[str, Any] = {}
    for each in placements:
        own = sizes.setdefault(each.required.bucket, {}) if each.required.bucket else sizes
        own.update(data_dim(each.feature))
    return sizes


def _feature_entry(placement: Placement) -> FeatureEntry:
    feature, required = placement.feature, placement.required
    return FeatureEntry(
        asset=feature.asset,
        inputs=required.inputs,
        bucket=required.bucket,
        fingerprint=feature.fingerprint,
        rows=placement.plan.length,
        folder=placement.slot.folder,
        records=f"records/{'-'.join(filter(None, (feature.asset, required.bucket)))}.npy",
        row_column=placement.slot.row_column,
        tensors=feature.stored.tensors,
        paths=count_paths(feature.stored, placement.plan.sources.records),
        **feature.description,
    )


def describe_files(version: Version) -> dict[str, FileFacts]:
    tensors = {
        version.block(entry).file(name): FileFacts(bytes=entry.rows * tensor.row_bytes)
        for entry in version.manifest.features
        for name, tensor in entry.tensors.items()
    }
    return {
        file.relative_to(version.path).as_posix(): tensors.get(file)
        or FileFacts(bytes=file.stat().st_size, sha256=file_sha256(file))
        for file in sorted(version.path.rglob("*"))
        if file.is_file()
    }


def _installed() -> dict[str, str]:
    found = {}
    for name in PACKAGES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found
