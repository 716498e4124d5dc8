"""Works out what a split's next version would contain, and whether a kept version is that already."""

from dataclasses import dataclass

from vg_assets.sources.locations import redact
from vg_assets.stages import checks
from vg_assets.stages.encode.features import Features
from vg_assets.stages.encode.plan import encoded_table
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable, table_digest
from vg_assets.store.features import has_revoked_rows
from vg_assets.store.keys import digest
from vg_assets.store.version import Version


@dataclass(frozen=True)
class Draft:
    """Two drafts with one `digest` give the same set, though perhaps not in the same order."""

    table: RowTable
    digest: str


def draft(selected: RowTable, features: Features) -> Draft:
    split, dataset = features.split, features.split.dataset
    table = encoded_table(selected, features)
    checks.require(split, checks.rejected_faults(table, dataset.max_rejected))
    checks.require(
        split, checks.name_faults(features) + checks.data_dim_faults(table, features, dataset.assets)
    )
    kept = table.rows.loc[table.good, table.shown]
    # Moving the whole project, or its folder of clips, makes no new version.
    kept["path"] = kept["path"].str.removeprefix(redact(dataset.media))
    kept["caption_file"] = kept["caption_file"].str.replace(r"(?s)^.*/", "", regex=True)
    required = [each for asset in dataset.assets for each in features.required(table, asset)]
    parts = [part for each in required for part in (each.feature.asset, each.feature.fingerprint, each.keys)]
    tables = table_digest(kept), table_digest(table.rejected[table.shown])
    return Draft(table, digest(*tables, dataset.recipe, dataset.recipe_settings(), *parts))


def kept_version(split: Split, wanted: Draft) -> Version | None:
    """A version that is the draft already, whole and unharmed."""
    current = split.folder.current()
    for version in [*filter(None, [current]), *reversed(split.folder.versions())]:
        is_same = version.manifest.digest == wanted.digest and version.state == "whole"
        if is_same and not (version.damage() or version.altered() or has_revoked_rows(split.store, version)):
            return version
    return None
