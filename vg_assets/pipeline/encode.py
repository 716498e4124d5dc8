"""Computes the rows that the store lacks, decoding each clip once for all the features it needs."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.extract.backlog import Backlog
from vg_assets.extract.dispatch import working
from vg_assets.extract.encode_worker import EncodeWorker
from vg_assets.extract.progress import Progress
from vg_assets.extract.tasks import Feature, Seconds, Task, TaskResult, TextJob
from vg_assets.pipeline.audit import RoundingFault, fall_back, judge
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.plan import Gap, expected_bytes, find_gaps
from vg_assets.recipes.dataset import TEXT
from vg_assets.store.blocks import is_valid
from vg_assets.store.disk import write_json
from vg_assets.store.keys import digest
from vg_assets.store.upkeep import WANTED, tidy

log = logging.getLogger(__name__)

LONG_BUILD_SECONDS = 600.0
"""With this much left, the first rows are audited at once."""
EARLY_AUDIT_ROWS = 2
TEXTS_A_WORKER = 2000


def encode_features(build: Build, assets: tuple[str, ...]) -> None:
    """Bring the store up to date for `assets`, which are all of text or all of media."""
    tidy(build.store)
    with build.store.in_use():
        encode_missing(build, assets)


def encode_missing(build: Build, assets: tuple[str, ...]) -> None:
    build.folder.create()
    while True:
        gaps = find_gaps(build, assets)
        for asset in assets:
            own = [gap for gap in gaps if gap.need.feature.asset == asset]
            build.reused.setdefault(asset, sum(gap.reused for gap in own))
            write_json(
                build.folder.work / WANTED / f"{asset}.json", [gap.need.feature.fingerprint for gap in own]
            )
        if not any(len(gap.keys) for gap in gaps):
            return None
        build.store.require_space(bytes_to_come(build, gaps), f"Building {build}")
        try:
            return _encode(build, [gap for gap in gaps if len(gap.keys)])
        except RoundingFault as fault:
            fall_back(build, fault)


def bytes_to_come(build: Build, gaps: list[Gap]) -> int:
    """The most that is on disk at once: new rows as shards, and beside them the changed tensors of a version."""
    total = 0
    for gap in gaps:
        if len(gap.keys):
            keys = gap.need.keys if build.dataset.layout == "rows" else np.unique(gap.need.keys)
            total += expected_bytes(gap.need.feature, len(gap.keys) + len(keys))
    return total


def rate_key(feature: Feature) -> str:
    """Rows cost the same whatever the weights' values."""
    return digest([feature.description[name] for name in ("encoder", "input", "precision")])


def _groups(build: Build, gaps: list[Gap]) -> Iterator[tuple[tuple[Feature, ...], Iterable[Any], int]]:
    """The clips that lack the same features, so that each task is of one kind."""
    if gaps[0].need.feature.asset == TEXT:
        (gap,) = gaps
        captions = build.rows["caption"].iloc[gap.rows].where(gap.rows >= 0, "")
        order = np.argsort(captions.str.len().to_numpy(), kind="stable")  # like lengths waste least padding
        yield (gap.need.feature,), map(TextJob, gap.keys[order].tolist(), captions.iloc[order]), len(order)
        return
    for bucket in dict.fromkeys(gap.need.bucket for gap in gaps):
        own = [gap for gap in gaps if gap.need.bucket == bucket]
        lacks = np.zeros(len(build.index.rows), int)
        for place, gap in enumerate(own):
            lacks[gap.rows] |= 1 << place
        for mask in np.unique(lacks[lacks > 0]):
            rows = np.flatnonzero(lacks == mask)
            features = tuple(gap.need.feature for place, gap in enumerate(own) if mask >> place & 1)
            yield features, build.index.jobs(rows), len(rows)


def _encode(build: Build, gaps: list[Gap]) -> None:
    features = tuple(gap.need.feature for gap in gaps)
    for feature in features:
        feature.stored.register(feature.description)
    groups = list(_groups(build, gaps))
    total, is_text = sum(group[2] for group in groups), features[0].asset == TEXT
    backlog = Backlog([group[:2] for group in groups], total)
    assets = ", ".join(dict.fromkeys(feature.asset for feature in features))
    progress = Progress(f"{build} {assets}", total, "captions" if is_text else "clips")
    audited: set[tuple[str, str]] = set()
    spent = Seconds()
    rows: Counter[str] = Counter()
    started = time.monotonic()
    most = 1 + total // TEXTS_A_WORKER if is_text else total
    with working(EncodeWorker, backlog, build.compute, build.store, features, most_workers=most) as done:
        for task, result in done:
            for note in result.notes:
                log.warning("%s", note)
            if task.audited is not None:
                _judge_early(build, task, result)
                continue
            _record_failures(task, result)
            build.seconds.add(result.seconds)
            progress.advance(len(task.jobs))
            is_long = progress.is_steady and progress.seconds_left > LONG_BUILD_SECONDS
            for feature in task.features:
                if (records := result.records.get(feature.fingerprint)) is None or not len(records):
                    continue
                build.computed[feature.asset] += len(records)
                rows[rate_key(feature)] += len(records)
                spent[rate_key(feature)] += result.seconds[feature.asset]
                # A value that is not finite may be overflow, which float32 mends. If not, a check reports it.
                sound = is_valid(records)
                chosen = {"first": sound & is_long, "suspect": ~sound & (feature.precision != "float32")}
                for kind, which in chosen.items():
                    if which.any() and (kind, feature.fingerprint) not in audited:
                        audited.add((kind, feature.fingerprint))
                        backlog.add(_audit_task(task, feature, records["key"][which][-EARLY_AUDIT_ROWS:]))
    build.seconds["wall"] += time.monotonic() - started
    if progress.is_steady:
        _remember_rates(build, total / progress.rate, spent, rows)


def _audit_task(task: Task, feature: Feature, keys: np.ndarray) -> Task:
    jobs = {job.key: job for job in task.jobs}
    places = feature.stored.locate(keys, reversed(feature.stored.shards()))
    return Task((feature,), [jobs[key] for key in keys.tolist()], places)


def _judge_early(build: Build, task: Task, result: TaskResult) -> None:
    assert task.audited is not None
    if is_valid(task.audited.records).all():
        error = judge(build, task, result, _names(build, task))
        log.info("%s %s: the first rows pass the audit (error %.1e)", build, task.features[0].asset, error)
    elif any(finding.rounding for finding in result.findings):
        raise RoundingFault(task.features[0], result.findings, _names(build, task))


def _names(build: Build, task: Task) -> dict[bytes, str]:
    if task.features[0].asset == TEXT:
        return {job.key: repr(job.caption[:60]) for job in task.jobs}
    rows = build.index.rows
    return {job.key: rows["id"][rows["clip_key"] == job.key.decode()].iloc[0] for job in task.jobs}


def _record_failures(task: Task, result: TaskResult) -> None:
    for feature in task.features if result.failures else ():
        entries = [
            (failure.job.key.decode(), failure.reason.value, failure.detail)
            for failure in result.failures
            if feature.fingerprint in failure.fingerprints
        ]
        feature.stored.failures.append(pd.DataFrame(entries, columns=["key", "reason", "detail"]))


def _remember_rates(build: Build, seconds: float, spent: Seconds, rows: Counter[str]) -> None:
    """Share the wall-clock time among the features by their encoders' time, for `status`."""
    whole = max(sum(spent.values()), 1e-9)
    rates = [(key, seconds * spent[key] / whole / count) for key, count in rows.items()]
    build.store.ledger("rates", "key").append(pd.DataFrame(rates, columns=["key", "seconds_a_row"]))
