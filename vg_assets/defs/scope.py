"""What all the definitions of one dataset share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import dagster as dg

from vg_assets.config import Config
from vg_assets.defs.resources import Builds
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.build import Build
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.stages.read import known_splits
from vg_assets.store.store import Store

GPU_POOL = "vg_assets_gpu"
Context = dg.AssetExecutionContext | dg.AssetCheckExecutionContext


def job_name(dataset: str) -> str:
    return f"build_{dataset}"


class _ToRunLog(logging.Handler):
    def __init__(self, context: Context) -> None:
        super().__init__(logging.INFO)
        self._run_log = context.log

    def emit(self, record: logging.LogRecord) -> None:
        self._run_log.log(record.levelno, record.getMessage())


@dataclass(frozen=True)
class Scope:
    config: Config
    name: str
    partitions: dg.StaticPartitionsDefinition

    @classmethod
    def of(cls, config: Config, name: str) -> "Scope":
        return cls(
            config,
            name,
            dg.StaticPartitionsDefinition(known_splits(config.datasets[name], Store(config.output))),
        )

    @property
    def dataset(self) -> DatasetConfig:
        return self.config.datasets[self.name]

    @property
    def splits(self) -> list[str]:
        return list(self.partitions.get_partition_keys())

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.name, asset])

    @contextmanager
    def step(self, context: Context, builds: Builds) -> Iterator[Build]:
        """The run's build of its split. What the pipeline logs goes to the run, and its errors are Failures."""
        log, handler = logging.getLogger("vg_assets"), _ToRunLog(context)
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            if not context.has_partition_key:
                raise VgAssetsError(f"Choose one of the splits of {self.name}: {', '.join(self.splits)}.")
            yield builds.of(self.config, self.name, context.partition_key, context.run.run_id)
        except VgAssetsError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        finally:
            log.removeHandler(handler)
