"""The GPUs, the models and the store. Their defaults come from the config; a run's launchpad can change them."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field, PrivateAttr

from vg_assets.config import Config
from vg_assets.defs.instance import claimed_run
from vg_assets.extract.compute import Compute
from vg_assets.pipeline.build import Build
from vg_assets.recipes.dataset import Dataset
from vg_assets.store.store import Store


class GpuResource(dg.ConfigurableResource):
    """Where and how the encoders run: CUDA where there is one, else the CPU."""

    precision: str = Field("default", description="`default` is the fast path; `float32` is the plain one.")
    devices: list[str] | None = Field(None, description="Such as cuda:0. By default, every visible GPU.")
    workers: int | None = Field(None, description="By default, one for each device.")
    ray: str | None = Field(None, description="The address of a Ray cluster to run the workers on.")
    batch_size: int | None = Field(
        None, description="By default each encoder's own. Halved when memory runs out."
    )
    decode_workers: int | None = Field(
        None, description="For each worker. By default, its share of the cores."
    )
    decode_timeout_seconds: float = Field(description="A clip gets this long, and 1 s more for each MB.")


class ModelsResource(dg.ConfigurableResource):
    """Where each dataset's checkpoints come from."""

    sources: dict[str, str] = Field(
        description="DATASET.MODEL, or DATASET.encoders.ASSET: a hub id, or an absolute path."
    )


class StoreResource(dg.ConfigurableResource):
    """The folder that holds the shards and the published versions."""

    output: str


class Builds(dg.ConfigurableResource):
    """Gives the steps of a run one shared view of their split, so that its sources are read once."""

    gpu: GpuResource
    models: ModelsResource
    store: StoreResource
    _builds: dict[tuple[str, str], Build] = PrivateAttr(default_factory=dict)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["Builds"]:
        instance, run = context.instance, context.run
        with claimed_run(instance, run.run_id) if instance and run else nullcontext():
            yield self
        self._builds.clear()

    def of(self, name: str, dataset: Dataset, split: str, run_id: str) -> Build:
        if (name, split) not in self._builds:
            changed = {
                model: source
                for model, configured in dataset.model_sources().items()
                if (source := self.models.sources.get(f"{name}.{model}", configured)) != configured
            }
            dataset = dataset.model_copy(update={"models": dataset.models | changed})
            compute = Compute(**{setting: getattr(self.gpu, setting) for setting in Compute.model_fields})
            store = Store(Path(self.store.output))
            self._builds[name, split] = Build(name, dataset, split, store, compute, run_id=run_id)
        return self._builds[name, split]


def resources_of(config: Config) -> dict[str, Any]:
    sources = {
        f"{name}.{model}": source
        for name, dataset in config.datasets.items()
        for model, source in dataset.model_sources().items()
    }
    parts: dict[str, Any] = {
        "gpu": GpuResource(**config.compute.model_dump()),
        "models": ModelsResource(sources=sources),
        "store": StoreResource(output=str(config.output)),
    }
    return {f"vg_{name}": part for name, part in {**parts, "builds": Builds(**parts)}.items()}
