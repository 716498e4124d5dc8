"""The driver alone, against workers that are objects in this process."""

import threading
import time
from collections import Counter
from contextlib import closing
from random import Random
from types import SimpleNamespace

import pytest

from vg_assets.errors import Reason, VgAssetsError
from vg_assets.extract import dispatch as driver
from vg_assets.extract.backlog import LARGEST_TASK, Backlog, Pace
from vg_assets.extract.pools import WorkerLost, WorkerPool, WorkerRefused
from vg_assets.extract.tasks import Seconds, Task, TaskResult
from vg_assets_tests.extract.stage import ErrandWorker, errands, run_errands, wait_until

AUDIO, VIDEO = ((SimpleNamespace(asset=name, fingerprint=name),) for name in ("audio", "video"))


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(driver, "LOOK_SECONDS", 0.01)


class Fake(ErrandWorker):
    def __init__(self, number, before):
        super().__init__(number)
        self.number, self.closed, self._before = number, threading.Event(), before

    @property
    def jobs(self):
        return [job.number for task in self._open for job in task.jobs]

    def call(self, method, *arguments):
        self._before(self, method)
        return getattr(self, method)(*arguments)

    def close(self):
        self.closed.set()


class FakePool(WorkerPool):
    """`before(worker, method)` runs ahead of each call, and may wait or raise."""

    def __init__(self, room, before=lambda worker, method: None):
        self.room, self._before, self.workers = room, before, []

    def size(self):
        return self.room

    def start(self, number):
        self.workers.append(worker := Fake(number, self._before))
        return worker


def by_worker(done):
    return Counter(each.config for each in done)


def wait_for_a_place(worker):
    worker.closed.wait()
    raise WorkerLost("killed")


def test_a_fast_worker_takes_what_a_slow_one_does_not():
    slow_has_work, fast_jobs = threading.Event(), set()

    def before(worker, method):
        if method == "collect" and worker.number == 0:
            slow_has_work.set()
            wait_until(lambda: len(fast_jobs) >= 198)
        elif method == "collect":
            slow_has_work.wait()
            fast_jobs.update(worker.jobs)

    done, _ = run_errands(FakePool(2, before), errands(200))
    assert by_worker(done) == {0: 2, 1: 198}


def test_a_worker_that_joins_gets_work():
    def before(worker, method):
        if method == "collect" and worker.number == 0:
            pool.room = 2
            wait_until(lambda: len(pool.workers) == 2 and hasattr(pool, "joined"))
        elif method == "collect":
            pool.joined = True

    done, _ = run_errands(pool := FakePool(1, before), errands(50))
    assert by_worker(done).keys() == {0, 1}


def test_a_pool_that_shrinks_is_not_filled_again():
    def before(worker, method):
        if method == "collect" and worker.number == 1:
            pool.room = 1
            raise WorkerLost("node gone")
        if method == "collect":
            wait_until(lambda: pool.room == 1)

    done, failed = run_errands(pool := FakePool(2, before), errands(50))
    assert (by_worker(done), failed, len(pool.workers)) == ({0: 50}, [], 2)


@pytest.mark.parametrize(("room", "most", "expected"), [(8, 1, 1), (3, 99, 3)])
def test_no_more_workers_start_than_are_wanted(room, most, expected):
    def before(worker, method):
        wait_until(lambda: len(pool.workers) >= expected)

    run_errands(pool := FakePool(room, before), errands(100), most)
    assert len(pool.workers) == expected


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("deadly", [{0}, {57}, {99}, {40, 41}, {3, 50, 98}])
def test_only_the_jobs_that_keep_killing_workers_are_rejected(workers, deadly):
    def before(worker, method):
        if method == "collect" and deadly & set(worker.jobs):
            raise WorkerLost("killed by SIGSEGV")

    _, failed = run_errands(pool := FakePool(workers, before), errands(100))
    assert {each.job.number for each in failed} == deadly
    assert {(each.reason, each.detail) for each in failed} == {
        (Reason.CRASHED, "a worker died on it 4 times (killed by SIGSEGV)")
    }
    assert len(pool.workers) <= workers + 4 * len(deadly)


@pytest.mark.parametrize("seed", range(10))
def test_every_job_has_one_result_wherever_workers_die(seed):
    random = Random(seed)

    def before(worker, method):
        if random.random() < 0.04:
            raise WorkerLost("by chance")

    done, _ = run_errands(pool := FakePool(1 + seed % 4, before), errands(500))
    assert len(done) > 490
    assert all(worker.closed.is_set() for worker in pool.workers)


def test_workers_that_died_idle_are_not_held_against_a_job():
    """A node of eight GPUs is lost near the end, when one of them has the last job."""
    idle, dead = set(), []

    def before(worker, method):
        idle.add(worker)
        if method == "collect" and not dead:
            wait_until(lambda: len(idle) == 8)
            dead.extend(pool.workers)
        if worker in dead:
            raise WorkerLost("node gone")

    done, _ = run_errands(pool := FakePool(8, before), errands(1))
    assert len(done) == 1


