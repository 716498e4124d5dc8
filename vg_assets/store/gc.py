"""`vg-assets gc`: packs old versions, which loses nothing, and deletes for good only what the user names."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vg_assets.errors import VgAssetsError
from vg_assets.store.blocks import identities, is_used
from vg_assets.store.compaction import NO_ROWS, plan_compaction, sweep_unfinished
from vg_assets.store.disk import locked, read_json
from vg_assets.store.features import FeatureStore, has_revoked_rows
from vg_assets.store.packing import delete_files, delete_spare_files, mark, stored_records
from vg_assets.store.splits import DERIVED, SplitFolder, version_number
from vg_assets.store.store import Store, size_text
from vg_assets.store.version import FORGOTTEN, MANIFEST, PACKED, Version

WANTED = "wanted"
"""A folder in a split's `work`, with a file for each asset: the feature versions it last built."""


@dataclass
class Collected:
    packed: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    freed_bytes: int = 0


def label(version: Version) -> str:
    return f"{SplitFolder(version.path.parent.parent)} {version.name}"


@contextmanager
def _no_build(store: Store) -> Iterator[ExitStack]:
    with store.between_runs() as idle, store.alone() as alone, ExitStack() as locks:
        if not (idle and alone):
            raise VgAssetsError(f"A build is using {store.output}. Run gc again when it has ended.")
        yield locks


def _take(version: Version, locks: ExitStack) -> bool:
    """False if one of our readers has the version open."""
    return locks.enter_context(locked(version.path / MANIFEST, wait=False))


def collect_garbage(store: Store, *, keep: int = 0, dry_run: bool = False) -> Collected:
    """Pack the versions before each split's current one, but for pinned and open ones and the newest `keep`."""
    with _no_build(store) as locks:
        done = Collected()
        for what, folder in (("unfinished files", store.unfinished), ("downloaded media", store.downloads)):
            if files := _files_under(folder):
                done.deleted.append(what)
                done.freed_bytes += sum(s.st_blocks * 512 for s in map(Path.stat, files) if s.st_nlink == 1)
        if not dry_run:
            sweep_unfinished(store)
            delete_files(_files_under(store.downloads), store.downloads)
        old = [
            version for split in store.splits() for version in _old_versions(store, split, keep, locks, done)
        ]
        _pack(store, old, done, dry_run=dry_run)
        if unused := sum(len(rows) for _, rows in _lost_rows(store, [], unused=True)):
            done.notes.append(f"{unused:,} stored rows are in no version. `gc --forget unused` deletes them.")
        return done


def pack_old_versions(store: Store, split: SplitFolder, keep: int) -> Collected:
    """After a build, which may still be inside its run. Does nothing while another build is at work."""
    done = Collected()
    with store.alone() as alone, ExitStack() as locks:
        if alone and (old := list(_old_versions(store, split, keep, locks, done))):
            _pack(store, old, done, dry_run=False)
    return done


def _old_versions(
    store: Store, split: SplitFolder, keep: int, locks: ExitStack, done: Collected
) -> Iterator[Version]:
    current, whole = split.current(), [version for version in split.versions() if version.state == "whole"]
    if current is None or current.state != "whole" or current.damage():
        if whole:
            done.notes.append(
                f"{split} is left as it is: `current` is missing or damaged. Build or restore it."
            )
        return
    older = [version for version in whole if version_number(version.name) < version_number(current.name)]
    for version in older[: max(0, len(older) - keep)]:
        if version.damage() or has_revoked_rows(store, version):
            done.notes.append(f"{label(version)} is damaged, so it is not packed. `gc --forget` deletes it.")
        elif not split.is_pinned(version) and _take(version, locks):
            yield version


