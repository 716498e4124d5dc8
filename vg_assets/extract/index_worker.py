"""The worker that hashes and probes files for the clip index."""

from collections import deque
from concurrent.futures import Future
from typing import Any

from vg_assets.errors import Rejection
from vg_assets.extract.readers import ReaderPool
from vg_assets.extract.tasks import IndexJob, Task, TaskResult, WorkerConfig
from vg_assets.sources.local import is_settled
from vg_assets.store.store import Store


class IndexWorker:
    uses_gpu = False

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._readers = ReaderPool(config.decoders, Store(config.output).downloads, config.timeout_seconds)
        self._open: deque[list[Future]] = deque()

    def smallest_task(self) -> int:
        return 4 * self._config.decoders

    def enqueue(self, task: Task) -> None:
        self._open.append([self._readers.submit(self._examine, job) for job in task.jobs])

    def collect(self) -> TaskResult:
        return TaskResult(probes=[entry for future in self._open.popleft() for entry in future.result()])

    def _examine(self, job: IndexJob) -> list[dict[str, Any]]:
        content, entries = job.content, []
        settled = is_settled(job.source.stamp)  # if not, a second write may leave the same stamp
        for cut in job.cuts:
            try:
                content = content or self._readers.read("content", job.source)
                found = vars(self._readers.read("probe", job.source, cut)) | {"reason": "", "detail": ""}
            except Rejection as rejection:
                found = {"reason": str(rejection.reason), "detail": rejection.detail}
            entries.append(
                {"source": job.source, "content": content, "settled": settled, "cut": cut, **found}
            )
        return entries

    def close(self) -> None:
        self._readers.close()
