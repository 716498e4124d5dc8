"""The work not yet handed out, and how much of it makes one task."""

import threading
from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import Any

from vg_assets.extract.tasks import Feature, Task, TaskResult

OPEN_TASKS = 2
"""A worker decodes for its next task while it ends the last. A crash loses both."""
TASK_SECONDS = 20.0
LARGEST_TASK = 4096
GROWTH = 4
ALONE_AFTER_LOSSES = 2


class Pace:
    """Sizes one worker's tasks to take about TASK_SECONDS, for each kind of task apart."""

    def __init__(self, smallest: int) -> None:
        self._smallest = smallest
        self._sizes: dict[tuple[str, ...], tuple[int, int]] = {}

    def sizes(self, features: tuple[Feature, ...]) -> tuple[int, int]:
        """The fewest jobs that keep the worker busy, and the most that it should take."""
        return self._sizes.get(_kind(features), (self._smallest, self._smallest))

    def note(self, task: Task, result: TaskResult, seconds: float) -> None:
        def fitting(spent: float) -> int:
            return max(1, int(len(task.jobs) * TASK_SECONDS / max(spent, 1e-3)))

        if task.audited is not None or task.losses:
            return
        # Only slow encoders lower the floor. With slow decoders, a smaller task would leave some of them idle.
        fewest = min(self._smallest, fitting(sum(result.seconds[each.asset] for each in task.features)))
        # A task whose clips all fail at once says little of the next, hence the limit on growth.
        most = min(fitting(seconds - result.seconds["load"]), GROWTH * len(task.jobs), LARGEST_TASK)
        self._sizes[_kind(task.features)] = (fewest, max(fewest, most))


def _kind(features: tuple[Feature, ...]) -> tuple[str, ...]:
    return tuple(feature.fingerprint for feature in features)


def goes_alone(task: Task) -> bool:
    """Whether a worker must hold nothing else, so that its death can be laid at this task's door."""
    return task.losses >= ALONE_AFTER_LOSSES


class Backlog:
    """Jobs are made as they are taken, so millions of them cost no memory."""

    def __init__(
        self, groups: Iterable[tuple[tuple[Feature, ...], Iterable[Any]]] = (), jobs: int = 0
    ) -> None:
        self._groups = deque((features, iter(each)) for features, each in groups)
        self._first: deque[Task] = deque()
        self._changed = threading.Condition()
        self._waiting, self._closed = jobs, False
        self.unfinished = jobs
        """Jobs without a result. Only the driver's thread changes this."""
        self.workers = 1

    def add(self, task: Task) -> None:
        self.unfinished += len(task.jobs)
        self.put_back(task)

    def put_back(self, task: Task) -> None:
        with self._changed:
            self._first.append(task)
            self._changed.notify_all()

    def take(self, pace: Pace, *, idle: bool) -> Task | None:
        """An idle worker waits for a task, until the backlog is closed. A busy one gets None."""
        with self._changed:
            while not self._closed:
                if self._first:
                    return self._first.popleft() if idle or not goes_alone(self._first[0]) else None
                if (task := self._new_task(pace)) or not idle:
                    return task
                self._changed.wait()
        return None

    def _new_task(self, pace: Pace) -> Task | None:
        while self._groups:
            features, jobs = self._groups[0]
            fewest, most = pace.sizes(features)
            if self.workers > 1:  # tasks shrink near the end, so that the workers finish together
                most = min(most, self._waiting // (OPEN_TASKS * 2 * self.workers))
            if taken := list(islice(jobs, max(fewest, most))):
                self._waiting -= len(taken)
                return Task(features, taken)
            self._groups.popleft()
        return None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
