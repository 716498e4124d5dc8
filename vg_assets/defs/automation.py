"""`schedule:` and `watch:`. In a dataset with neither, nothing is built by itself."""

import json
from functools import cache
from typing import Any

import dagster as dg

from vg_assets.defs.events import is_building
from vg_assets.defs.scope import Scope
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.build import BUILT
from vg_assets.pipeline.changes import setup_of, sources_stamp
from vg_assets.pipeline.tables import Tables
from vg_assets.sources.files import listing_stamp
from vg_assets.stages.split import Split
from vg_assets.store.disk import read_json
from vg_assets.store.keys import digest

NOT_BUILT = (
    "not built, since its run failed or was stopped. "
    "It is tried again when the config, the weights, its captions or its clips change."
)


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
        cursor, list_media = json.loads(context.cursor or "{}"), cache(listing_stamp)
        requests, notes = [], []
        for name in scope.splits:
            state = cursor.setdefault(name, {})
            try:
                split = scope.split_now(name)
                busy = is_building(context.instance, scope, name)
                if note := _wait(split, list_media(split.dataset.media), state, busy):
                    notes.append(f"{name}: {note}")
                elif _is_due(split, state):
                    requests.append(dg.RunRequest(partition_key=name))
                elif state["asked"] != _built_from(split):
                    notes.append(f"{name}: {'being built.' if busy else NOT_BUILT}")
            except VgAssetsError as error:  # one split's fault must not hold up the others
                notes.append(f"{name}: not built. {error}")
        reason = None if requests else " ".join(notes) or "Nothing has changed."
        return dg.SensorResult(requests, skip_reason=reason, cursor=json.dumps(cursor))

    return watch


def _settings(split: Split) -> str:
    config = split.dataset.model_dump(mode="json"), split.compute.model_dump(), str(split.store.output)
    return digest(*config, setup_of(split))


def _built_from(split: Split) -> str | None:
    return (read_json(split.folder.work / BUILT) or {}).get("sources")


def _wait(split: Split, media_stamp: str, state: dict[str, str], busy: bool) -> str:
    """Why a change must wait, if it must."""
    stamp = digest(sources_stamp(split, media_stamp), _settings(split))
    is_moving, state["seen"] = stamp != state.get("seen"), stamp
    if stamp == state.get("handled"):
        return ""
    if is_moving:
        return "waiting for the files to stop changing."
    return "waiting for its run to end." if busy else ""


def _is_due(split: Split, state: dict[str, str]) -> bool:
    """Sources that are not built get one run for each config. A new config alone starts none."""
    if state["seen"] == state.get("handled"):
        return False
    sources = Tables(split).sources_digest
    attempt = digest(sources, _settings(split))
    is_new = attempt != state.get("attempt")
    state.update(handled=state["seen"], asked=sources, attempt=attempt)
    return is_new and sources != _built_from(split)
