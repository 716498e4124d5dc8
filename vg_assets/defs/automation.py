"""`schedule:` and `watch:`. A dataset with neither gets no sensor, and nothing runs by itself."""

import json
from typing import Any

import dagster as dg

from vg_assets.captions.read import captions_stamp
from vg_assets.defs.instance import clear_dead_runs
from vg_assets.defs.scope import Scope, job_name
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.build import BUILT
from vg_assets.pipeline.tables import Tables
from vg_assets.sources.files import listing_stamp
from vg_assets.stages.select.stage import excluded_ids
from vg_assets.stages.split import Split
from vg_assets.store.disk import read_json
from vg_assets.store.keys import digest

UNFINISHED = [
    dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]


def backfill_condition(scope: Scope) -> dg.AutomationCondition | None:
    """The same for every asset, so that one tick asks for the whole chain, of every split not being built."""
    if not scope.dataset.schedule:
        return None
    try:
        tick = dg.AutomationCondition.cron_tick_passed(scope.dataset.schedule, scope.dataset.timezone)
    except Exception as error:
        raise VgAssetsError(
            f"datasets.{scope.name}: schedule {scope.dataset.schedule!r} in the time zone "
            f"{scope.dataset.timezone!r} is not valid. Give five cron fields, such as '0 2 * * *'."
        ) from error
    busy = dg.AutomationCondition.asset_matches(
        scope.key("training_set"), dg.AutomationCondition.in_progress()
    )
    return (tick & ~busy).with_label(f"on {scope.dataset.schedule}")


def dataset_sensors(scope: Scope, job: Any) -> list[dg.SensorDefinition]:
    sensors: list[dg.SensorDefinition] = []
    if scope.dataset.schedule:
        sensors.append(
            dg.AutomationConditionSensorDefinition(
                f"schedule_{scope.name}",
                target=dg.AssetSelection.groups(scope.name),
                default_status=dg.DefaultSensorStatus.RUNNING,
                minimum_interval_seconds=10,
                description=f"Backfills every split of {scope.name} on {scope.dataset.schedule}.",
            )
        )
    if scope.dataset.watch:
        sensors.append(_watch(scope, job))
    return sensors


def _watch(scope: Scope, job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"watch_{scope.name}",
        job=job,
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=scope.dataset.watch_seconds,
        description=f"Builds the splits of {scope.name} whose captions or clips changed, once they are at rest.",
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """A tick only lists files. Captions are read when a listing is new and has held for one tick."""
        dataset = scope.dataset
        cursor = json.loads(context.cursor or "{}")
        media, requests, notes = listing_stamp(dataset.media), [], []
        for split in scope.splits:
            state = cursor.setdefault(split, {})
            chosen = Split.of(scope.config, scope.name, split)
            try:
                stamp = digest(
                    media, captions_stamp(dataset.captions_of(split)), sorted(excluded_ids(chosen))
                )
                if stamp == state.get("handled"):
                    continue
                if stamp != state.get("seen"):
                    state["seen"] = stamp
                    notes.append(f"{split}: waiting for the files to stop changing.")
                elif _is_building(context.instance, scope, split):
                    notes.append(f"{split}: waiting for its run to end.")
                else:
                    state["handled"] = stamp
                    sources, built = (
                        Tables(chosen).sources_digest,
                        read_json(chosen.folder.work / BUILT) or {},
                    )
                    if sources not in (state.get("asked"), built.get("sources")):
                        requests.append(dg.RunRequest(partition_key=split))
                    state["asked"] = sources
            except VgAssetsError as error:  # one split's fault must not hold up the others
                notes.append(f"{split}: {error}")
        reason = None if requests else " ".join(notes) or "Nothing has changed."
        return dg.SensorResult(requests, skip_reason=reason, cursor=json.dumps(cursor))

    return watch


def _is_building(instance: dg.DagsterInstance, scope: Scope, split: str) -> bool:
    clear_dead_runs(instance)
    runs = instance.get_runs(dg.RunsFilter(statuses=UNFINISHED, tags={"dagster/partition": split}))
    return any(
        run.job_name == job_name(scope.name)
        or any(key.path[0] == scope.name for key in run.asset_selection or ())
        for run in runs
    )
