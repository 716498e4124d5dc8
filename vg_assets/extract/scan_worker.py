"""The worker that decodes each file once, stores its samples, and works out shots, bars and scores from them."""

from concurrent.futures import Future
from typing import Any, Literal, NamedTuple

from vg_assets.extract.footage_worker import FootageWorker
from vg_assets.extract.tasks import Source
from vg_assets.footage.samples import SAMPLE, SCAN_VERSION
from vg_assets.media.requests import Probe, check_picture
from vg_assets.store.disk import sync

SLOWEST_PIXELS_PER_SECOND = 5e6
"""A scan's deadline is longer by its pixels at this rate: hours of a still screen make only a small file."""
Question = Literal["shots", "bars", "scores"]


class ScanJob(NamedTuple):
    ledger: str
    keys: list[str]
    source: Source
    content: str
    probe: Probe | None
    """The whole file's, if the driver has it."""
    question: Question
    spans: list[tuple[float, float]]


class ScanWorker(FootageWorker):
    def start(self, job: ScanJob) -> Future:
        return self._readers.submit(self._answer, job)

    def _answer(self, job: ScanJob) -> list[dict[str, Any]]:
        file = self._store.root / f"scans-{SCAN_VERSION}" / job.content[:2] / job.content
        size = file.stat().st_size if file.exists() else 0
        if not size or size % SAMPLE.itemsize:
            probe = job.probe or self._readers.read("probe", job.source, (None, None))
            check_picture(probe)
            seconds = probe.frames * probe.width * probe.height / SLOWEST_PIXELS_PER_SECOND
            with self._store.staging() as staging:
                self._readers.read("scan", job.source, probe, staging / "scan", more_seconds=seconds)
                sync(staging / "scan")
                file.parent.mkdir(parents=True, exist_ok=True)
                (staging / "scan").replace(file)
        return self._readers.read("ask_scan", job.source, file, job.question, job.spans)
