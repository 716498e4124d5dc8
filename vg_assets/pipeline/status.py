"""What a build would do, and why. Reads the sources and the store; computes no feature."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from vg_assets.encoders.weights import NotDownloaded
from vg_assets.errors import TRANSIENT_REASONS, NotComputed, Reason, VgAssetsError
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.owner import require_owner
from vg_assets.stages import checks
from vg_assets.stages.encode.features import changes
from vg_assets.stages.encode.plan import MissingRows, find_missing, with_known_failures
from vg_assets.stages.encode.stage import rate_key
from vg_assets.stages.probe.stage import ProbeStage
from vg_assets.stages.publish.draft import draft, kept_version
from vg_assets.stages.select.stage import SelectStage
from vg_assets.stages.table import RowTable
from vg_assets.store.published import PublishedRows
from vg_assets.store.version import Version

CHANGED = {"caption": "captions", "clip": "files", "both": "captions or files"}


@dataclass
class FeatureStatus:
    asset: str
    stored: int = 0
    to_compute: int = 0
    bytes: int = 0
    seconds: float | None = 0.0
    why: list[str] = field(default_factory=list)


@dataclass
class RejectedRows:
    reason: str
    rows: int
    detail: str
    """Of the first of them."""
    tried_again: bool
    """They failed in an earlier build, for a reason that may pass."""
    ids: list[str]


@dataclass
class SplitStatus:
    dataset: str
    split: str
    version: str | None
    up_to_date: bool = False
    state: str = ""
    features: list[FeatureStatus] = field(default_factory=list)
    rejected: list[RejectedRows] = field(default_factory=list)


def split_status(build: Build) -> SplitStatus:
    split, features, current = build.split, build.features, build.split.folder.current()
    require_owner(split)
    status = SplitStatus(split.dataset_name, split.name, current.name if current else None)
    with split.store.in_use():
        try:
            table = build.tables.selected
        except NotComputed as pending:
            status.state, status.rejected = str(pending), _early_rejections(build)
            return status
        status.rejected, faults = _rejections(table, build)
        try:
            missing = [
                each for assets in build.asset_groups for each in find_missing(table, features, assets)
            ]
        except NotDownloaded as absent:
            status.state = f"{absent}; a build downloads it and computes up to {table.good.sum():,} rows"
            if faults:
                status.state = f"{split} cannot be published. {' '.join(faults)} {absent}"
            return status
        known = split.store.ledger("rates", "key").read()
        rates = {} if known is None else dict(known.to_numpy())
        status.features = [
            _feature_status(asset, missing, rates, table, current) for asset in split.dataset.assets
        ]
        try:
            checks.require(split, faults or build.shrink_faults(table))
            if any(feature.to_compute for feature in status.features):
                status.state = "outdated" if current else "not built"
                return status
            kept = kept_version(split, draft(table, features))
        except VgAssetsError as error:
            status.state = str(error)
            return status
    status.up_to_date = bool(kept and current and kept.name == current.name)
    if kept:
        status.state = "up to date" if status.up_to_date else f"a build makes {kept.name} current again"
    else:
        damage = "; ".join(current.damage()) if current else ""
        status.state = (
            f"every feature is stored; a build publishes a new version ({damage or 'its rows differ'})"
        )
    return status


def _rejections(table: RowTable, build: Build) -> tuple[list[RejectedRows], list[str]]:
    """The rows that are known to fail, by reason, and the fault if they are too many to publish."""
    failed = table
    for assets in build.asset_groups:
        with suppress(NotDownloaded):  # nothing has been decoded for these weights
            failed = with_known_failures(failed, build.features, assets)
    is_retried = table.good & failed.rows["reason"].isin(TRANSIENT_REASONS)
    lasting = failed.with_rows(failed.rows.assign(reason=failed.rows["reason"].mask(is_retried, "")))
    faults = checks.rejected_faults(lasting, build.split.dataset.max_rejected)
    return _by_reason(failed.rejected.assign(retried=is_retried[failed.rejected.index])), faults


def _early_rejections(build: Build) -> list[RejectedRows]:
    """What the probes show, while videos are still to be cut, scored or captioned."""
    table = build.tables.of(ProbeStage.asset)
    may_fit = (table.rows["reason"] == Reason.WRONG_SHAPE) & build.split.dataset.crop_bars
    is_certain = ~table.good & ~may_fit
    with suppress(VgAssetsError):  # the filter names a column of a later stage
        table = SelectStage().run(table, build.split)
    return _by_reason(table.rejected[is_certain[table.rejected.index]].assign(retried=False))


def _by_reason(rejected: pd.DataFrame) -> list[RejectedRows]:
    found = [
        RejectedRows(str(reason), len(rows), rows["detail"].iloc[0], bool(retried), rows["id"].tolist())
        for (reason, retried), rows in rejected.groupby(["reason", "retried"])
    ]
    return sorted(found, key=lambda each: -each.rows)


def _feature_status(
    asset: str, missing: list[MissingRows], rates: dict[str, float], table: RowTable, current: Version | None
) -> FeatureStatus:
    status = FeatureStatus(asset)
    for each in (each for each in missing if each.feature.asset == asset):
        status.stored += each.reused
        if count := len(each.keys):
            status.to_compute += count
            status.bytes += each.feature.stored.expected_bytes(count)
            rate = rates.get(rate_key(each.feature))
            status.seconds = None if rate is None or status.seconds is None else status.seconds + rate * count
            status.why += [why for why in _why(each, table, current) if why not in status.why]
    return status


def _why(missing: MissingRows, table: RowTable, current: Version | None) -> list[str]:
    if current is None:
        return ["never built"]
    asset, bucket = missing.feature.asset, missing.required.bucket
    if not (entry := current.manifest.entry(asset, bucket)):
        is_known = any(each.asset == asset for each in current.manifest.features)
        return [f"new bucket {bucket}" if is_known else "new feature"]
    if differences := changes(entry.identity, missing.feature.description):
        return differences
    if current.damage():
        return ["the current version is damaged"]
    published, ids = PublishedRows(current), table.rows["id"].iloc[missing.rows]
    damaged = np.isin(missing.keys, published.keys(entry)) | (missing.rows < 0)
    changed = ~damaged & ids.isin(published.index["id"]).to_numpy()
    retried = ~damaged & ~changed & ids.isin(published.rejected["id"]).to_numpy()
    counts = {
        "new": (~damaged & ~changed & ~retried).sum(),
        f"changed {CHANGED[entry.inputs]}": changed.sum(),
        "rejected last time": retried.sum(),
        "damaged in the store": damaged.sum(),
    }
    return [f"{count:,} {what}" for what, count in counts.items() if count]
