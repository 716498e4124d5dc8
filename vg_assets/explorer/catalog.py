"""Finds what an address names. Only the config's datasets can be found, and no path is made from a request."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request

from vg_assets.config import Config, load_config
from vg_assets.explorer.rows import VersionRows, version_rows
from vg_assets.sources.files import stamp
from vg_assets.stages.read import known_splits
from vg_assets.stages.split import Split
from vg_assets.store.splits import REPORT
from vg_assets.store.store import Store
from vg_assets.store.version import Version

ROOT = "/explore"


@lru_cache(maxsize=1)
def _config(file: Path, file_stamp: str) -> Config:
    return load_config(file)


def all_splits(request: Request) -> list[Split]:
    """Those that the config names now, and those of its datasets that were built under an earlier one."""
    file = request.app.state.config_file
    config = _config(file, stamp(str(file)))
    store = Store(config.output)
    built = [(folder.path.parent.name, folder.path.name) for folder in store.splits()]
    return [
        Split.of(config, name, split)
        for name, dataset in config.datasets.items()
        for split in dict.fromkeys([*known_splits(dataset, store), *(s for d, s in built if d == name)])
    ]


def find_split(request: Request) -> Split:
    wanted = f"{request.path_params['dataset']}/{request.path_params['split']}"
    if split := next((each for each in all_splits(request) if str(each) == wanted), None):
        return split
    raise HTTPException(404, f"The config has no split {wanted}.")


def find_version(split: Split, name: str) -> Version:
    if version := split.folder.named(name[:100]):
        return version
    raise HTTPException(404, f"{split} has no version {name}.")


def address(split: Split, version: Version | None = None) -> str:
    return quote(f"{ROOT}/{split}/{version.name}" if version else f"{ROOT}/{split}")


def report_file(split: Split, version: Version) -> Path:
    return split.folder.reports(version) / REPORT


@dataclass(frozen=True)
class Place:
    """One version of one split."""

    split: Split
    version: Version

    @classmethod
    def of(cls, request: Request) -> "Place":
        split = find_split(request)
        return cls(split, find_version(split, request.path_params["version"]))

    @property
    def address(self) -> str:
        return address(self.split, self.version)

    @cached_property
    def rows(self) -> VersionRows:
        return version_rows(self.version)
