"""One dataset's asset checks. Each stands alone, so that one failing does not stop its healthy siblings."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any

import dagster as dg
import numpy as np
import pandas as pd

from vg_assets.defs import events
from vg_assets.defs.metadata import check_failure
from vg_assets.defs.resources import Builds
from vg_assets.defs.scope import Scope, failure
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.tables import stages_of
from vg_assets.stages import checks as rules
from vg_assets.stages.footage.scores import near_overlap
from vg_assets.stages.stats import LATENT_ASSETS

DATA_DIM = "Every tensor has a name of its own, and the sizes of the recipe and of the config's data_dim."
REJECTED = "Some rows are left, and no more than max_rejected are rejected."


def dataset_checks(scope: Scope) -> list[dg.AssetChecksDefinition]:
    check = partial(_check, scope)
    # These checks read the chosen rows. On `clip_index`, they would run the scans and the captioner themselves.
    index = "clip_index" if len(stages_of(scope.dataset)) == 2 else "select"
    checks = [
        # On the index, so that a wrong setting stops the run before the GPU has worked for hours.
        # Rows that `select` leaves out do not count.
        check(index, "data_dim", DATA_DIM, _tensors_to_come),
        check(index, "share_rejected", REJECTED, _rejected_in_index),
        check(index, "duplicate_content", "No content stands under two ids.", _duplicates, blocking=False),
        check(
            index,
            "split_overlap",
            "No clip is in two splits.",
            partial(_overlap, scope),
            blocking=False,
        ),
        check("select", "shrink", "No more than max_shrink of the current rows would be lost.", _shrink),
        check("training_set", "one_length", "The index and the tensors have the same rows.", _lengths),
        check("training_set", "share_rejected", REJECTED, _rejected_in_version),
    ]
    for asset in scope.dataset.assets:
        checks += [
            check(asset, "data_dim", DATA_DIM, partial(_data_dim, [asset])),
            check(
                asset,
                "finite",
                "No value is NaN or infinite.",
                partial(_values, rules.finite_faults, asset),
            ),
        ]
        if asset in LATENT_ASSETS:
            positive = partial(_values, rules.positive_faults, asset)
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
    key = dg.AssetCheckKey(scope.key(asset), name)

    def result(faults: str) -> dict[str, Any]:
        severity = dg.AssetCheckSeverity.ERROR if blocking else dg.AssetCheckSeverity.WARN
        return {"severity": severity} | (check_failure(faults) if faults else {"passed": True})

    @dg.asset_check(
        asset=scope.key(asset),
        name=name,
        description=description,
        blocking=blocking,
        partitions_def=scope.partitions,
    )
    def check(context: dg.AssetCheckExecutionContext, vg_builds: dg.ResourceParam[Builds]):  # type: ignore[no-untyped-def]
        def faults_of(split: str) -> str:
            with scope.step(context, vg_builds, split) as build, build.split.store.in_use():
                try:
                    return " ".join(find(build))
                except VgAssetsError as error:
                    if context.has_partition_key:
                        raise
                    return str(error)

        if context.has_partition_key:
            faults = faults_of(context.partition_key)
        else:  # "Execute all" names no split
            faults = yield from _check_every_split(scope, context, key, faults_of, result)
        yield from events.check_events(context, key, result(faults))
        if faults and blocking:  # Dagster's own error would give only the check's name
            raise failure(context, faults)

    return check


def _check_every_split(
    scope: Scope,
    context: dg.AssetCheckExecutionContext,
    key: dg.AssetCheckKey,
    faults_of: Callable[[str], str],
    result: Callable[[str], dict[str, Any]],
) -> Generator[dg.AssetCheckEvaluation, None, str]:
    """Yields a result for each split that the asset has. Returns the faults of all."""
    instance = context.instance
    splits = [split for split in scope.splits if events.last_materialization(instance, key.asset_key, split)]
    if not splits:
        raise failure(context, f"There is nothing to check. Materialize {key.asset_key.path[-1]} first.")
    found = {split: faults_of(split) for split in splits}
    for split in sorted(splits, key=lambda split: bool(found[split])):  # the page shows the last
        yield events.evaluation(instance, key, split, **result(found[split]))
    return " ".join(f"{split}: {faults}" for split, faults in found.items() if faults)


def _data_dim(assets: Sequence[str], build: Build) -> list[str]:
    return rules.data_dim_faults(build.tables.selected, build.features, assets)


def _tensors_to_come(build: Build) -> list[str]:
    return rules.name_faults(build.features) + _data_dim(build.split.dataset.assets, build)


def _rejected_in_index(build: Build) -> list[str]:
    return rules.rejected_faults(build.tables.selected, build.split.dataset.max_rejected)


def _shrink(build: Build) -> list[str]:
    return build.shrink_faults(build.tables.selected)


def _rejected_in_version(build: Build) -> list[str]:
    share = build.split.folder.find("current").manifest.rejected_share
    return rules.share_faults(share, build.split.dataset.max_rejected)


def _duplicates(build: Build) -> list[str]:
    return rules.duplicate_content(build.tables.selected)


def _overlap(scope: Scope, build: Build) -> list[str]:
    """Against the other splits as their sources are now."""
    faults = []
    for name in (name for name in scope.splits if name != build.split.name):
        try:
            both = build.tables.selected, build.sibling(name).selected
            faults += rules.split_overlap(*both, name) + near_overlap(build.split, *both, name)
        except VgAssetsError as error:
            faults.append(f"{name} could not be compared: {error}")
    return faults


def _lengths(build: Build) -> list[str]:
    return rules.length_faults(build.split.folder.find("current"))


def _values(find: Callable[[str, np.ndarray, pd.Series], list[str]], asset: str, build: Build) -> list[str]:
    table, faults = build.tables.selected, []
    for required in build.features.required(table, asset):
        stored = build.features.locate(required.feature, required.keys)
        faults += find(
            asset, stored.records[stored.found], table.rows["id"].iloc[required.rows[stored.found]]
        )
    return faults
