"""One worker's device: its loaded models, its batch sizes, and the copies to and from it."""

import gc
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from vg_assets.encoders.networks.cards import card_name, require_supported
from vg_assets.encoders.spec import ComputePath, EncoderSpec, Precision, Runtime
from vg_assets.errors import VgAssetsError
from vg_assets.extract.child import ordinary_memory
from vg_assets.extract.tasks import CaptionedClip, Feature, Seconds, WorkerConfig
from vg_assets.extract.tf32 import tf32
from vg_assets.store.blocks import Rows

CPU_TEXT_BATCH = 32
Wait = Callable[[], tuple[Rows, float]]


def local_spec(spec: EncoderSpec) -> EncoderSpec:
    """The spec with its weights as this machine has them. Hub files lie in each machine's own cache."""
    source, others = spec.weights.source, {name: other.source for name, other in spec.weights.others}
    return replace(spec, weights=spec.locate(source, others)) if source else spec


@dataclass(frozen=True)
class Encoded:
    """A `span` of the inputs on its way to host memory. `wait` gives its rows and the seconds that they took."""

    span: slice
    wait: Wait


class Device:
    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self.is_gpu = config.device.startswith("cuda")
        if self.is_gpu:
            require_supported(config.device)
        self.card = card_name(config.device)
        self._models: dict[tuple[Any, ...], Any] = {}
        self._batch_limits: dict[str, int] = {}
        self._upload = torch.cuda.Stream(config.device) if self.is_gpu else None
        self.seconds = Seconds()
        self.notes: list[str] = []

    def bind_thread(self) -> None:
        """Every new thread starts on GPU 0, and its first CUDA call would take memory there for a context."""
        if self.is_gpu:
            torch.cuda.set_device(self._config.device)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Set up the calling thread to run models. TF32 is off, so that float32 means float32."""
        self.bind_thread()
        torch.set_num_threads(min(self._config.cores, 4) if self.is_gpu else self._config.cores)
        with tf32(allowed=False), torch.inference_mode():
            yield

    def allocate(self, size: int) -> np.ndarray:
        """Memory for decoded frames: pinned on a GPU, so that the upload overlaps the encoders."""
        if not self.is_gpu:
            return ordinary_memory(size)
        with torch.cuda.device(self._config.device):
            return torch.empty(size, dtype=torch.uint8, pin_memory=True).numpy()

    def batch_size(self, features: tuple[Feature, ...]) -> int:
        if self._config.batch_size:
            return self._config.batch_size
        if self.is_gpu:
            return min(feature.spec.batch_size for feature in features)
        return 1 if features[0].spec.request() else CPU_TEXT_BATCH

    def model(self, feature: Feature, precision: Precision, path: ComputePath | None = None) -> Any:
        runtime = Runtime(self._config.device, precision, path)
        name = (type(feature.spec).load, feature.weight_hashes, precision, runtime.reduced, runtime.fused)
        if name not in self._models:
            started = time.perf_counter()
            spec = local_spec(feature.spec)
            model = self._with_room(feature, lambda: spec.load(runtime), spare=None)
            if tuple(feature.stored.store.weight_hashes(spec.weights.files)) != feature.weight_hashes:
                raise VgAssetsError(f"{spec.weights.path} changed during the build. Build again.")
            self._models[name] = model
            self.seconds["load"] += time.perf_counter() - started
        return self._models[name]

    @contextmanager
    def briefly(self) -> Iterator[None]:
        """The models that the block loads are unloaded at its end."""
        before = set(self._models)
        yield
        self.unload(keep=before)

    def unload(self, keep: Collection[tuple[Any, ...]] = ()) -> None:
        self._models = {name: model for name, model in self._models.items() if name in keep}
        if self.is_gpu:
            gc.collect()
            torch.cuda.empty_cache()

    def encode(
        self, feature: Feature, inputs: list[Any], precision: Precision, path: ComputePath | None = None
    ) -> list[Encoded]:
        """Start encoding, in as many batches as memory calls for. `inputs` must live until they are done."""
        model = self.model(feature, precision, path)
        batches, done = [], 0
        while done < len(inputs):
            span = slice(done, done + self._batch_limits.get(feature.fingerprint, len(inputs)))
            start, count = partial(self._start, feature.spec, model, inputs[span]), len(inputs[span])
            try:
                batches.append(
                    Encoded(span, start() if count > 1 else self._with_room(feature, start, model))
                )
                done += count
            except torch.OutOfMemoryError:
                self._batch_limits[feature.fingerprint] = count // 2
                self.notes.append(f"{feature.asset} ran out of GPU memory; its batch is now {count // 2}.")
        return batches

    def _with_room(self, feature: Feature, action: Callable[[], Any], spare: Any) -> Any:
        """The last resort when memory runs out: try once more with every other model unloaded."""
        for last_try in (False, True):
            try:
                return action()
            except torch.OutOfMemoryError as error:
                if last_try:
                    raise VgAssetsError(
                        f"{feature.asset} does not fit in the memory of {self._config.device} even one row at a "
                        "time. Stop what else uses that GPU, or choose a smaller size or duration."
                    ) from error
            self.unload(keep=[name for name, model in self._models.items() if model is spare])
        raise AssertionError("unreachable")

    def _start(self, spec: EncoderSpec, model: Any, inputs: list[Any]) -> Wait:
        batch = self._batch(inputs)
        if not self.is_gpu:
            started = time.perf_counter()
            rows = {name: value.contiguous().numpy() for name, value in spec.encode(model, batch).items()}
            seconds = time.perf_counter() - started
            return lambda: (rows, seconds)
        begin, end = (torch.cuda.Event(enable_timing=True, blocking=True) for _ in range(2))
        begin.record()
        host = {
            name: torch.empty(value.shape, dtype=value.dtype, pin_memory=True).copy_(value, non_blocking=True)
            for name, value in spec.encode(model, batch).items()
        }
        end.record()

        def wait(_alive: list[Any] = inputs) -> tuple[Rows, float]:
            end.synchronize()
            return {name: value.numpy() for name, value in host.items()}, begin.elapsed_time(end) / 1000

        return wait

    def _batch(self, inputs: list[Any]) -> Any:
        if isinstance(inputs[0], CaptionedClip):
            return [each.caption for each in inputs], self._stack([each.array for each in inputs])
        return inputs if isinstance(inputs[0], str) else self._stack(inputs)

    def _stack(self, arrays: list[np.ndarray]) -> torch.Tensor:
        if self._upload is None:
            return torch.from_numpy(np.stack(arrays))
        sources = [torch.from_numpy(array) for array in arrays]
        with torch.cuda.stream(self._upload):
            batch = sources[0].new_empty((len(sources), *sources[0].shape), device=self._config.device)
            for row, source in zip(batch, sources, strict=True):
                row.copy_(source, non_blocking=True)
        compute = torch.cuda.current_stream()
        compute.wait_stream(self._upload)
        batch.record_stream(compute)
        return batch
