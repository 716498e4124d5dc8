"""The driver's thread for one worker: starts it, keeps it supplied, and gives back what it leaves open."""

import queue
import threading
import time
from collections import deque
from dataclasses import replace
from typing import Any

from vg_assets.errors import Reason
from vg_assets.extract.backlog import OPEN_TASKS, Backlog, Pace, goes_alone
from vg_assets.extract.pools import Handle, WorkerLost, WorkerPool, WorkerRefused
from vg_assets.extract.tasks import Failure, Task, TaskResult

REJECT_AFTER_LOSSES = 4


class Feeder(threading.Thread):
    """Puts each `(task, result)` in `events`, and at last itself, with `end` saying why."""

    end: BaseException

    def __init__(self, number: int, pool: WorkerPool, backlog: Backlog, events: queue.Queue[Any]) -> None:
        super().__init__(name=f"feeder {number}", daemon=True)
        self.number, self._pool, self._backlog, self._events = number, pool, backlog, events
        self.has_started = self.has_finished_a_task = False
        self._open: deque[Task] = deque()
        self._changing = threading.Lock()
        self._worker: Handle | None = None
        self._stopped = False

    def stop(self) -> None:
        """From any thread. Once this returns the feeder has no worker, and starts none."""
        with self._changing:
            self._stopped, worker, self._worker = True, self._worker, None
            if worker:
                worker.close()

    def run(self) -> None:
        try:
            try:
                self._work()
            finally:
                self.stop()
        except BaseException as error:
            self.end = error
            for task in self._open:
                if isinstance(error, WorkerLost):
                    self._give_back(replace(task, losses=task.losses + 1), str(error))
                elif isinstance(error, WorkerRefused):
                    self._backlog.put_back(task)
            self._events.put(self)

    def _work(self) -> None:
        with self._changing:
            if self._stopped:
                return
            self._worker = worker = self._pool.start(self.number)
        pace, tasks = Pace(worker.call("smallest_task")), self._open
        self.has_started = True
        while task := self._backlog.take(pace, idle=True):
            self._require_alive(worker, task)
            self._hand_over(worker, task)
            last = time.monotonic()
            while tasks:
                while len(tasks) < OPEN_TASKS and not goes_alone(tasks[0]):
                    if not (task := self._backlog.take(pace, idle=False)):
                        break
                    self._hand_over(worker, task)
                result = worker.call("collect")
                self.has_finished_a_task, now = True, time.monotonic()
                pace.note(tasks[0], result, now - last)
                self._events.put((tasks.popleft(), result))
                last = now

    def _require_alive(self, worker: Handle, task: Task) -> None:
        """A task is not to blame for a worker that died while idle, as all of a lost node's may have."""
        try:
            worker.call("smallest_task")
        except WorkerLost:
            self._backlog.put_back(task)
            raise

    def _hand_over(self, worker: Handle, task: Task) -> None:
        self._open.append(task)
        worker.call("enqueue", task)

    def _give_back(self, task: Task, cause: str) -> None:
        """Most losses are the machine's. Jobs that are lost again go one at a time, to find the one to blame."""
        if task.losses >= REJECT_AFTER_LOSSES:
            fingerprints = tuple(feature.fingerprint for feature in task.features)
            detail = f"a worker died on it {task.losses} times ({cause})"
            failures = [Failure(job, Reason.CRASHED, detail, fingerprints) for job in task.jobs]
            self._events.put((task, TaskResult(failures=failures)))
        elif goes_alone(task) and task.audited is None:
            for job in task.jobs:
                self._backlog.put_back(replace(task, jobs=[job]))
        else:
            self._backlog.put_back(task)
