"""Hands tasks to workers as they finish, with no barrier, and gives a lost worker's tasks to the rest."""

import importlib.util
import logging
import queue
import time
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from itertools import count
from typing import Any

from vg_assets.errors import VgAssetsError
from vg_assets.extract.backlog import Backlog
from vg_assets.extract.compute import Compute
from vg_assets.extract.feeder import Feeder
from vg_assets.extract.pools import LocalPool, WorkerLost, WorkerPool, WorkerRefused
from vg_assets.extract.progress import duration_text
from vg_assets.extract.tasks import Feature, Task, TaskResult
from vg_assets.store.store import Store

log = logging.getLogger(__name__)

LOOK_SECONDS = 1.0
"""How often the pool is asked for its size: nodes may join."""
GIVE_UP_AFTER_DEATHS = 8
"""In a row, with no task finished. One bad clip accounts for at most four."""
REMIND_SECONDS = 60.0
LONGEST_WAIT_SECONDS = 3600.0


@contextmanager
def working(
    worker: Any,
    backlog: Backlog,
    compute: Compute,
    store: Store,
    features: tuple[Feature, ...] = (),
    *,
    most_workers: int,
) -> Iterator[Iterator[tuple[Task, TaskResult]]]:
    """Each task with its result, from the workers that `compute` calls for. They stop when the block ends."""
    with (
        open_pool(worker, compute, store, features) as pool,
        closing(dispatch(backlog, pool, most_workers=most_workers)) as done,
    ):
        yield done


def open_pool(
    worker: Any, compute: Compute, store: Store, features: tuple[Feature, ...] = ()
) -> AbstractContextManager[WorkerPool]:
    if not compute.ray:
        return nullcontext(LocalPool(worker, compute, store.output))
    if importlib.util.find_spec("ray") is None:
        raise VgAssetsError("compute.ray needs Ray: install vg_assets with its `ray` extra.")
    from vg_assets.extract.ray_pool import ray_pool

    return ray_pool(worker, compute, store, features)


class _Supervisor:
    """Keeps as many workers running as the pool has room for. Only the driver's thread uses it."""

    def __init__(self, backlog: Backlog, pool: WorkerPool, most_workers: int) -> None:
        self._backlog, self._pool, self._most_workers = backlog, pool, most_workers
        self.events: queue.Queue[Any] = queue.Queue()
        self._feeders: dict[int, Feeder] = {}
        self._deaths: Counter[int] = Counter()
        self._given_up: set[int] = set()
        self._faults: list[str] = []
        self._next_look = 0.0
        self._last_running = self._reminded = time.monotonic()

    def fill(self) -> None:
        if (now := time.monotonic()) < self._next_look:
            return
        self._next_look = now + LOOK_SECONDS
        wanted = min(self._pool.size(), self._most_workers) - len(self._given_up)
        self._backlog.workers = max(wanted, len(self._feeders))
        while len(self._feeders) < wanted:
            number = next(n for n in count() if n not in self._feeders and n not in self._given_up)
            self._feeders[number] = Feeder(number, self._pool, self._backlog, self.events)
            self._feeders[number].start()
        if not self._feeders:
            raise VgAssetsError(f"No worker can take part: {'; '.join(self._faults)}.")
        if any(feeder.has_started for feeder in self._feeders.values()):
            self._last_running = self._reminded = now
        else:
            self._report_waiting(now)

    def _report_waiting(self, now: float) -> None:
        waited = now - self._last_running
        text = f"No worker has started in {duration_text(waited)}: {self._pool.waits_for()}."
        if waited > LONGEST_WAIT_SECONDS:
            raise VgAssetsError(f"{text} Finished rows are kept for the next build.")
        if now - self._reminded > REMIND_SECONDS:
            self._reminded = now
            log.warning("%s", text)

    def remove(self, feeder: Feeder) -> None:
        """Take note of a feeder that has ended. Any end but a loss or a refusal stops the build."""
        del self._feeders[number := feeder.number]
        self._next_look = 0.0
        if isinstance(feeder.end, WorkerRefused):
            return self._note_fault(str(feeder.end))
        if not isinstance(feeder.end, WorkerLost):
            raise feeder.end
        log.warning("Worker %d was lost (%s). Its open rows go back in line.", number, feeder.end)
        self._deaths[number] = 1 if feeder.has_finished_a_task else self._deaths[number] + 1
        if self._deaths[number] >= GIVE_UP_AFTER_DEATHS:
            self._given_up.add(number)
            self._note_fault(f"worker {number} died {self._deaths[number]} times in a row ({feeder.end})")
        return None

    def _note_fault(self, fault: str) -> None:
        if fault not in self._faults:  # a node is refused once for each of its GPUs
            self._faults.append(fault)
            log.warning("Refused: %s.", fault)

    def stop_all(self) -> None:
        self._backlog.close()
        with ExitStack() as steps:  # each is tried, whatever the others raise
            for feeder in self._feeders.values():
                steps.callback(feeder.stop)


def dispatch(backlog: Backlog, pool: WorkerPool, *, most_workers: int) -> Generator[tuple[Task, TaskResult]]:
    """Run the backlog to its end, giving each task with its result. Closing this stops every worker."""
    supervisor = _Supervisor(backlog, pool, most_workers)
    try:
        while backlog.unfinished:
            supervisor.fill()
            try:
                event = supervisor.events.get(timeout=LOOK_SECONDS)
            except queue.Empty:
                continue
            if isinstance(event, Feeder):
                supervisor.remove(event)
            else:
                backlog.unfinished -= len(event[0].jobs)
                yield event
    finally:
        supervisor.stop_all()
