"""What the workers for raw footage share: each job gives entries of a ledger, which the worker writes itself."""

from collections import deque
from concurrent.futures import Future
from typing import Any

import pandas as pd

from vg_assets.errors import Rejection
from vg_assets.extract.readers import ReaderPool
from vg_assets.extract.tasks import Task, TaskResult, WorkerConfig
from vg_assets.store.store import Store

Entry = dict[str, Any]
"""A `key`, a `reason` and `detail` that are empty if all went well, and then the values."""


def failed(keys: list[str], rejection: Rejection) -> list[Entry]:
    return [{"key": key, "reason": str(rejection.reason), "detail": rejection.detail} for key in keys]


class FootageWorker:
    """A job has a `source`, the `keys` of its entries, and the name of their `ledger`."""

    uses_gpu = False

    def __init__(self, config: WorkerConfig) -> None:
        self._config, self._store = config, Store(config.output)
        self._readers = ReaderPool(config.decoders, self._store.downloads, config.timeout_seconds)
        self._open: deque[list[tuple[Any, Future]]] = deque()

    def start(self, job: Any) -> Future:
        raise NotImplementedError

    def finish(self, job: Any, started: Future) -> list[dict[str, Any]]:
        """The values for each of the job's keys. May raise a Rejection."""
        return started.result()

    def smallest_task(self) -> int:
        return self._config.decoders

    def enqueue(self, task: Task) -> None:
        self._open.append([(job, self.start(job)) for job in task.jobs])

    def collect(self) -> TaskResult:
        jobs, entries = self._open.popleft(), []
        ledger = self._store.ledger(jobs[0][0].ledger, "key")
        jobs.reverse()
        try:
            while jobs:  # so that a finished job's frames are freed
                job, started = jobs.pop()
                try:
                    values = zip(job.keys, self.finish(job, started), strict=True)
                    entries += [{"key": key, "reason": "", "detail": ""} | each for key, each in values]
                except Rejection as rejection:
                    entries += failed(job.keys, rejection)
        finally:  # when the build stops, what is done is kept: a caption may have cost money
            ledger.append(pd.DataFrame(entries))
        return TaskResult(probes=entries)

    def close(self) -> None:
        self._readers.close()
