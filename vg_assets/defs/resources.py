"""The GPUs, the models and the store. Their defaults come from the config; a run's launchpad can change them."""

from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field, create_model

from vg_assets.config import Config, validate
from vg_assets.defs.instance import claimed_run
from vg_assets.errors import VgAssetsError, nearest
from vg_assets.extract.compute import Compute
from vg_assets.pipeline.build import Build
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.stages.split import Split
from vg_assets.store.store import Store


class GpuResource(dg.ConfigurableResource):
    """Where and how the encoders run: CUDA where there is one, else the CPU."""

    precision: str = Field(description="`default` is the fast path; `float32` is the plain one.")
    devices: list[str] | None = Field(description="Such as cuda:0. By default, every visible GPU.")
    workers: int | None = Field(description="By default, one for each device.")
    ray: str | None = Field(description="The address of a Ray cluster to run the workers on.")
    batch_size: int | None = Field(description="By default each encoder's own. Halved when memory runs out.")
    decode_workers: int | None = Field(description="For each worker. By default, its share of the cores.")
    decode_timeout_seconds: float = Field(description="A clip gets this long, and 1 s more for each MB.")


class ModelsResource(dg.ConfigurableResource):
    """Where each dataset's checkpoints come from."""

    sources: dict[str, str] = Field(
        description="By DATASET.MODEL, or DATASET.encoders.ASSET: a hub id, or an absolute path."
    )


class StoreResource(dg.ConfigurableResource):
    """The folder that holds the shards and the published versions."""

    output: str
    allow_shrink: bool = Field(False, description="Publish a set that lost more than max_shrink of its rows.")


@dataclass
class Builds:
    """Gives the steps of a run one build of their split, so that its sources are read once."""

    gpu: GpuResource
    models: ModelsResource
    store: StoreResource
    until_run_ends: ExitStack
    _builds: dict[tuple[str, str], Build] = field(default_factory=dict)

    def of(self, config: Config, name: str, split: str, run_id: str) -> Build:
        if (name, split) not in self._builds:
            compute = validate(Compute, config.compute.model_dump() | self.gpu.model_dump(), "vg_gpu")
            store = Store(config.path.parent / Path(self.store.output).expanduser())
            chosen = Split(config.path, name, self._dataset(config, name), split, store, compute)
            (build := Build(chosen, run_id=run_id, allow_shrink=self.store.allow_shrink)).begin()
            self.until_run_ends.enter_context(store.in_run())
            self._builds[name, split] = build
        return self._builds[name, split]

    def _dataset(self, config: Config, name: str) -> DatasetConfig:
        configured, changed = _sources(config), {}
        for key, source in self.models.sources.items():
            if key not in configured:
                raise VgAssetsError(f"vg_models has no source {key!r}. {nearest(key, configured)}")
            if key.startswith(f"{name}.") and source != configured[key]:
                changed[key.removeprefix(f"{name}.")] = source
        dataset = config.datasets[name]
        return dataset.model_copy(update={"models": dataset.models | changed}) if changed else dataset


# Not a ConfigurableResource: one nested in another keeps its defaults, whatever the run's config says.
@dg.resource(required_resource_keys={"vg_gpu", "vg_models", "vg_store"})
def _builds(context: dg.InitResourceContext) -> Iterator[Builds]:
    instance, run, given = context.instance, context.run, context.resources
    with claimed_run(instance, run.run_id) if instance and run else nullcontext(), ExitStack() as locks:
        yield Builds(given.vg_gpu, given.vg_models, given.vg_store, locks)


def _sources(config: Config) -> dict[str, str]:
    return {
        f"{name}.{model}": source
        for name, dataset in config.datasets.items()
        for model, source in dataset.model_sources().items()
    }


def _with_defaults(resource: Any, values: dict[str, Any]) -> Any:
    """A setting that a run leaves out takes its class's default, so the config's values must be those."""
    settings: dict[str, Any] = {
        name: (
            resource.model_fields[name].annotation,
            Field(value, description=resource.model_fields[name].description),
        )
        for name, value in values.items()
    }
    return create_model(resource.__name__, __base__=resource, __doc__=resource.__doc__, **settings)()


def resources_of(config: Config) -> dict[str, Any]:
    return {
        "vg_gpu": _with_defaults(
            GpuResource, config.compute.model_dump(include=set(GpuResource.model_fields))
        ),
        "vg_models": ModelsResource(sources=_sources(config)),
        "vg_store": _with_defaults(StoreResource, {"output": str(config.output)}),
        "vg_builds": _builds,
    }
