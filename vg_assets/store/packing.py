"""A packed version keeps its manifest and tables. Its rows are in other versions, or else in shards."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from vg_assets.errors import VgAssetsError
from vg_assets.store.assembly import plan_block, write_block
from vg_assets.store.blocks import Block, is_used
from vg_assets.store.disk import replacing, sync
from vg_assets.store.features import FeatureStore
from vg_assets.store.locations import DamagedRows
from vg_assets.store.manifest import FeatureEntry
from vg_assets.store.store import Store
from vg_assets.store.version import FORGOTTEN, PACKED, Version, tensordict_meta

MARKER_TEXT = {
    PACKED: "`vg-assets gc` packed this version. `vg-assets restore` or `vg-assets pin` brings its tensors back.\n",
    FORGOTTEN: "`vg-assets gc --forget` deleted this version's tensors.\n",
}


def stored_records(version: Version, entry: FeatureEntry) -> np.ndarray:
    """Unlike `Block.records`, this needs no tensor file."""
    return np.load(version.path / entry.records)


def mark(version: Version, marker: str) -> None:
    with replacing(version.path / marker) as temporary:
        temporary.write_text(MARKER_TEXT[marker], encoding="utf-8")


def delete_spare_files(version: Version) -> None:
    """Of a marked version. Each `meta.json` goes first: TensorDict would skip a missing tensor in silence."""
    names = sorted(
        set(version.manifest.files) - set(version.should_have()), key=lambda n: "meta.json" not in n
    )
    delete_files([version.path / name for name in names], version.path)


def delete_files(files: list[Path], root: Path) -> None:
    """With the folders that this leaves empty, up to `root`."""
    for file in files:
        file.unlink(missing_ok=True)
    folders = {folder for file in files for folder in file.parents if folder.is_relative_to(root)}
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):  # it has a file that the store did not write
            folder.rmdir()


def make_whole(store: Store, version: Version) -> None:
    """Bring back a packed version's tensors. Call inside `store.publishing()`."""
    entries, versions = version.manifest.features, store.versions()
    features = [FeatureStore(store, entry.fingerprint, entry.tensors) for entry in entries]
    for feature in features:
        feature.check_written_to(list(feature.published(versions)))
    if version.state != "packed":
        return version.require_whole()
    if faults := version.damage():
        raise VgAssetsError(f"{'; '.join(faults)}, so {version.name} cannot be brought back.")
    with store.staging() as staging:
        for entry, feature in zip(entries, features, strict=True):
            _write_tensors(version, entry, feature, list(feature.published(versions)), staging)
        meta = tensordict_meta(entries)
        for name, text in meta.items():
            (staging / name).write_text(text)
        for name in [*(str(file.relative_to(staging)) for file in staging.rglob("*.memmap")), *meta]:
            sync(staging / name)
            (version.path / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(version.path / name)
            sync((version.path / name).parent)
    (version.path / PACKED).unlink()
    return sync(version.path)


def _write_tensors(
    version: Version, entry: FeatureEntry, feature: FeatureStore, published: list[Block], staging: Path
) -> None:
    records = stored_records(version, entry)
    positions = np.flatnonzero(is_used(records))
    sources = feature.locate_copies(records[positions], [*feature.shards(), *published], accept_retired=True)
    lost = int((~sources.found).sum())
    if not lost:
        plan = plan_block(feature, sources, positions, entry.rows, published, version.path.parent.parent)
        if plan.rows_to_write:  # growing a file is safe only where one rename publishes it
            plan = replace(plan, base=None)
        feature.store.require_space(
            feature.expected_bytes(plan.rows_to_add_to_disk), f"Restoring {version.name}"
        )
        try:
            write_block(plan, Block(staging / entry.folder, staging / entry.records, entry.tensors), staging)
        except DamagedRows as damaged:
            feature.revoke(damaged.records)
            lost = len(damaged.records)
    if lost:
        raise VgAssetsError(
            f"{version.name} cannot be brought back: {lost:,} rows of {entry.asset} were damaged, or deleted by "
            "hand. A build with its sources and its config.yaml computes them again."
        )
