"""What all the definitions of one dataset share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import dagster as dg

from vg_assets.config import Config, load_config
from vg_assets.defs.resources import Builds
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.build import Build
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.stages.read import known_splits
from vg_assets.stages.split import Split
from vg_assets.store.store import Store

GPU_POOL = "vg_assets_gpu"
Context = dg.AssetExecutionContext | dg.AssetCheckExecutionContext


def job_name(dataset: str) -> str:
    return f"build_{dataset}"


def explorer_url(*parts: str) -> dg.UrlMetadataValue:
    """From a dataset, a split and so on. It names no host, so that it works through any forwarded port."""
    return dg.MetadataValue.url("/".join(["/explore", *parts]))


def failure(context: Context, message: str) -> dg.Failure:
    """Dagster adds a stack trace to every failure, so the message also gets a line of its own in the log."""
    context.log.error(message)
    return dg.Failure(message, allow_retries=False)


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
    from_file: bool
    """False for a config that a program made, which its file may not describe."""

    @classmethod
    def of(cls, config: Config, name: str, *, from_file: bool) -> "Scope":
        splits = known_splits(config.datasets[name], Store(config.output))
        return cls(config, name, dg.StaticPartitionsDefinition(splits), from_file)

    @property
    def dataset(self) -> DatasetConfig:
        return self.config.datasets[self.name]

    @property
    def splits(self) -> list[str]:
        return list(self.partitions.get_partition_keys())

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.name, asset])

    def split_now(self, name: str) -> Split:
        """As a run that starts now would have it. A run reads the config file again, and a sensor does not."""
        config = load_config(self.config.path) if self.from_file else self.config
        dataset = config.select(self.name)[self.name]
        if dataset.splits and dataset.source_split(name) not in dataset.splits:
            raise VgAssetsError(f"{self.name} no longer has the split {name}. Reload the definitions.")
        return Split.of(config, self.name, name)

    @contextmanager
    def step(self, context: Context, builds: Builds, split: str = "") -> Iterator[Build]:
        """The run's build of a split, by default its own. What the pipeline logs goes to the run."""
        log, handler = logging.getLogger("vg_assets"), _ToRunLog(context)
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            if not (split or context.has_partition_key):
                raise VgAssetsError(f"Choose one of the splits of {self.name}: {', '.join(self.splits)}.")
            yield builds.of(self.config, self.name, split or context.partition_key, context.run.run_id)
        except VgAssetsError as error:
            raise failure(context, str(error)) from None
        finally:
            log.removeHandler(handler)
