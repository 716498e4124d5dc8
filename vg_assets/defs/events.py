"""Reads Dagster's history, and makes the events that no step's result can express."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

# Dagster does not export this, and shows no result without it for a split. Its version is pinned.
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)

from vg_assets.defs.instance import clear_dead_runs
from vg_assets.defs.scope import Scope, job_name

INPUTS = "inputs"
DATA_VERSION = "dagster/data_version"
PAGE = 100
UNFINISHED = [
    dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]


def _of(key: dg.AssetKey, split: str | None) -> dg.AssetRecordsFilter:
    return dg.AssetRecordsFilter(key, asset_partitions=[split] if split else None)


def last_materialization(
    instance: dg.DagsterInstance, key: dg.AssetKey, split: str | None = None
) -> dg.EventLogRecord | None:
    return next(iter(instance.fetch_materializations(_of(key, split), 1).records), None)


def materializations(
    instance: dg.DagsterInstance, key: dg.AssetKey, split: str
) -> Iterator[dg.AssetMaterialization]:
    """Newest first."""
    cursor, has_more = None, True
    while has_more:
        records, cursor, has_more = instance.fetch_materializations(_of(key, split), PAGE, cursor)
        yield from filter(None, (record.asset_materialization for record in records))


def last_observation(instance: dg.DagsterInstance, scope: Scope, split: str) -> dg.EventLogRecord | None:
    return next(iter(instance.fetch_observations(_of(scope.key(INPUTS), split), 1).records), None)


def observation(scope: Scope, split: str, data_version: str, state: str) -> dg.AssetObservation:
    """While a version matches the inputs, their data version is its name."""
    return dg.AssetObservation(
        scope.key(INPUTS), partition=split, metadata={"state": state}, tags={DATA_VERSION: data_version}
    )


def built_from_inputs(instance: dg.DagsterInstance, scope: Scope, split: str, version: str) -> dict[str, str]:
    """Observe the inputs as a build just had them. Returns the tags that tie its materialization to that.

    Dagster would tie it to the observation before the step, when the split was still out of date.
    """
    instance.report_runless_asset_event(observation(scope, split, version, f"{version} is up to date."))
    record, name = last_observation(instance, scope, split), scope.key(INPUTS).to_user_string()
    assert record is not None
    return {
        f"dagster/input_event_pointer/{name}": str(record.storage_id),
        f"dagster/input_data_version/{name}": version,
    }


def evaluation(
    instance: dg.DagsterInstance, check: dg.AssetCheckKey, split: str | None, **result: Any
) -> dg.AssetCheckEvaluation:
    """A check's result for the last materialization of a split, or with None, of the asset as a whole."""
    last = last_materialization(instance, check.asset_key, split)
    target = last and Target(storage_id=last.storage_id, run_id=last.run_id, timestamp=last.timestamp)
    return dg.AssetCheckEvaluation(
        check.asset_key, check.name, target_materialization_data=target, partition=split, **result
    )


def check_events(
    context: dg.AssetCheckExecutionContext, check: dg.AssetCheckKey, result: dict[str, Any]
) -> list[Any]:
    """What a check's step yields. Dagster takes no `AssetCheckResult` from a run without a partition."""
    if context.has_partition_key:
        return [dg.AssetCheckResult(**result)]
    return [dg.Output(None), evaluation(context.instance, check, None, **result)]


def is_building(instance: dg.DagsterInstance, scope: Scope, split: str) -> bool:
    clear_dead_runs(instance)
    runs = instance.get_runs(dg.RunsFilter(statuses=UNFINISHED, tags={"dagster/partition": split}))
    return any(
        run.job_name == job_name(scope.name)
        or any(key.path[0] == scope.name for key in run.asset_selection or ())
        for run in runs
    )
