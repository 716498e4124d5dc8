"""The worker that encodes. Three threads keep the device busy, across the ends of tasks too:

feeder: tasks -> decoder processes  |  encoder: decoded clips -> device  |  writer: device -> shards
"""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import groupby
from typing import Any

import numpy as np

from vg_assets.errors import Rejection, VgAssetsError
from vg_assets.extract.child import warm_up
from vg_assets.extract.producers import record_producer
from vg_assets.extract.readers import ReaderPool
from vg_assets.extract.tasks import (
    CaptionedClip,
    ClipJob,
    Failure,
    Producer,
    Seconds,
    Task,
    TaskResult,
    TextJob,
    WorkerConfig,
)
from vg_assets.store.keys import KEY
from vg_assets.store.store import Store

BATCHES_IN_FLIGHT = 2
CLIPS_AHEAD = 8
"""Decoded clips that may wait for the device, beyond one in each decoder."""


class _Closed(Exception):
    pass


def _by_clip(task: Task) -> Iterator[list[ClipJob]]:
    """The windows of a sound file follow one another, and are decoded together."""
    return (list(jobs) for _, jobs in groupby(task.jobs, lambda job: (job.source, job.cut)))


class EncodeWorker:
    uses_gpu = True

    def __init__(self, config: WorkerConfig) -> None:
        warm_up()  # imports beside torch's own import
        from vg_assets.extract.device import Device
        from vg_assets.extract.runner import Runner

        self._config, self._device = config, Device(config)
        self._runner = Runner(config, self._device)
        self._readers = ReaderPool(config.decoders, Store(config.output).downloads, config.timeout_seconds)
        self._closed = threading.Event()
        self._tasks: queue.Queue[Task] = queue.Queue()
        self._decoded: queue.Queue[Any] = queue.Queue(config.decoders + CLIPS_AHEAD)
        self._encoded: queue.Queue[Any] = queue.Queue(BATCHES_IN_FLIGHT)
        self._results: queue.Queue[TaskResult | BaseException] = queue.Queue()
        self._threads = [
            threading.Thread(target=self._run, args=(stage,), daemon=True)
            for stage in (self._feed, self._encode, self._write)
        ]
        for thread in self._threads:
            thread.start()

    def smallest_task(self) -> int:
        """On a GPU, two open tasks must keep every decoder busy. A CPU may need minutes for one clip."""
        return max(16, self._config.decoders) if self._device.is_gpu else self._config.batch_size or 1

    def enqueue(self, task: Task) -> None:
        self._tasks.put(task)

    def collect(self) -> TaskResult:
        """The result of the oldest open task, once its shards are on disk."""
        if isinstance(result := self._results.get(), BaseException):
            raise result
        return result

    def close(self) -> None:
        self._closed.set()
        self._results.put(VgAssetsError("The worker was stopped."))
        self._readers.close()
        self._runner.close()
        for channel in (self._tasks, self._decoded, self._encoded):
            with suppress(queue.Full):
                channel.put_nowait(None)  # type: ignore[arg-type]
        for thread in self._threads:
            thread.join(timeout=5)  # a cancel does not wait out a long batch on a CPU
        self._device.unload()

    def _run(self, stage: Callable[[], None]) -> None:
        try:
            self._device.bind_thread()
            stage()
        except _Closed:
            pass
        except BaseException as error:
            self._results.put(error)

    def _take(self, channel: queue.Queue) -> Any:
        item = channel.get()
        if self._closed.is_set():
            raise _Closed
        return item

    def _pass(self, channel: queue.Queue, item: Any) -> None:
        while not self._closed.is_set():
            with suppress(queue.Full):
                return channel.put(item, timeout=0.1)
        raise _Closed

    def _feed(self) -> None:
        while True:
            task = self._take(self._tasks)
            self._pass(self._decoded, task)
            requests = [request for feature in task.features if (request := feature.spec.request())]
            for jobs in _by_clip(task) if requests else ():
                self._pass(self._decoded, self._readers.decode(jobs, requests, self._device.allocate))

    def _inputs(self, task: Task, result: TaskResult) -> Iterator[tuple[int, list[Any]]]:
        """For each job that can be decoded, its number and an input for each feature."""
        if isinstance(task.jobs[0], TextJob):
            yield from enumerate([job.caption] * len(task.features) for job in task.jobs)
            return
        places = (place for jobs in _by_clip(task) for place in range(len(jobs)))
        for number, (job, place) in enumerate(zip(task.jobs, places, strict=True)):
            started = time.perf_counter()
            if place == 0:
                wait = self._take(self._decoded)
            try:
                arrays, seconds = wait(place)
            except Rejection as rejection:
                unmet = [f for f in task.features if rejection.request in (None, f.spec.request())]
                fingerprints = tuple(feature.fingerprint for feature in unmet or task.features)
                result.failures.append(Failure(job, rejection.reason, rejection.detail, fingerprints))
                continue
            result.seconds.add({"decode": seconds, "wait": time.perf_counter() - started})
            both = (feature.spec.inputs == "both" for feature in task.features)
            yield (
                number,
                [CaptionedClip(job.caption, a) if b else a for a, b in zip(arrays, both, strict=True)],
            )

    def _encode(self) -> None:
        with self._device.active():
            while True:
                task, result = self._take(self._decoded), TaskResult()
                self._pass(self._encoded, task)
                (self._encode_task if task.audited is None else self._audit_task)(task, result)
                result.seconds.add(self._device.seconds)
                result.notes += self._device.notes
                self._device.seconds, self._device.notes = Seconds(), []
                self._pass(self._encoded, result)

    def _encode_task(self, task: Task, result: TaskResult) -> None:
        size, inputs = self._device.batch_size(task.features), self._inputs(task, result)
        producers: list[Producer] = []
        while batch := [item for _, item in zip(range(size), inputs, strict=False)]:
            keys = np.array([task.jobs[number].key for number, _ in batch], KEY)
            columns = [list(column) for column in zip(*(arrays for _, arrays in batch), strict=True)]
            producers = producers or self._runner.choose(task.features, columns, task.losses)
            encoded = list(map(self._runner.encode, task.features, columns, producers))
            self._pass(self._encoded, (keys, encoded, producers))

    def _audit_task(self, task: Task, result: TaskResult) -> None:
        assert task.audited is not None
        (feature,) = task.features
        with self._device.briefly():
            for number, (value,) in self._inputs(task, result):
                row = task.audited[number : number + 1]
                result.findings.append(self._runner.audit(feature, task.jobs[number].key, value, row))

    def _write(self) -> None:
        while True:
            task, seconds = self._take(self._encoded), Seconds()
            features = task.features if task.audited is None else ()
            with ExitStack() as open_shards:
                shards = [open_shards.enter_context(feature.stored.new_shard()) for feature in features]
                while not isinstance(item := self._take(self._encoded), TaskResult):
                    keys, encoded, producers = item
                    for feature, shard, batches in zip(features, shards, encoded, strict=True):
                        for batch in batches:
                            rows, spent = batch.wait()
                            started = time.perf_counter()
                            shard.append(keys[batch.span], rows)
                            seconds.add({feature.asset: spent, "write": time.perf_counter() - started})
                for place, shard in enumerate(shards):
                    if len(shard.records):
                        record_producer(features[place].stored, shard.records, producers[place])
            item.records = {f.fingerprint: shard.records for f, shard in zip(features, shards, strict=True)}
            item.seconds.add(seconds)
            self._results.put(item)
