"""Says which splits are out of date, and why: the `inputs` asset and the check `up_to_date`."""

import math
import time
from typing import Any

import dagster as dg

from vg_assets.defs import markdown
from vg_assets.defs.events import INPUTS, check_events
from vg_assets.defs.scope import Scope
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.changes import record_file, setup_changes, source_changes, sources_stamp
from vg_assets.sources.files import listing_stamp, stamp
from vg_assets.sources.locations import is_remote
from vg_assets.stages.split import Split
from vg_assets.store.keys import digest

UP_TO_DATE = "up_to_date"
REST_A_SECOND = 15
"""After each second spent on listing the clips, they are left alone for this many."""
READING_SECONDS = 20
"""Dagster stops a tick after a minute. So after this long, the other splits wait for the next tick."""
REMOTE = "Remote sources are compared only with `watch: true`, or by `vg-assets status`."


def inputs_spec(scope: Scope) -> dg.AssetSpec:
    return dg.AssetSpec(
        scope.key(INPUTS),
        description=f"The caption files, clips, weights and settings, as the sensor look_{scope.name} last saw them.",
        group_name=scope.name,
        partitions_def=scope.partitions,
    )


def up_to_date_key(scope: Scope) -> dg.AssetCheckKey:
    return dg.AssetCheckKey(scope.key("training_set"), UP_TO_DATE)


def up_to_date_check(scope: Scope) -> dg.AssetChecksDefinition:
    """One result for all splits: Dagster stores only one result from a sensor for each partition, ever."""

    @dg.asset_check(
        asset=scope.key("training_set"),
        name=UP_TO_DATE,
        description="In every split, `current` matches the caption files, clips, weights and settings.",
    )
    def check(context: dg.AssetCheckExecutionContext):  # type: ignore[no-untyped-def]
        yield from check_events(
            context, up_to_date_key(scope), check_result(scope, find_changes(scope, {}, math.inf))
        )

    return check


def check_result(scope: Scope, changes: dict[str, list[str]]) -> dict[str, Any]:
    lines = [f"{split} is out of date: {'; '.join(found)}." for split, found in changes.items() if found]
    parts = [markdown.bullets(lines) or "Every split is up to date."]
    parts += [] if _looks_at_sources(scope) else [REMOTE]
    return {"passed": not lines, "severity": dg.AssetCheckSeverity.WARN, "description": "\n\n".join(parts)}


def _looks_at_sources(scope: Scope) -> bool:
    """Requests to a server may cost money, and reading a remote caption file downloads it."""
    dataset = scope.dataset
    captions = [location for split in scope.splits for location in dataset.captions_of(split)]
    return dataset.watch or not any(map(is_remote, [dataset.media, *captions]))


def find_changes(
    scope: Scope, seen: dict[str, Any], seconds: float = READING_SECONDS
) -> dict[str, list[str]]:
    """By split, why it is out of date. With `seen` of an earlier call, unchanged captions are not read again."""
    found, until = {}, time.time() + seconds
    for name in scope.splits:
        try:
            split = scope.split_now(name)
            found[name] = setup_changes(split)
            if record_file(split).exists() and _looks_at_sources(scope):
                found[name] += _source_changes(split, seen, until)
        except VgAssetsError as error:
            found[name] = [str(error).removesuffix(".")]
    return found


def _source_changes(split: Split, seen: dict[str, Any], until: float) -> list[str]:
    built, now = stamp(str(record_file(split))), time.time()
    if now >= seen.get("list_again", 0):
        seen["media"] = listing_stamp(split.dataset.media)
        seen["list_again"] = now + max(1, REST_A_SECOND * (time.time() - now))
    known = seen.setdefault("splits", {})
    latest = digest(sources_stamp(split, seen["media"]), built)
    before, found = known.get(split.name, (None, ["its sources are not compared yet"]))
    if before != latest and now < until:
        known[split.name] = latest, (found := source_changes(split))
    return list(found)
