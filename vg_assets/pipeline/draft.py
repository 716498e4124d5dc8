"""Works out what a split's next version would hold, and whether a kept version is that already."""

from dataclasses import dataclass

import pandas as pd

from vg_assets.errors import TRANSIENT_REASONS, VgAssetsError
from vg_assets.pipeline import contract
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.layouts import (
    Placement,
    lay_out,
    name_faults,
)
from vg_assets.pipeline.plan import failures
from vg_assets.pipeline.tables import tsv_bytes
from vg_assets.store.disk import file_sha256
from vg_assets.store.features import is_revoked
from vg_assets.store.keys import digest
from vg_assets.store.version import Version


def final_rows(build: Build) -> pd.DataFrame:
    """The index, with the reasons of the rows that failed later. Rows that were never computed are an error."""
    table = build.index.rows.copy()
    failed, lacking = [], {}
    for need in (need for asset in build.assets for need in build.needs(asset, table)):
        places = build.locate(need.feature, need.keys)
        failed.append(failures(need, places))
        lacking[need.feature.asset, need.bucket] = need.rows[~places.found]
    if failed:
        causes = pd.concat(failed).sort_values(
            "reason", key=lambda r: r.isin(TRANSIENT_REASONS), kind="stable"
        )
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
    require(build, contract.rejected_faults(table, build.dataset.max_rejected))
    require(build, name_faults(build) + contract.data_dim_faults(build, build.assets))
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


def require(build: Build, faults: list[str]) -> None:
    if faults:
        raise VgAssetsError(f"{build} cannot be published. {' '.join(faults)}")
