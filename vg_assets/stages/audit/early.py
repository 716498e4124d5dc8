"""Audits a long build's first rows while it encodes, so that a fault does not cost days."""

import logging
from collections.abc import Iterator

import numpy as np

from vg_assets.extract.progress import Progress
from vg_assets.extract.tasks import Feature, Task, TaskResult, TextJob
from vg_assets.sources.locations import redact
from vg_assets.stages.audit.stage import Names, RoundingFault, judge
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable
from vg_assets.store.blocks import is_valid

log = logging.getLogger(__name__)

LONG_BUILD_SECONDS = 600.0
"""With this much left, the first rows are audited at once."""
EARLY_AUDIT_ROWS = 2


class EarlyAudit:
    """The encode stage's watcher."""

    def __init__(self, table: RowTable, split: Split) -> None:
        self._table, self._split = table, split
        self._asked: set[tuple[str, str]] = set()

    def __call__(self, task: Task, result: TaskResult, progress: Progress) -> Iterator[Task]:
        if task.audited is not None:
            self._judge(task, result)
            return
        is_long = progress.is_steady and progress.seconds_left > LONG_BUILD_SECONDS
        for feature in task.features:
            if (records := result.records.get(feature.fingerprint)) is None:
                continue
            # A value that is not finite may be overflow, which float32 fixes. If not, a check reports it.
            valid = is_valid(records)
            chosen = {"first": valid & is_long, "suspect": ~valid & (feature.precision != "float32")}
            for kind, which in chosen.items():
                if which.any() and (kind, feature.fingerprint) not in self._asked:
                    self._asked.add((kind, feature.fingerprint))
                    yield _audit_task(task, feature, records["key"][which][-EARLY_AUDIT_ROWS:])

    def _judge(self, task: Task, result: TaskResult) -> None:
        assert task.audited is not None
        if is_valid(task.audited.records).all():
            error = judge(self._split, task, result, self._names(task))
            log.info(
                "%s %s: the first rows pass the audit (error %.1e)",
                self._split,
                task.features[0].asset,
                error,
            )
        elif any(finding.blamed for finding in result.findings):
            raise RoundingFault(task.features[0], result.findings, self._names(task))

    def _names(self, task: Task) -> Names:
        rows, names = self._table.rows, {}
        for job in task.jobs:
            if isinstance(job, TextJob):
                names[job.key] = repr(job.caption[:60])
            else:
                ids = rows["id"][rows["clip_key"] == job.key.decode()]
                names[job.key] = ids.iloc[0] if len(ids) else redact(job.source.location)
        return names


def _audit_task(task: Task, feature: Feature, keys: np.ndarray) -> Task:
    jobs = {job.key: job for job in task.jobs}
    stored = feature.stored.locate(keys, reversed(feature.stored.shards()))
    return Task((feature,), [jobs[key] for key in keys.tolist()], stored)
