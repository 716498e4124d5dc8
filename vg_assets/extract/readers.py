"""The processes that open users' media. One that hangs or crashes costs only its clip."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vg_assets.errors import Reason, Rejection, VgAssetsError
from vg_assets.extract.child import Allocate, Child, ChildDied, ordinary_memory, warm_up
from vg_assets.media.faults import machine_fault, transient_faults
from vg_assets.media.requests import Clip, Probe, Request
from vg_assets.sources.files import open_local
from vg_assets.store.disk import file_sha256

if TYPE_CHECKING:
    from vg_assets.extract.tasks import ClipJob, Cut, Source

SLOWEST_BYTES_PER_SECOND = 1e6
"""A large file's deadline is longer by its size at this rate."""


class MediaReader:
    """Runs in a child process, on one core, behind the process that feeds the GPU."""

    def __init__(self, downloads: Path) -> None:
        self._downloads = downloads
        os.nice(5)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)

    @contextmanager
    def _open(self, location: str, stamp: str) -> Iterator[Path]:
        """An error that nobody foresaw is a crash too: one odd file must not end a day's build."""
        with open_local(location, stamp, self._downloads) as path:
            try:
                with transient_faults():
                    yield path
            except (Rejection, VgAssetsError, OSError):
                raise
            except Exception as error:
                raise Rejection(Reason.CRASHED, f"the decoder raised {error!r:.300}") from None

    def content(self, location: str, stamp: str) -> str:
        with self._open(location, stamp) as path:
            return file_sha256(path)

    def probe(self, location: str, stamp: str, cut: "Cut") -> Probe:
        from vg_assets.media.probe import probe

        with self._open(location, stamp) as path:
            return probe(Clip(str(path), *cut))

    def decode(
        self,
        location: str,
        stamp: str,
        cut: "Cut",
        probe: Probe,
        requests: Sequence[Request],
        starts: list[int],
    ) -> tuple[list[list[np.ndarray] | Rejection], float]:
        from vg_assets.media.decode import decode_windows

        started = time.perf_counter()
        with self._open(location, stamp) as path:
            return decode_windows(
                Clip(str(path), *cut), probe, requests, starts
            ), time.perf_counter() - started

    def scan(self, location: str, stamp: str, probe: Probe, file: Path) -> None:
        from vg_assets.footage.scan import scan

        with file.open("wb") as samples, self._open(location, stamp) as path:
            samples.writelines(chunk.tobytes() for chunk in scan(str(path), probe))

    def ask_scan(self, location: str, stamp: str, file: Path, *question: Any) -> list[dict[str, Any]]:
        from vg_assets.footage.answers import answer

        return answer(file, *question)


class ReaderPool:
    """Threads that each watch over one MediaReader. Processes start only when there is work for them."""

    def __init__(self, size: int, downloads: Path, timeout_seconds: float) -> None:
        self._threads = ThreadPoolExecutor(size, "reader")
        self._downloads, self._timeout_seconds = downloads, timeout_seconds
        self._children: dict[int, Child] = {}
        self._closed = False

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        warm_up()
        return self._threads.submit(function, *arguments)

    def read(
        self,
        method: str,
        source: "Source",
        *arguments: Any,
        allocate: Allocate = ordinary_memory,
        more_seconds: float = 0,
    ) -> Any:
        """Call a MediaReader's method, from a function given to `submit`. Raises a Rejection."""
        thread = threading.get_ident()
        seconds = self._timeout_seconds + more_seconds + source.size / SLOWEST_BYTES_PER_SECOND
        try:
            if thread not in self._children:
                self._children[thread] = Child(MediaReader, self._downloads)
            if not self._closed:
                return self._children[thread].call(
                    method, source.location, source.stamp, *arguments, seconds=seconds, allocate=allocate
                )
        except ChildDied as died:
            del self._children[thread]
            if died.timed_out:
                raise Rejection(Reason.TIMEOUT, f"the decoder gave no answer in {seconds:.0f} s") from None
            raise Rejection(Reason.CRASHED, f"the decoder ended: {died}") from None
        except Exception as error:
            if fault := machine_fault(error):  # this process ran short, perhaps half way through an answer
                if child := self._children.pop(thread, None):
                    child.close()
                raise fault from None
            raise
        raise ChildDied(None)

    def decode(
        self, jobs: Sequence["ClipJob"], requests: Sequence[Request], allocate: Allocate = ordinary_memory
    ) -> Callable[[int], tuple[list[np.ndarray], float]]:
        """Start one pass for the windows of one clip.

        Gives a function of a job's number that waits for its arrays and its seconds, or raises a Rejection.
        """
        source, cut, probe = jobs[0].source, jobs[0].cut, jobs[0].probe
        starts = [job.first_sample for job in jobs]
        future = self.submit(
            lambda: self.read("decode", source, cut, probe, requests, starts, allocate=allocate)
        )

        def wait(number: int) -> tuple[list[np.ndarray], float]:
            windows, seconds = future.result()
            if isinstance(windows[number], Rejection):
                raise windows[number]
            return windows[number], seconds / len(jobs)

        return wait

    def close(self) -> None:
        self._closed = True
        for wait in (False, True):  # twice, for a child that was starting the first time
            self._threads.shutdown(wait=wait, cancel_futures=True)
            for child in list(self._children.values()):
                child.close()
