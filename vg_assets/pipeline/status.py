"""What a build would do, and why. Reads the sources and the store; computes no feature."""

from dataclasses import dataclass, field

import numpy as np

from vg_assets.encoders.weights import NotDownloaded
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.draft import draft, kept_version
from vg_assets.pipeline.encode import rate_key
from vg_assets.pipeline.features import changes
from vg_assets.pipeline.plan import Gap, expected_bytes, find_gaps
from vg_assets.pipeline.tables import PublishedRows
from vg_assets.recipes.dataset import TEXT


@dataclass
class FeatureStatus:
    asset: str
    stored: int = 0
    to_compute: int = 0
    bytes: int = 0
    seconds: float | None = 0.0
    why: list[str] = field(default_factory=list)


@dataclass
class SplitStatus:
    dataset: str
    split: str
    version: str | None
    up_to_date: bool = False
    state: str = ""
    features: list[FeatureStatus] = field(default_factory=list)


def split_status(build: Build) -> SplitStatus:
    current = build.folder.current()
    status = SplitStatus(build.name, build.split, current.name if current else None)
    with build.store.in_use():
        try:
            gaps = [gap for assets in build.asset_groups for gap in find_gaps(build, assets)]
        except NotDownloaded as absent:
            rows = int((build.rows["reason"] == "").sum())
            status.state = f"{absent}; a build downloads it and computes up to {rows:,} rows"
            return status
        table = build.store.ledger("rates", "key").read()
        rates = {} if table is None else dict(table.to_numpy())
        status.features = [_feature_status(build, asset, gaps, rates) for asset in build.assets]
        if any(feature.to_compute for feature in status.features):
            status.state = "outdated" if current else "not built"
            return status
        try:
            kept = kept_version(build, draft(build))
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


def _feature_status(build: Build, asset: str, gaps: list[Gap], rates: dict[str, float]) -> FeatureStatus:
    status = FeatureStatus(asset)
    for gap in (gap for gap in gaps if gap.need.feature.asset == asset):
        status.stored += gap.reused
        if count := len(gap.keys):
            status.to_compute += count
            status.bytes += expected_bytes(gap.need.feature, count)
            rate = rates.get(rate_key(gap.need.feature))
            status.seconds = None if rate is None or status.seconds is None else status.seconds + rate * count
            status.why += [why for why in _why(build, gap) if why not in status.why]
    return status


def _why(build: Build, gap: Gap) -> list[str]:
    current, feature = build.folder.current(), gap.need.feature
    if current is None:
        return ["never built"]
    entries = [entry for entry in current.manifest["features"] if entry["asset"] == feature.asset]
    entry = next((each for each in entries if each["bucket"] == gap.need.bucket), None)
    if entry is None:
        return [f"new bucket {gap.need.bucket}" if entries else "new feature"]
    if differences := changes(entry, feature.description):
        return differences
    published, is_text = PublishedRows(current), feature.asset == TEXT
    if published.is_damaged:
        return ["the current version is damaged"]
    ids = build.table_of(feature.asset)["id"].iloc[gap.rows]
    damaged = np.isin(gap.keys, published.keys(entry)) | (gap.rows < 0)
    changed = ~damaged & ids.isin(published.index["id"]).to_numpy()
    retried = ~damaged & ~changed & ids.isin(published.rejected["id"]).to_numpy()
    counts = {
        "new": (~damaged & ~changed & ~retried).sum(),
        "changed captions" if is_text else "changed files": changed.sum(),
        "rejected last time": retried.sum(),
        "damaged in the store": damaged.sum(),
    }
    return [f"{count:,} {what}" for what, count in counts.items() if count]