def _pack(store: Store, old: list[Version], done: Collected, *, dry_run: bool) -> None:
    """Rows are safe in shards before a version is marked, and it is marked before it loses a file."""
    versions = store.versions()
    done.packed += map(label, old)
    kept = [v for v in versions if v not in old and v.state == "whole" and not v.damage()]
    for feature in FeatureStore.all_in(store):
        blocks = [*feature.published(old), *feature.shards()]
        plan = plan_compaction(feature, blocks, list(feature.published(kept)), thorough=True)
        done.freed_bytes += plan.freed_bytes
        if not dry_run:
            plan.apply()
    if not dry_run:
        store.upgrade()
        for version in old:
            mark(version, PACKED)
        for version in versions:
            delete_spare_files(version)


def _rows_in(versions: Sequence[Version], feature: FeatureStore) -> Iterator[np.ndarray]:
    for version in versions:
        for entry in version.manifest.features:
            if entry.fingerprint == feature.fingerprint and not version.damage(entry.records):
                records = stored_records(version, entry)
                yield identities(records[is_used(records)])


def _lost_rows(
    store: Store, doomed: list[Version], *, unused: bool
) -> Iterator[tuple[FeatureStore, np.ndarray]]:
    """The identities of the rows that only `doomed` has, and with `unused`, those that no version has."""
    others = [
        version for version in store.versions() if version not in doomed and version.state != "forgotten"
    ]
    notes = (note for split in store.splits() for note in split.work.glob(f"{WANTED}/*.json"))
    wanted = {fingerprint for note in notes for fingerprint in read_json(note)}
    for feature in FeatureStore.all_in(store):
        rows = NO_ROWS
        for part in _rows_in(doomed, feature):
            rows = np.union1d(rows, part)
        if unused and feature.fingerprint not in wanted:  # else they may be an unfinished build's
            records = [shard.records() for shard in feature.shards()]
            rows = np.unique(np.concatenate([rows, *(identities(each[is_used(each)]) for each in records)]))
        for part in _rows_in(others, feature) if len(rows) else ():
            rows = rows[~np.isin(rows, part)]
        yield feature, rows


@dataclass(frozen=True)
class Forgetting:
    """What `gc --forget` would delete. Nothing changes until `apply`."""

    store: Store
    versions: list[Version]
    rows: list[tuple[FeatureStore, np.ndarray]]

    def losses(self) -> list[str]:
        lines = [f"{label(each)}, of {each.manifest.rows:,} rows" for each in self.versions]
        for feature, rows in self.rows:
            if len(rows):
                encoder = read_json(feature.folder / "feature.json")["encoder"]
                size = size_text(feature.expected_bytes(len(rows)))
                lines.append(f"{len(rows):,} rows of {encoder} ({size}) that no other version has")
        return lines

    def apply(self) -> int:
        """Returns the bytes freed."""
        self.store.upgrade()
        kept = [v for v in self.store.versions() if v not in self.versions and v.state == "whole"]
        kept, freed = [version for version in kept if not version.damage()], 0
        for feature, rows in self.rows:
            blocks = [*feature.published(self.versions), *feature.shards()]
            plan = plan_compaction(
                feature, blocks, list(feature.published(kept)), discard=rows, thorough=True
            )
            plan.apply()
            freed += plan.freed_bytes
        for version in self.versions:
            mark(version, FORGOTTEN)
            (version.path / PACKED).unlink(missing_ok=True)
            delete_spare_files(version)
            reports = SplitFolder(version.path.parent.parent).reports(version)
            delete_files([file for name in DERIVED for file in _files_under(reports / name)], reports)
        return freed


@contextmanager
def forgetting(store: Store, versions: list[Version], *, unused: bool = False) -> Iterator[Forgetting]:
    with _no_build(store) as locks:
        for version in versions:
            split = SplitFolder(version.path.parent.parent)
            if version == split.current():
                raise VgAssetsError(f"{label(version)} is current. Build or restore another version first.")
            if split.is_pinned(version):
                raise VgAssetsError(f"{label(version)} is pinned. Run `vg-assets unpin` first.")
            if not _take(version, locks):
                raise VgAssetsError(f"A reader has {label(version)} open. Stop it first.")
        yield Forgetting(store, versions, list(_lost_rows(store, versions, unused=unused)))


def _files_under(path: Path) -> list[Path]:
    return [file for file in (path, *path.rglob("*")) if file.is_file()]
