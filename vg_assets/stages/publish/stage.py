"""Writes a draft as a version, aside. `SplitFolder.add` then gives it its name, in one rename."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from vg_assets.extract.tasks import Feature
from vg_assets.layouts.layout import Staged
from vg_assets.stages import checks
from vg_assets.stages.encode.features import Features
from vg_assets.stages.encode.stage import Tally
from vg_assets.stages.publish.draft import Draft
from vg_assets.stages.publish.manifest import config_text, describe_files, describe_version
from vg_assets.stages.publish.placement import Placement, in_published_order, make_index, place_features
from vg_assets.stages.table import EXTRA, RowTable
from vg_assets.store.assembly import write_block
from vg_assets.store.blocks import Rows, checksums
from vg_assets.store.keys import EMPTY_PROMPT
from vg_assets.store.locations import DamagedRows
from vg_assets.store.published import REVISION, PublishedRows, tsv_bytes
from vg_assets.store.store import size_text
from vg_assets.store.version import CONFIG, INDEX, REJECTED, REJECTED_ROWS, ROWS, Version, tensordict_meta

log = logging.getLogger(__name__)


class RevokedRows(Exception):
    """Damaged rows of a feature were invalidated. They must be computed again before publishing can go on."""

    def __init__(self, asset: str, count: int) -> None:
        super().__init__(f"{count} stored rows of {asset} were damaged, and are computed again.")


@dataclass(frozen=True)
class StagedVersion:
    version: Version
    new_lines: list[np.ndarray]
    """For each of the manifest's features, the lines whose rows no version has had. Those have had no audit."""


def check_published_files(table: RowTable, features: Features) -> None:
    """Tensor files are writable, and linking does not read them. So those that were written to are read now."""
    versions = features.split.store.versions()
    for asset in features.split.dataset.assets:
        for required in features.required(table, asset):
            stored = required.feature.stored
            if count := stored.check_written_to(list(stored.published(versions))):
                raise RevokedRows(asset, count)


@contextmanager
def stage_version(wanted: Draft, features: Features, tally: Tally) -> Iterator[StagedVersion]:
    """Call inside `store.publishing()`. Unless the version is added in the block, nothing is left of it."""
    split, previous = features.split, features.split.folder.last()
    kept = in_published_order(wanted.table, previous)
    placements = place_features(kept, features)
    for each in placements:
        checks.require(split, _value_faults(kept, each))
    needed = sum(each.feature.stored.expected_bytes(each.plan.rows_to_add_to_disk) for each in placements)
    split.store.require_space(needed, f"Publishing {split}")
    written = sum(each.feature.stored.expected_bytes(each.plan.rows_to_write) for each in placements)
    log.info("%s training_set: %s rows, writing %s", split, f"{len(kept.rows):,}", size_text(written))
    with split.store.staging() as staging:
        started = time.monotonic()
        (folder := staging / "version").mkdir()
        version = Version(folder, manifest := describe_version(wanted, placements, features))
        _write_tables(folder, wanted.table, kept, placements, features)
        for each, entry in zip(placements, manifest.features, strict=True):
            with _revoking(each.feature):
                (block := version.block(entry)).save_records(write_block(each.plan, block, staging))
        for name, text in (tensordict_meta(manifest.features) | {CONFIG: config_text(split)}).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        split.dataset.layout.finish(
            Staged(PublishedRows(version), previous, partial(_empty_prompt, features))
        )
        manifest.files = describe_files(version)
        tally.seconds["publish"] += time.monotonic() - started
        checks.require(split, checks.length_faults(version))
        yield StagedVersion(version, list(map(_new_lines, placements)))


def _new_lines(placement: Placement) -> np.ndarray:
    plan = placement.plan
    return placement.lines[np.isin(placement.line_rows, plan.positions[~plan.sources.published])]


def _value_faults(kept: RowTable, placement: Placement) -> list[str]:
    ids = pd.Series(kept.rows["id"].array[placement.lines], placement.line_rows)
    ids = ids[~ids.index.duplicated()].reindex(placement.plan.positions, fill_value="the empty prompt")
    asset, records = placement.feature.asset, placement.plan.sources.records
    return checks.finite_faults(asset, records, ids) + checks.positive_faults(asset, records, ids)


def _write_tables(
    folder: Path, table: RowTable, kept: RowTable, placements: list[Placement], features: Features
) -> None:
    (folder / INDEX).write_bytes(tsv_bytes(make_index(kept, placements, features)))
    in_index = ("id", "caption", "reason", "detail", "bucket")
    rows = kept.rows[[name for name in kept.shown if name not in in_index and not name.startswith(EXTRA)]]
    for each in placements:
        if each.required.revisions is not None:
            column = REVISION + each.feature.asset
            rows[column] = rows.get(column, "")
            rows.loc[each.lines, column] = each.required.revisions.to_numpy()
    rows.to_parquet(folder / ROWS, index=False, compression="zstd")
    rejected = table.rejected[table.shown]
    rejected.to_parquet(folder / REJECTED_ROWS, index=False, compression="zstd")
    rejected["file"] = rejected["path"].where(rejected["path"] != "", rejected["file"])
    (folder / REJECTED).write_bytes(
        tsv_bytes(rejected[["id", "reason", "detail", "caption_file", "line", "file"]])
    )


def _empty_prompt(features: Features, asset: str) -> Rows:
    stored = features.locate_all(feature := features.get(asset), EMPTY_PROMPT)
    with _revoking(feature):
        if checksums(rows := stored.read()) != stored.records["checksum"]:
            raise DamagedRows(stored.records)
    return rows


@contextmanager
def _revoking(feature: Feature) -> Iterator[None]:
    try:
        yield
    except DamagedRows as damaged:
        feature.stored.revoke(damaged.records)
        raise RevokedRows(feature.asset, len(np.unique(damaged.records["key"]))) from None
