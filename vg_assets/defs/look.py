"""The sensor that keeps the UI true to the files. It builds nothing, and reports only what is new."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from vg_assets.defs import events, markdown, metadata
from vg_assets.defs.freshness import check_result, find_changes, up_to_date_key
from vg_assets.defs.scope import Scope
from vg_assets.stages.split import Split
from vg_assets.store.keys import digest

LOOK_SECONDS = 30
SEARCHED_RESULTS = 200


def look_sensor(scope: Scope, checks: Sequence[dg.AssetCheckKey]) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"look_{scope.name}",
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=min(LOOK_SECONDS, scope.dataset.watch_seconds),
        description=f"Shows which splits of {scope.name} are out of date, and why. It builds nothing.",
    )
    def look(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance, seen = context.instance, json.loads(context.cursor or "{}")
        changes = find_changes(scope, seen)
        for name, found in changes.items():
            for event in _split_events(instance, scope, name, found):
                instance.report_runless_asset_event(event)  # now, since the results below must point to it
        result = check_result(scope, changes)
        results = {up_to_date_key(scope): result}
        results |= _hidden_failures(instance, scope, checks)
        return dg.SensorResult(
            asset_events=list(_new_results(instance, results)),
            skip_reason=result["description"].removeprefix("- ").replace("\n- ", " "),
            cursor=json.dumps(seen),
        )

    return look


def _split_events(
    instance: dg.DagsterInstance, scope: Scope, name: str, changes: list[str]
) -> Iterator[dg.AssetMaterialization | dg.AssetObservation]:
    split, key = Split.of(scope.config, scope.name, name), scope.key("training_set")
    if (current := split.folder.current()) is None:
        return
    last = events.last_materialization(instance, key, name)
    if _data_version(last and last.asset_materialization) != current.name:
        if events.is_building(instance, scope, name):  # its run is about to say so
            return
        # The tags of the version's own build tell Dagster which inputs and features it came from.
        earlier = (
            e for e in events.materializations(instance, key, name) if _data_version(e) == current.name
        )
        yield dg.AssetMaterialization(
            key,
            f"{current.name} became current outside a run, as by `vg-assets restore`.",
            metadata.version_metadata(split, current),
            partition=name,
            tags=next((each.tags for each in earlier), {events.DATA_VERSION: current.name}),
        )
    state = f"{current.name} is " + (f"out of date: {'; '.join(changes)}." if changes else "up to date.")
    data_version = f"changed-{digest(state)}" if changes else current.name
    last = events.last_observation(instance, scope, name)
    if _data_version(last and last.asset_observation) != data_version:
        yield events.observation(scope, name, data_version, state)


def _data_version(event: dg.AssetMaterialization | dg.AssetObservation | None) -> str | None:
    return (event.tags or {}).get(events.DATA_VERSION) if event else None


def _hidden_failures(
    instance: dg.DagsterInstance, scope: Scope, checks: Sequence[dg.AssetCheckKey]
) -> dict[dg.AssetCheckKey, dict[str, Any]]:
    """An asset's page shows each check's last result, of whichever split. So a failure is said again."""
    storage, failing, results = instance.event_log_storage, dict[dg.AssetCheckKey, list[str]](), {}
    for info in storage.get_asset_check_partition_info(list(checks), partition_keys=scope.splits):
        if info.latest_execution_status.value == "FAILED" and info.is_current:
            failing.setdefault(info.check_key, []).append(str(info.partition_key))
    for check, splits in failing.items():
        history = storage.get_asset_check_execution_history(check, SEARCHED_RESULTS)
        if history[0].status.value == "PLANNED" and events.is_building(
            instance, scope, str(history[0].partition)
        ):
            continue
        failed = [record for record in reversed(history) if record.status.value == "FAILED"]
        found = {record.partition: record.evaluation for record in failed if record.evaluation}
        causes = {split: found[split].metadata.get(metadata.CAUSE) for split in splits if split in found}
        lines = [f"{split}: {cause.value if (cause := causes.get(split)) else 'failed.'}" for split in splits]
        severity = next((each.severity for each in found.values()), dg.AssetCheckSeverity.ERROR)
        results[check] = {"passed": False, "severity": severity, "description": markdown.bullets(lines)}
    return results


def _new_results(
    instance: dg.DagsterInstance, results: dict[dg.AssetCheckKey, dict[str, Any]]
) -> Iterator[dg.AssetCheckEvaluation]:
    shown = instance.event_log_storage.get_latest_asset_check_execution_by_key(list(results))
    for check, result in results.items():
        new, record = events.evaluation(instance, check, None, **result), shown.get(check)
        old = record.evaluation if record and record.status.value != "PLANNED" else None
        if not old or any(
            getattr(old, name) != getattr(new, name)
            for name in ("description", "target_materialization_data")
        ):
            yield new
