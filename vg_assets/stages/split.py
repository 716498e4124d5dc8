"""What a stage is told of the split that it works on."""

from dataclasses import dataclass
from pathlib import Path

from vg_assets.config import Config
from vg_assets.extract.compute import Compute
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.store.splits import SplitFolder
from vg_assets.store.store import Store


@dataclass(frozen=True)
class Split:
    config_file: Path
    dataset_name: str
    dataset: DatasetConfig
    name: str
    store: Store
    compute: Compute
    computes: bool = True
    """False for a command that only looks: it scans no video and writes no caption."""

    @classmethod
    def of(cls, config: Config, dataset: str, name: str) -> "Split":
        return cls(config.path, dataset, config.datasets[dataset], name, Store(config.output), config.compute)

    def __str__(self) -> str:
        return f"{self.dataset_name}/{self.name}"

    @property
    def folder(self) -> SplitFolder:
        return self.store.split(self.dataset_name, self.name)

    @property
    def exclude_file(self) -> Path:
        return Path(self.dataset.exclude or self.config_file.with_name(f"{self.dataset_name}.excluded.txt"))
