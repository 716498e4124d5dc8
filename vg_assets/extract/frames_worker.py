"""The workers that show a few frames of each row to a captioner, or to a user's own score."""

import gc
import sys
import threading
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from vg_assets.encoders.weights import Checkpoint, find_weights
from vg_assets.errors import VgAssetsError
from vg_assets.extract.footage_worker import FootageWorker
from vg_assets.extract.tasks import ClipJob, Source, WorkerConfig
from vg_assets.footage.endpoint_captioner import EndpointCaptioner
from vg_assets.footage.settings import CaptionerSettings, score_class
from vg_assets.media.requests import FramesByTime

CAPTIONER_FILES = Checkpoint(
    needs=("config.json", "*.safetensors"), extras=("*.json", "*.txt", "*.jinja", "*.model")
)


class LocalModel(NamedTuple):
    settings: CaptionerSettings
    weight_hashes: list[str]


class FramesJob(NamedTuple):
    ledger: str
    keys: list[str]
    id: str
    clip: ClipJob
    request: FramesByTime
    model: Any
    """A score's `module:Class`, a LocalModel or an endpoint's settings. All the jobs of one worker have the same."""

    @property
    def source(self) -> Source:
        return self.clip.source


class _FramesWorker(FootageWorker):
    """Decoders run ahead of the model by a few rows, however large a task is."""

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        self._threads: ThreadPoolExecutor | None = None
        self._model: Any = None

    def load(self, model: Any) -> int:
        """Sets `_model`, and gives how many rows may be under way at once."""
        raise NotImplementedError

    def look(self, job: FramesJob, frames: np.ndarray) -> dict[str, Any]:
        raise NotImplementedError

    def start(self, job: FramesJob) -> Future:
        self._threads = self._threads or ThreadPoolExecutor(self.load(job.model), "frames")
        return self._threads.submit(self._run, job)

    def _run(self, job: FramesJob) -> list[dict[str, Any]]:
        (frames,), _ = self._readers.decode([job.clip], [job.request])(0)
        return [self.look(job, frames)]

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
        super().close()


class EndpointWorker(_FramesWorker):
    def smallest_task(self) -> int:
        return 16

    def load(self, model: CaptionerSettings) -> int:
        self._model = EndpointCaptioner(model)
        return model.concurrency

    def look(self, job: FramesJob, frames: np.ndarray) -> dict[str, Any]:
        return {"caption": self._model(frames)}

    def close(self) -> None:
        if self._model:
            self._model.close()
        super().close()


class _DeviceWorker(_FramesWorker):
    uses_gpu = True

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        self._device = threading.Lock()

    def smallest_task(self) -> int:
        return 1

    def look(self, job: FramesJob, frames: np.ndarray) -> dict[str, Any]:
        with self._device:
            return self.look_alone(job, frames)

    def look_alone(self, job: FramesJob, frames: np.ndarray) -> dict[str, Any]:
        raise NotImplementedError

    def close(self) -> None:
        """The encoders come next, perhaps in this process, and need the GPU's memory."""
        super().close()
        self._model = None
        gc.collect()
        if (torch := sys.modules.get("torch")) and self._config.device != "cpu":
            torch.cuda.empty_cache()


class CaptionWorker(_DeviceWorker):
    def load(self, model: LocalModel) -> int:
        from vg_assets.footage.local_captioner import LocalCaptioner

        weights = find_weights(model.settings.model, CAPTIONER_FILES)
        if self._store.weight_hashes(weights.files) != model.weight_hashes:
            raise VgAssetsError(
                f"A worker has other files for the captioner in {weights.path} than the driver has."
            )
        self._model = LocalCaptioner(model.settings, weights.path, self._config.device)
        return self._config.decoders + 1

    def look_alone(self, job: FramesJob, frames: np.ndarray) -> dict[str, Any]:
        return {"caption": self._model(frames)}


class ScoreWorker(_DeviceWorker):
    def load(self, model: str) -> int:
        kind = score_class(model)
        try:
            self._model = kind(self._config.device)
        except Exception as error:
            raise VgAssetsError(f"The score {model} cannot start: {_described(error)}") from error
        return self._config.decoders + 1

    def look_alone(self, job: FramesJob, frames: np.ndarray) -> dict[str, Any]:
        try:
            return {"score": float(self._model(frames))}
        except Exception as error:
            raise VgAssetsError(
                f"The score {job.model} failed on the row {job.id}: {_described(error)}"
            ) from error


def _described(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"
