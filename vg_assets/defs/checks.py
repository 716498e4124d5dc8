"""One dataset's asset checks. Each stands alone, so that one failing does not stop its healthy siblings."""

from collections.abc import Callable
from functools import partial

import dagster as dg
import numpy as np
import pandas as pd

from vg_assets.defs.assets import CLIP_INDEX_FILE
from vg_assets.defs.resources import Builds
from vg_assets.defs.scope import Scope
from vg_assets.pipeline import contract
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.layouts import name_faults
from vg_assets.pipeline.stats import LATENT_ASSETS

DATA_DIM = "Every tensor has a name of its own, and the sizes of the recipe and of the config's data_dim."
REJECTED = "Some rows are left, and no more than max_rejected are rejected."


def dataset_checks(scope: Scope) -> list[dg.AssetChecksDefinition]:
    check = partial(_check, scope)
    checks = [
        # On the index, so that a wrong setting stops the run before the GPU has worked for hours.
        check("clip_index", "data_dim", DATA_DIM, _tensors_to_come),
        check("clip_index", "share_rejected", REJECTED, _rejected_in_index),
        check(
            "clip_index", "duplicate_content", "No content stands under two ids.", _duplicates, blocking=False
        ),
        check(
            "clip_index",
            "split_overlap",
            "No clip is in two splits.",
            partial(_overlap, scope),
            blocking=False,
        ),
        check("training_set", "one_length", "The index and the tensors have the same rows.", _lengths),
        check("training_set", "share_rejected", REJECTED, _rejected_in_version),
    ]
    for asset in scope.dataset.assets:
        checks += [
            check(asset, "data_dim", DATA_DIM, partial(contract.data_dim_faults, assets=[asset])),
            check(
                asset,
                "finite",
                "No value is NaN or infinite.",
                partial(_values, contract.finite_faults, asset),
            ),
        ]
        if asset in LATENT_ASSETS:
            positive = partial(_values, contract.positive_faults, asset)
            checks.append(check(asset, "positive_std", "Every std is above zero.", positive))
    return checks


def _check(
    scope: Scope,
    asset: str,
    name: str,
    description: str,
    find: Callable[[Build], list[str]],
    blocking: bool = True,
) -> dg.AssetChecksDefinition:
    @dg.asset_check(
        asset=scope.key(asset),
        name=name,
        description=description,
        blocking=blocking,
        partitions_def=scope.partitions,
    )
    def check(
        context: dg.AssetCheckExecutionContext, vg_builds: dg.ResourceParam[Builds]
    ) -> dg.AssetCheckResult:
        with scope.step(context, vg_builds) as build, build.store.in_use():
            faults = find(build)
        severity = dg.AssetCheckSeverity.ERROR if blocking else dg.AssetCheckSeverity.WARN
        return dg.AssetCheckResult(passed=not faults, severity=severity, description=" ".join(faults) or None)

    return check


def _tensors_to_come(build: Build) -> list[str]:
    return name_faults(build) + contract.data_dim_faults(build, build.assets)


def _rejected_in_index(build: Build) -> list[str]:
    return contract.rejected_faults(build.index.rows, build.dataset.max_rejected)


def _rejected_in_version(build: Build) -> list[str]:
    share = build.folder.find("current").manifest["rejected_share"]
    return contract.share_faults(share, build.dataset.max_rejected)


def _duplicates(build: Build) -> list[str]:
    return contract.duplicate_content(build.index.rows)


def _overlap(scope: Scope, build: Build) -> list[str]:
    """Against the other splits as they were last indexed."""
    files = {split: build.store.split(build.name, split).work / CLIP_INDEX_FILE for split in scope.splits}
    others = {
        split: pd.read_parquet(file, columns=["clip_key", "reason"])
        for split, file in files.items()
        if split != build.split and file.exists()
    }
    return contract.split_overlap(build.index.rows, others)


def _lengths(build: Build) -> list[str]:
    return contract.length_faults(build.folder.find("current"))


def _values(find: Callable[[str, np.ndarray, pd.Series], list[str]], asset: str, build: Build) -> list[str]:
    ids, faults = build.table_of(asset)["id"], []
    for need in build.needs(asset):
        places = build.locate(need.feature, need.keys)
        faults += find(asset, places.records[places.found], ids.iloc[need.rows[places.found]])
    return faults
