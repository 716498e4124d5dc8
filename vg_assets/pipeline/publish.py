"""Joins the features by key into a new version, holds it to the contract, audits it, and moves `current`."""

import json
import logging
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.errors import PASSING_REASONS, VgAssetsError
from vg_assets.pipeline import contract
from vg_assets.pipeline.audit import RoundingFault, add_result, audit_tasks, fall_back, judge, run_audit
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.encode import encode_missing
from vg_assets.pipeline.index import SHOWN_FIELDS
from vg_assets.pipeline.layouts import (
    Placement,
    lay_out,
    name_faults,
    require_extras,
    write_extras,
    write_tensordict_meta,
)
from vg_assets.pipeline.manifest import describe_version
from vg_assets.pipeline.plan import expected_bytes, failures
from vg_assets.pipeline.rows import sources_digest
from vg_assets.pipeline.tables import INDEX, REJECTED, ROWS, PublishedRows, tsv_bytes
from vg_assets.recipes.dataset import TEXT
from vg_assets.store.disk import file_sha256, write_json
from vg_assets.store.features import is_revoked
from vg_assets.store.keys import digest
from vg_assets.store.places import DamagedRows, Places
from vg_assets.store.store import size_text
from vg_assets.store.upkeep import tidy
from vg_assets.store.version import MANIFEST, Version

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


def final_rows(build: Build) -> pd.DataFrame:
    """The index, with the reasons of the rows that failed later. Rows that were never computed are an error."""
    table = build.index.rows.copy()
    failed, lacking = [], {}
    for need in (need for asset in build.assets for need in build.needs(asset, table)):
        places = build.locate(need.feature, need.keys)
        failed.append(failures(need, places))
        lacking[need.feature.asset, need.bucket] = need.rows[~places.found]
    if failed:
        causes = pd.concat(failed).sort_values("reason", key=lambda r: r.isin(PASSING_REASONS), kind="stable")
        causes = causes[~causes.index.duplicated()]
        table.loc[causes.index, ["reason", "detail"]] = causes
    for (asset, _), rows in lacking.items():
        if len(ids := table["id"].iloc[rows][table["reason"].iloc[rows] == ""]):
            raise VgAssetsError(
                f"{build} has no up-to-date {asset} for {contract.listed(ids)}. Materialize {asset} first."
            )
    return table


@dataclass(frozen=True)
class Draft:
    """What a version would hold. Two drafts with one `digest` give the same set."""

    table: pd.DataFrame
    kept: pd.DataFrame
    index: pd.DataFrame
    index_bytes: bytes
    placements: list[Placement]
    digest: str


def draft(build: Build) -> Draft:
    table = final_rows(build)
    _require(build, contract.rejected_faults(table, build.dataset.max_rejected))
    _require(build, name_faults(build) + contract.data_dim_faults(build, build.assets))
    kept = table[table["reason"] == ""].reset_index(drop=True)
    index, placements = lay_out(build, kept)
    index_bytes = tsv_bytes(index)
    parts = [
        index_bytes,
        tsv_bytes(table.loc[table["reason"] != "", ["id", "reason"]]),
        build.dataset.recipe_settings(),
        *(part for each in placements for part in (each.feature.fingerprint, each.folder, each.keys)),
    ]
    if build.dataset.layout == "parts":  # no media feature stands for the videos
        parts.append(tsv_bytes(kept[["file", "clip_key"]]))
    return Draft(table, kept, index, index_bytes, placements, digest(*parts))


def kept_version(build: Build, wanted: Draft) -> Version | None:
    """A version that is the draft already, and unharmed."""
    current = build.folder.current()
    for version in [*filter(None, [current]), *reversed(build.folder.versions())]:
        if version.manifest["digest"] == wanted.digest and not version.damage() and not altered(version):
            revoked = (
                is_revoked(each.block_in(version.path).records(), each.feature.stored.revoked()).any()
                for each in wanted.placements
            )
            if not any(revoked):
                return version
    return None


def altered(version: Version, *, everything: bool = False) -> list[str]:
    """The files, other than tensors, that no longer match their hashes. Large data is read only on request."""
    return [
        name
        for name, facts in version.manifest["files"].items()
        if "sha256" in facts
        and (everything or not name.endswith(".arrow"))
        and file_sha256(version.path / name) != facts["sha256"]
    ]


def _require(build: Build, faults: list[str]) -> None:
    if faults:
        raise VgAssetsError(f"{build} cannot be published. {' '.join(faults)}")


def _find_or_make(build: Build) -> Version:
    wanted = draft(build)
    if version := kept_version(build, wanted):
        return version
    located = [build.locate(each.feature, each.keys) for each in wanted.placements]
    needed = 0
    for each, places in zip(wanted.placements, located, strict=True):
        _require(build, _value_faults(wanted, each, places))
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
        _require(build, contract.length_faults(staged))
        staged.manifest["audit"] = _audit(build, staged, located)
        (folder / MANIFEST).write_text(json.dumps(staged.manifest, indent=2) + "\n")
        return build.folder.add(staged)


def _value_faults(wanted: Draft, placement: Placement, places: Places) -> list[str]:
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


def _write(build: Build, folder: Path, wanted: Draft, located: list[Places]) -> None:
    (folder / INDEX).write_bytes(wanted.index_bytes)
    rejected = wanted.table.loc[wanted.table["reason"] != "", ["id", "reason", "detail"]]
    (folder / REJECTED).write_bytes(tsv_bytes(rejected))
    wanted.kept[ROW_FACTS].to_parquet(folder / ROWS, index=False)
    text = next((each.block_in(folder) for each in wanted.placements if each.feature.asset == TEXT), None)
    try:
        for each, places in zip(wanted.placements, located, strict=True):
            feature = each.feature
            places.copy_to(each.block_in(folder))
        write_tensordict_meta(folder, wanted.placements)
        feature = build.feature(TEXT) if text else feature
        write_extras(build, folder, wanted.kept, wanted.index, text)
    except DamagedRows as damaged:
        feature.stored.revoke(damaged.records)
        count = len(np.unique(damaged.records["key"]))
        raise _Mend(f"{count} stored rows of {feature.asset} were damaged, and are computed again.") from None


def _audit(build: Build, staged: Version, located: list[Places]) -> dict[str, Any]:
    """Rows that come from a published version have had their audit; the sample is of the others."""
    started, published = time.monotonic(), PublishedRows(staged)
    candidates = []
    for entry, places in zip(staged.manifest["features"], located, strict=True):
        is_new = ~np.array([block.published for block in places.blocks])[places.block]
        rows = published.block_rows(entry)
        candidates.append(np.flatnonzero((rows >= 0) & is_new[rows]))
    results: dict[str, Any] = {}
    with closing(run_audit(build, list(audit_tasks(build, published, candidates)))) as audits:
        for task, receipt, names in audits:
            add_result(results, task, receipt, judge(build, task, receipt, names))
    staged.manifest["seconds"]["audit"] = build.seconds["audit"] = time.monotonic() - started
    current = build.folder.current()
    earlier = current.manifest["audit"] if current else {}
    return {asset: result for asset, result in (earlier | results).items() if asset in build.assets}
