"""Writes a version's `manifest.json`: what it holds, and everything that it was made from."""

from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

import vg_assets
from vg_assets.captions.options import CaptionOptions
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.contract import data_dim, rejected_share
from vg_assets.pipeline.layouts import Placement
from vg_assets.sources.locations import is_remote, redact
from vg_assets.store.disk import file_sha256
from vg_assets.store.keys import plain
from vg_assets.store.version import FORMAT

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


def describe_version(
    build: Build, folder: Path, digest: str, table: pd.DataFrame, placements: list[Placement]
) -> dict[str, Any]:
    dataset, rejected = build.dataset, table["reason"][table["reason"] != ""]
    options = dataset.model_dump(mode="json", include=set(CaptionOptions.model_fields))
    if is_remote(dataset.path_prefix):
        options["path_prefix"] = redact(dataset.path_prefix)
    return plain(
        {
            "format": FORMAT,
            "version": build.folder.next_name(digest),
            "digest": digest,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "dataset": build.name,
            "split": build.split,
            "recipe": dataset.recipe,
            "rows": len(table) - len(rejected),
            "rejected": len(rejected),
            "rejected_share": rejected_share(table),
            "rejected_by_reason": {reason: int(count) for reason, count in rejected.value_counts().items()},
            "sources": {
                "media": redact(dataset.media),
                "captions": redact(dataset.captions_of(build.split)),
                **options,
            },
            "settings": dataset.recipe_settings(),
            "data_dim": _data_dim(build, placements),
            "reader": {name: v for each in placements for name, v in each.feature.spec.reader_info().items()},
            "features": [_feature_entry(placement) for placement in placements],
            "notes": build.notes,
            "seconds": dict(build.seconds),
            "dagster_run": build.run_id,
            "packages": {"vg_assets": vg_assets.__version__, **_installed()},
            "files": {
                file.relative_to(folder).as_posix(): _file_facts(file)
                for file in sorted(folder.rglob("*"))
                if file.is_file()
            },
        }
    )


def _data_dim(build: Build, placements: list[Placement]) -> dict[str, Any]:
    """Flat, as a trainer takes it; a bucket's own sizes lie under its name."""
    sizes: dict[str, Any] = {}
    for each in placements:
        own = sizes.setdefault(each.bucket, {}) if each.bucket else sizes
        own.update(data_dim(build, each.feature.asset, each.bucket))
    return sizes


def _feature_entry(placement: Placement) -> dict[str, Any]:
    feature = placement.feature
    return {
        "asset": feature.asset,
        "bucket": placement.bucket,
        "fingerprint": feature.fingerprint,
        "rows": len(placement.keys),
        "folder": placement.folder,
        "records": placement.records_file,
        "row_column": placement.row_column,
        "tensors": feature.stored.tensors,
        **feature.description,
    }


def _file_facts(file: Path) -> dict[str, Any]:
    """Tensors have a checksum for each row instead, in `records/`."""
    size = {"bytes": file.stat().st_size}
    return size if file.suffix == ".memmap" else {**size, "sha256": file_sha256(file)}


def _installed() -> dict[str, str]:
    found = {}
    for name in PACKAGES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found
