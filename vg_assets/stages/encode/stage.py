"""Computes the rows that the store lacks, decoding each clip once for all the features it needs."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.extract.backlog import Backlog
from vg_assets.extract.dispatch import working
from vg_assets.extract.encode_worker import EncodeWorker
from vg_assets.extract.progress import Progress
from vg_assets.extract.tasks import Feature, Seconds, Task, TaskResult, TextJob
from vg_assets.stages.encode.features import Features
from vg_assets.stages.encode.plan import MissingRows, bytes_to_come, find_missing
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable, release_memory
from vg_assets.store.disk import write_json
from vg_assets.store.gc import WANTED
from vg_assets.store.keys import digest

log = logging.getLogger(__name__)

TEXTS_A_WORKER = 2000
Watcher = Callable[[Task, TaskResult, Progress], Iterable[Task]]
"""Sees each result, and may give the workers tasks of its own while their models are loaded."""


@dataclass
class Tally:
    """What one build has done so far."""

    computed: Counter[str] = field(default_factory=Counter)
    """By asset, the rows that an encoder really encoded."""
    reused: dict[str, int] = field(default_factory=dict)
    """By asset, the rows that the store had already."""
    seconds: Seconds = field(default_factory=Seconds)
    notes: list[str] = field(default_factory=list)


def encode(
    table: RowTable, features: Features, assets: tuple[str, ...], tally: Tally, watcher: Watcher
) -> None:
    """Bring the store up to date for `assets`, which are all of text or all of media."""
    split, found = features.split, find_missing(table, features, assets)
    for asset in assets:
        own = [each for each in found if each.feature.asset == asset]
        tally.reused.setdefault(asset, sum(each.reused for each in own))
        write_json(split.folder.work / WANTED / f"{asset}.json", [each.feature.fingerprint for each in own])
    if missing := [each for each in found if len(each.keys)]:
        split.store.require_space(bytes_to_come(missing, split.dataset), f"Building {split}")
        with ExitStack() as locks:
            for each in missing:
                each.feature.stored.register(each.feature.description)
                locks.enter_context(each.feature.stored.reading())
            _encode(table, split, missing, tally, watcher)


def rate_key(feature: Feature) -> str:
    """Rows cost the same whatever the weights' values."""
    return digest([feature.description[name] for name in ("encoder", "input", "precision")])


def _groups(
    table: RowTable, missing: list[MissingRows]
) -> Iterator[tuple[tuple[Feature, ...], Iterable[Any], int]]:
    """The rows that lack the same features, so that each task is of one kind."""
    by_bucket: dict[str, list[MissingRows]] = {}
    for each in missing:
        if each.required.inputs == "clip":
            by_bucket.setdefault(each.required.bucket, []).append(each)
        elif each.required.inputs == "both":
            yield (each.feature,), table.jobs(each.rows, each.keys), len(each.rows)
        else:
            captions = table.rows["caption"].iloc[each.rows].where(each.rows >= 0, "")
            order = np.argsort(
                captions.str.len().to_numpy(), kind="stable"
            )  # like lengths waste least padding
            yield (each.feature,), map(TextJob, each.keys[order].tolist(), captions.iloc[order]), len(order)
    for own in by_bucket.values():
        lacks = np.zeros(len(table.rows), int)
        for place, each in enumerate(own):
            lacks[each.rows] |= 1 << place
        for mask in np.unique(lacks[lacks > 0]):
            rows = np.flatnonzero(lacks == mask)
            features = tuple(each.feature for place, each in enumerate(own) if mask >> place & 1)
            yield features, table.jobs(rows), len(rows)


def _encode(
    table: RowTable, split: Split, missing: list[MissingRows], tally: Tally, watcher: Watcher
) -> None:
    features, groups = tuple(each.feature for each in missing), list(_groups(table, missing))
    total, is_text = sum(group[2] for group in groups), missing[0].required.inputs == "caption"
    backlog = Backlog([group[:2] for group in groups], total)
    assets = ", ".join(dict.fromkeys(feature.asset for feature in features))
    progress = Progress(f"{split} {assets}", total, "captions" if is_text else "clips")
    spent = Seconds()
    rows: Counter[str] = Counter()
    started = time.monotonic()
    most = 1 + total // TEXTS_A_WORKER if is_text else total
    release_memory()
    with working(EncodeWorker, backlog, split.compute, split.store, features, most_workers=most) as done:
        for task, result in done:
            for note in result.notes:
                log.warning("%s", note)
            if task.audited is None:
                _record_failures(task, result)
                tally.seconds.add(result.seconds)
                progress.advance(len(task.jobs))
                for feature in task.features:
                    if count := len(result.records.get(feature.fingerprint, ())):
                        tally.computed[feature.asset] += count
                        rows[rate_key(feature)] += count
                        spent[rate_key(feature)] += result.seconds[feature.asset]
            for extra in watcher(task, result, progress):
                backlog.add(extra)
    tally.seconds["wall"] += time.monotonic() - started
    if progress.is_steady:
        _remember_rates(split, total / progress.rate, spent, rows)


def _record_failures(task: Task, result: TaskResult) -> None:
    for feature in task.features if result.failures else ():
        entries = [
            (failure.job.key.decode(), failure.reason.value, failure.detail)
            for failure in result.failures
            if feature.fingerprint in failure.fingerprints
        ]
        feature.stored.failures.append(pd.DataFrame(entries, columns=["key", "reason", "detail"]))


def _remember_rates(split: Split, seconds: float, spent: Seconds, rows: Counter[str]) -> None:
    """Share the wall-clock time among the features by their encoders' time, for `status`."""
    whole = max(sum(spent.values()), 1e-9)
    rates = [(key, seconds * spent[key] / whole / count) for key, count in rows.items()]
    split.store.ledger("rates", "key").append(pd.DataFrame(rates, columns=["key", "seconds_a_row"]))
