"""Joins the features by key into a new version, holds it to the contract, audits it, and moves `current`."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vg_assets.errors import VgAssetsError
from vg_assets.extract.tasks import Feature
from vg_assets.pipeline import contract
from vg_assets.pipeline.audit import RoundingFault, add_result, audit_tasks, fall_back, judge, run_audit
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.draft import Draft, draft, kept_version, require
from vg_assets.pipeline.encode import encode_missing
from vg_assets.pipeline.index import SHOWN_FIELDS
from vg_assets.pipeline.layouts import (
    Placement,
    require_extras,
    write_extras,
    write_tensordict_meta,
)
from vg_assets.pipeline.manifest import describe_version
from vg_assets.pipeline.plan import expected_bytes
from vg_assets.pipeline.rows import sources_digest
from vg_assets.pipeline.tables import PublishedRows, tsv_bytes
from vg_assets.recipes.dataset import TEXT
from vg_assets.store.disk import write_json
from vg_assets.store.locations import DamagedRows, RowLocations
from vg_assets.store.store import size_text
from vg_assets.store.upkeep import tidy
from vg_assets.store.version import INDEX, MANIFEST, REJECTED, ROWS, Version

log = logging.getLogger(__name__)

BUILT = "built.json"
"""In a split's `work`: the digest of the sources that it was last built from."""
ROW_FACTS = ["clip_key", "file", "path", "content", "size", "start", "end", "first_sample", *SHOWN_FIELDS]
MOST_TRIES = 8


@dataclass(frozen=True)
class Outcome:
    version: Version
    previous: Version | None

    @property
    def changed(self) -> bool:
        return self.previous is None or self.previous.name != self.version.name


class _Mend(Exception):
    """Rows of a feature were withdrawn; they must be computed again before publishing can go on."""


def publish(build: Build) -> Outcome:
    require_extras(build.dataset)
    with build.store.in_use(), build.folder.changing():
        previous = build.folder.current()
        version = _with_mending(build)
        if previous is None or previous.name != version.name:
            build.folder.make_current(version)
        write_json(build.folder.work / BUILT, sources_digest(build.rows))
    tidy(build.store)
    return Outcome(version, previous)


def _with_mending(build: Build) -> Version:
    for _ in range(MOST_TRIES):
        try:
            return _find_or_make(build)
        except RoundingFault as fault:
            fall_back(build, fault)
        except _Mend as mend:
            build.notes.append(str(mend))
            log.warning("%s: %s", build, mend)
        for assets in build.asset_groups:
            encode_missing(build, assets)
    raise VgAssetsError(f"Rows of {build} are damaged again each time they are written. Check the disk.")


def _find_or_make(build: Build) -> Version:
    wanted = draft(build)
    if version := kept_version(build, wanted):
        return version
    located = [build.locate(each.feature, each.keys) for each in wanted.placements]
    needed = 0
    for each, places in zip(wanted.placements, located, strict=True):
        require(build, _value_faults(wanted, each, places))
        needed += 0 if places.linkable_block() else expected_bytes(each.feature, len(places))
    build.store.require_space(needed, f"Publishing {build}")
    log.info("%s training_set: writing %s rows, %s", build, f"{len(wanted.kept):,}", size_text(needed))
    with build.store.staging() as folder:
        started = time.monotonic()
        _write(build, folder, wanted, located)
        build.seconds["publish"] += time.monotonic() - started
        staged = Version(
            folder, describe_version(build, folder, wanted.digest, wanted.table, wanted.placements)
        )
        require(build, contract.length_faults(staged))
        staged.manifest["audit"] = _audit(build, staged, located)
        (folder / MANIFEST).write_text(json.dumps(staged.manifest, indent=2) + "\n")
        return build.folder.add(staged)


def _value_faults(wanted: Draft, placement: Placement, places: RowLocations) -> list[str]:
    asset, index = placement.feature.asset, wanted.index
    if not places.found.all():
        return [f"It lacks the empty prompt's features. Materialize {asset} first."]
    ids = index["id"]
    if placement.row_column:
        lines = index[index["bucket"] == placement.bucket] if placement.bucket else index
        ids = lines.drop_duplicates(placement.row_column).set_index(placement.row_column)["id"]
        ids = ids.reindex(range(len(places)), fill_value="the empty prompt")
    return contract.finite_faults(asset, places.records, ids) + contract.positive_faults(
        asset, places.records, ids
    )


def _write(build: Build, folder: Path, wanted: Draft, located: list[RowLocations]) -> None:
    (folder / INDEX).write_bytes(wanted.index_bytes)
    rejected = wanted.table.loc[wanted.table["reason"] != "", ["id", "reason", "detail"]]
    (folder / REJECTED).write_bytes(tsv_bytes(rejected))
    wanted.kept[ROW_FACTS].to_parquet(folder / ROWS, index=False)
    text = None
    for each, places in zip(wanted.placements, located, strict=True):
        with _withdrawing(each.feature):
            places.copy_to(each.block_in(folder))
        text = each if each.feature.asset == TEXT else text
    write_tensordict_meta(folder, wanted.placements)
    if text:
        with _withdrawing(text.feature):
            write_extras(build, folder, wanted.kept, wanted.index, text.block_in(folder))


@contextmanager
def _withdrawing(feature: Feature) -> Iterator[None]:
    try:
        yield
    except DamagedRows as damaged:
        feature.stored.revoke(damaged.records)
        count = len(np.unique(damaged.records["key"]))
        raise _Mend(f"{count} stored rows of {feature.asset} were damaged, and are computed again.") from None


def _audit(build: Build, staged: Version, located: list[RowLocations]) -> dict[str, Any]:
    """Rows that come from a published version have had their audit; the sample is of the others."""
    started, published = time.monotonic(), PublishedRows(staged)
    candidates = []
    for entry, places in zip(staged.manifest["features"], located, strict=True):
        is_new = ~np.array([block.published for block in places.blocks])[places.block]
        rows = published.block_rows(entry)
        candidates.append(np.flatnonzero((rows >= 0) & is_new[rows]))
    results: dict[str, Any] = {}
    with closing(run_audit(build, list(audit_tasks(build, published, candidates)))) as audits:
        for task, result, names in audits:
            add_result(results, task, result, judge(build, task, result, names))
    staged.manifest["seconds"]["audit"] = build.seconds["audit"] = time.monotonic() - started
    current = build.folder.current()
    earlier = current.manifest["audit"] if current else {}
    return {asset: result for asset, result in (earlier | results).items() if asset in build.assets}