@pytest.mark.parametrize("dies_in", ["smallest_task", "collect"])
def test_workers_that_always_die_stop_the_build_soon(dies_in):
    def before(worker, method):
        if method == dies_in:
            raise WorkerLost("killed by SIGKILL")

    with pytest.raises(VgAssetsError, match=r"worker \d died 8 times in a row \(killed by SIGKILL\)"):
        run_errands(pool := FakePool(2, before), errands(10_000))
    assert len(pool.workers) == 16


def test_one_bad_device_is_given_up_and_the_rest_go_on(caplog):
    def before(worker, method):
        if worker.number == 0:
            raise WorkerLost("killed by SIGBUS")
        wait_until(lambda: "worker 0 died 8 times" in caplog.text)

    done, _ = run_errands(FakePool(2, before), errands(30))
    assert by_worker(done) == {1: 30}


def test_a_refused_worker_gives_its_task_back_and_is_named(caplog):
    def before(worker, method):
        if worker.number == 0 and method == "enqueue":
            pool.room = 1
            raise WorkerRefused("node-a cannot see the media")
        if method == "collect":
            wait_until(lambda: pool.room == 1)

    done, _ = run_errands(pool := FakePool(2, before), errands(30))
    assert by_worker(done) == {1: 30}
    assert "Refused: node-a cannot see the media." in caplog.text


def test_workers_that_wait_for_a_place_do_not_hold_up_the_end():
    def before(worker, method):
        if worker.number:
            wait_for_a_place(worker)
        wait_until(lambda: len(pool.workers) == 4)

    done, _ = run_errands(pool := FakePool(4, before), errands(30))
    assert by_worker(done) == {0: 30}
    assert [worker.closed.is_set() for worker in pool.workers] == [True] * 4


def test_the_wait_for_a_first_worker_is_reported_and_ends(monkeypatch, caplog):
    monkeypatch.setattr(driver, "REMIND_SECONDS", 0)
    monkeypatch.setattr(driver, "LONGEST_WAIT_SECONDS", 0.5)
    with pytest.raises(VgAssetsError, match="No worker has started"):
        run_errands(pool := FakePool(1, lambda worker, method: wait_for_a_place(worker)), errands(3))
    assert "No worker has started" in caplog.text
    assert pool.workers[0].closed.is_set()


def test_an_error_is_not_retried_and_stops_every_worker():
    with pytest.raises(VgAssetsError, match=r"^bad weights$"):
        run_errands(pool := FakePool(3), errands(100, faults={50: "bad weights"}))
    assert len(pool.workers) <= 3
    assert all(worker.closed.is_set() for worker in pool.workers)


def test_closing_stops_a_worker_that_is_still_being_made():
    making = threading.Event()

    class SlowPool(FakePool):
        def start(self, number):
            if number:
                making.set()
                time.sleep(0.2)
            return super().start(number)

    pool = SlowPool(2, lambda worker, method: making.wait())
    with closing(driver.dispatch(Backlog([((), errands(99))], 99), pool, most_workers=2)) as events:
        next(events)
    assert [worker.closed.is_set() for worker in pool.workers] == [True, True]


def paced(pace, features, encoder_seconds, seconds_of, rounds=12):
    """The sizes of a worker's tasks, where a task of n jobs takes `seconds_of(n)`."""
    backlog, sizes = Backlog([(features, range(10**7))], 10**7), []
    for _ in range(rounds):
        task = backlog.take(pace, idle=True)
        sizes.append(count := len(task.jobs))
        pace.note(
            task, TaskResult(seconds=Seconds({features[0].asset: encoder_seconds * count})), seconds_of(count)
        )
    return sizes


@pytest.mark.parametrize(
    ("encoder_seconds", "seconds_of", "settles_at"),
    [
        pytest.param(0.125, lambda n: n / 8, 160, id="20 s of a GPU"),
        pytest.param(5, lambda n: 5 * n, 4, id="slow encoders lower the floor"),
        pytest.param(600, lambda n: 600 * n, 1, id="one at least"),
        pytest.param(0.125, lambda n: 60, 16, id="slow decoders do not"),
        pytest.param(0, lambda n: 0, LARGEST_TASK, id="no time at all"),
    ],
)
def test_task_sizes_settle(encoder_seconds, seconds_of, settles_at):
    sizes = paced(Pace(16), VIDEO, encoder_seconds, seconds_of)
    assert (sizes[0], sizes[-2:]) == (16, [settles_at] * 2)


def test_a_cheap_kind_of_task_does_not_size_a_costly_one():
    pace = Pace(16)
    assert paced(pace, AUDIO, 0.001, lambda n: n / 1000)[-1] == LARGEST_TASK
    assert paced(pace, VIDEO, 1, lambda n: n, rounds=2) == [16, 20]


def test_tasks_shrink_near_the_end_where_there_are_several_workers():
    backlog, pace, sizes = Backlog([((), range(5000))], 5000), Pace(4), []
    backlog.workers = 8
    pace.note(Task((), [0] * 1000), TaskResult(), 1)
    while task := backlog.take(pace, idle=False):
        sizes.append(len(task.jobs))
    assert sizes == sorted(sizes, reverse=True)
    assert (sum(sizes), sizes[0], sizes[-8]) == (5000, 5000 // 32, 4)
