"""Keeps two configs from taking over each other's sets."""

from pathlib import Path

from vg_assets.config import load_config
from vg_assets.errors import VgAssetsError
from vg_assets.stages.split import Split
from vg_assets.store.disk import read_json, write_json


def _note(output: Path, dataset: str) -> Path:
    return output / dataset / ".config.json"


def other_owner(config_file: Path, output: Path, dataset: str) -> Path | None:
    """Another config that built this dataset last, and still describes it."""
    if (owner := read_json(_note(output, dataset))) is None or not (other := Path(owner)).is_file():
        return None
    if config_file.exists() and other.samefile(config_file):
        return None
    try:
        theirs = load_config(other)
    except VgAssetsError:  # it may be half edited
        return other
    return other if dataset in theirs.datasets and theirs.output == output.resolve() else None


def require_owner(split: Split) -> None:
    if other := other_owner(split.config_file, split.store.output, split.dataset_name):
        raise VgAssetsError(
            f"{split.folder.path.parent} is built by {other}, which has a dataset named {split.dataset_name!r} too. "
            f"In {split.config_file}, give the dataset another name or choose another `output`. "
            f"If this config replaces that one, delete {other.name}."
        )


def claim(split: Split) -> None:
    require_owner(split)
    if read_json(note := _note(split.store.output, split.dataset_name)) != str(split.config_file):
        write_json(note, str(split.config_file))
    split.folder.create()
