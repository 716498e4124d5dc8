"""Gives disk space back: after each publish, and on `vg-assets gc`."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vg_assets.errors import VgAssetsError
from vg_assets.store.blocks import Block
from vg_assets.store.disk import locked, read_json, unique_name
from vg_assets.store.features import FeatureStore, is_revoked
from vg_assets.store.locations import DamagedRows
from vg_assets.store.splits import DERIVED, SplitFolder
from vg_assets.store.store import Store
from vg_assets.store.version import MANIFEST, Version

WANTED = "wanted"
"""A folder in a split's `work`, with a file for each asset: the feature versions it last built."""


def tidy(store: Store) -> None:
    """Drop what crashes left and the shards that versions cover, unless a build is running."""
    with store.alone() as alone:
        if alone:
            shutil.rmtree(store.unfinished, ignore_errors=True)
            versions = store.versions()
            for feature in FeatureStore.all_in(store):
                _drop_covered(feature, versions)


def _drop_covered(feature: FeatureStore, versions: list[Version]) -> None:
    shards = feature.shards()
    if not shards:
        return
    records = [shard.records() for shard in shards]
    everything = np.concatenate(records)
    spare = feature.locate(everything["key"], feature.published(versions)).found
    spare |= is_revoked(everything, feature.revoked())
    doomed: list[Block] = []
    rest = []
    parts = np.split(spare, np.cumsum([len(held) for held in records])[:-1])
    for shard, held, part in zip(shards, records, parts, strict=True):
        if part.any() or not len(part):
            doomed.append(shard)
            rest.append(held["key"][~part])
    if not doomed:
        return
    if len(keys := np.unique(np.concatenate(rest))):
        with feature.store.staging() as staged:
            try:
                feature.locate(keys, doomed).copy_to(feature.block_in(staged))
            except DamagedRows as damaged:
                feature.revoke(damaged.records)
            except OSError:  # no room even for the remainder: the shards stay as they are
                return
            feature.commit_shard(staged, unique_name())
    for shard in doomed:
        shutil.rmtree(shard.folder)


@dataclass(frozen=True)
class Garbage:
    what: str
    files: list[Path]
    """In the order of deletion. A version's manifest comes last, so an interrupted `gc` can go on."""
    root: Path


def collect_garbage(store: Store, *, keep: int = 0, dry_run: bool = False) -> tuple[list[str], int]:
    """Delete all but current, pinned and open versions, and the newest `keep` others of each split.

    Returns what went, and the bytes freed.
    """
    with store.alone() as alone, ExitStack() as locks:
        if not alone:
            raise VgAssetsError(f"A build is using {store.output}. Run gc again when it has ended.")
        garbage: list[Garbage] = []
        wanted: set[str] = set()
        for split in store.splits():
            for note in split.work.glob(f"{WANTED}/*.json"):
                wanted.update(read_json(note))
            current = split.current()
            others = [v for v in split.versions() if not (current and v.name == current.name)]
            for version in split.versions():
                old = version in others[: max(0, len(others) - keep)] and not split.is_pinned(version)
                if old and locks.enter_context(locked(version.path / MANIFEST, wait=False)):
                    garbage += _version_garbage(split, version)
                else:
                    wanted.update(entry["fingerprint"] for entry in version.manifest["features"])
        for feature in FeatureStore.all_in(store):
            if feature.fingerprint not in wanted:
                garbage.append(
                    _folder(f"unused rows of feature {feature.fingerprint}", feature.folder / "shards")
                )
        garbage += [
            _folder("unfinished files", store.unfinished),
            _folder("downloaded media", store.downloads),
        ]
        garbage = [item for item in garbage if item.files]
        freed = _bytes_freed([file for item in garbage for file in item.files])
        if not dry_run:
            for item in garbage:
                _delete(item)
        return [item.what for item in garbage], freed


def _files_under(path: Path) -> list[Path]:
    return [file for file in (path, *path.rglob("*")) if file.is_file()]


def _folder(what: str, root: Path) -> Garbage:
    return Garbage(what, _files_under(root), root)


def _version_garbage(split: SplitFolder, version: Version) -> Iterator[Garbage]:
    reports = split.reports(version)
    derived = [file for name in DERIVED for file in _files_under(reports / name)]
    yield Garbage(f"{split} {version.name} reports", derived, reports)
    own = set(version.manifest["files"])
    files = [file for file in _files_under(version.path) if file.relative_to(version.path).as_posix() in own]
    yield Garbage(f"{split} {version.name}", [*files, version.path / MANIFEST], version.path)


def _bytes_freed(files: list[Path]) -> int:
    """A file that a kept version links to frees nothing."""
    stats = [file.stat() for file in files]
    going = Counter(stat.st_ino for stat in stats)
    return sum({s.st_ino: s.st_blocks * 512 for s in stats if going[s.st_ino] == s.st_nlink}.values())


def _delete(item: Garbage) -> None:
    for file in item.files:
        file.unlink()
    ours = {folder for file in item.files for folder in file.parents if folder.is_relative_to(item.root)}
    for folder in sorted(ours, reverse=True):
        with suppress(OSError):  # holds a file that the store did not write
            folder.rmdir()
