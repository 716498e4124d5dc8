"""Workers and encoders that a test can watch, hold and kill from another process, through files."""

import os
import pickle
import signal
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from vg_assets.errors import VgAssetsError
from vg_assets.extract.backlog import Backlog, Pace
from vg_assets.extract.dispatch import dispatch
from vg_assets.extract.tasks import Source, TaskResult
from vg_assets.layouts.layout import TEXT
from vg_assets.sources.local import is_settled
from vg_assets_tests import toys
from vg_assets_tests.project import Project, assert_same_set

PATIENCE_SECONDS = 120
NODE = "VG_ASSETS_TEST_NODE"
"""In a Ray worker's environment, its node's name."""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.05)
    return found


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


class Stage(NamedTuple):
    """A folder in which workers sign by process id, and wait until the test lets them go on."""

    folder: Path

    def sign(self, what):
        with (self.folder / what).open("a") as file:
            file.write(f"{os.getpid()}\n")

    def signed(self, what):
        file = self.folder / what
        return list(map(int, file.read_text().split())) if file.exists() else []

    def hold(self):
        if not self.signed("released"):
            self.sign("held")
            wait_until(lambda: self.signed("released"))

    def held(self, count, after=0):
        """The processes of the first `count` workers to be held, or of those that follow `after` others."""
        wait_until(lambda: len(self.signed("held")) >= after + count)
        return list(map(psutil.Process, self.signed("held")[after : after + count]))

    @contextmanager
    def running(self, work, *arguments):
        """Do `work` beside the block, at whose end the workers are released. Gives a future of its result."""
        future = Future()

        def run():
            try:
                future.set_result(work(*arguments))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        try:
            yield future
        finally:
            self.sign("released")
            future.result(PATIENCE_SECONDS)


@dataclass(frozen=True, kw_only=True)
class HeldClip(toys.Clip):
    """Each worker encodes one batch, and is held at the next."""

    stage: str

    def load(self, runtime):
        if runtime.precision == "default":  # the audit's is float32
            Stage(Path(self.stage)).sign("loaded")
        return super().load(runtime)

    def encode(self, model, batch):
        stage = Stage(Path(self.stage))
        if os.getpid() in stage.signed("encoded"):
            stage.hold()
        stage.sign("encoded")
        return super().encode(model, batch)


@dataclass(frozen=True, kw_only=True)
class DeadlyText(toys.Text):
    def compute(self, batch):
        if "caption 2" in batch:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().compute(batch)


def held_project(folder, clips=12, **compute):
    """Its text is encoded and its clips are indexed already, which spares starting workers for those."""
    project = Project(folder)
    project.add_clips(clips)
    (build := project.plan()).encode((TEXT,))
    wait_until(lambda: all(map(is_settled, build.tables.source.rows["stamp"])))
    assert len(build.tables.selected.rows) == clips
    project.compute |= compute
    project.dataset["encoders"]["clip_features"] = {"encoder": f"{__name__}:HeldClip", "stage": str(folder)}
    return project, Stage(folder)


def watch_traffic(monkeypatch):
    """Gives a list that fills with (worker, task, the bytes of its result)."""
    seen, note = [], Pace.note

    def watched(pace, task, result, seconds):
        seen.append((pace, task, len(pickle.dumps(result))))
        note(pace, task, result, seconds)

    monkeypatch.setattr(Pace, "note", watched)
    return seen


def assert_two_workers_match_one(folder, models, monkeypatch, **compute):
    """With the real networks. Both workers must take part, and their results be too small to hold the rows."""
    one, two = (Project(folder / name, models=models, duration=1, encoders={}) for name in ("one", "two"))
    one.add_clips(6)
    two.add_clips(6)
    two.compute |= compute
    computed = one.build()
    traffic = watch_traffic(monkeypatch)
    assert two.build() == computed
    assert len(two.table()) == 6
    assert_same_set(two, one, atol=1e-5)
    media = [each for each in traffic if len(each[1].features) > 1]
    assert len({worker for worker, _, _ in media}) == 2
    for _, task, result_bytes in media:
        rows_bytes = len(task.jobs) * sum(
            t.row_bytes for f in task.features for t in f.stored.tensors.values()
        )
        assert result_bytes < 1500 + 250 * len(task.jobs) < rows_bytes


def stop_command(project, stage, number, workers):
    """Signal `vg-assets build` while its workers encode. Gives its exit code and output once all have gone."""
    with (project.folder / "output.txt").open("w+") as output:
        driver = project.popen("build", stdout=output, stderr=output)
        try:
            wait_until(lambda: len(stage.signed("held")) >= workers or driver.poll() is not None)
            assert driver.poll() is None, Path(output.name).read_text()
            held = stage.held(workers)
            family = {*held, *psutil.Process(driver.pid).children(recursive=True)}
            for worker in held:
                assert worker.children(recursive=True), "its decoders"
                family.update(worker.children(recursive=True))
            driver.send_signal(number)
            code = driver.wait(PATIENCE_SECONDS)
            deadline = time.monotonic() + PATIENCE_SECONDS / 6  # well before a held worker gives up by itself
            wait_until(lambda: all(map(is_gone, family)) or time.monotonic() > deadline)
            assert [process for process in family if not is_gone(process)] == []
        finally:
            driver.kill()
            stage.sign("released")
        return code, Path(output.name).read_text()


class Errand(NamedTuple):
    number: int
    stage: Stage | None = None
    fault: str = ""
    source: Source | None = None


class Done(NamedTuple):
    number: int
    pid: int
    config: object
    node: str


class ErrandWorker:
    """Starts at once, since it needs no torch. Its results say who did each job."""

    uses_gpu = True

    def __init__(self, config):
        self._config, self._open = config, deque()

    def smallest_task(self):
        return 1

    def enqueue(self, task):
        self._open.append(task)

    def collect(self):
        return TaskResult(findings=list(map(self._run, self._open.popleft().jobs)))

    def _run(self, job):
        if job.fault:
            raise VgAssetsError(job.fault)
        if job.stage:
            job.stage.hold()
        return Done(job.number, os.getpid(), self._config, os.environ.get(NODE, ""))

    def close(self):
        pass


def run_errands(pool, jobs, most_workers=99):
    """Gives what was done and what failed, having checked that each job is in one of them, once."""
    done, failed = [], []
    with closing(dispatch(Backlog([((), jobs)], len(jobs)), pool, most_workers=most_workers)) as events:
        for _, result in events:
            done += result.findings
            failed += result.failures
    numbers = [each.number for each in done] + [each.job.number for each in failed]
    assert sorted(numbers) == [job.number for job in jobs]
    return done, failed


def errands(count, stage=None, source=None, faults=None):
    return [Errand(number, stage, (faults or {}).get(number, ""), source) for number in range(count)]
