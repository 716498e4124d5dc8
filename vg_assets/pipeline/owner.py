"""Keeps two configs from taking over each other's sets."""

from pathlib import Path

from vg_assets.config import load_config
from vg_assets.errors import VgAssetsError
from vg_assets.stages.split import Split
from vg_assets.store.disk import read_json, write_json


def _note(split: Split) -> Path:
    return split.folder.path.parent / ".config.json"


def require_owner(split: Split) -> bool:
    """Raise if another config still describes this dataset. Returns whether this config built it last."""
    if (owner := read_json(_note(split))) is None or not (other := Path(owner)).is_file():
        return False
    if split.config_file.exists() and other.samefile(split.config_file):
        return True
    try:
        theirs = load_config(other)
        is_theirs = split.dataset_name in theirs.datasets and theirs.output == split.store.output.resolve()
    except VgAssetsError:  # it may be half edited
        is_theirs = True
    if is_theirs:
        raise VgAssetsError(
            f"{split.folder.path.parent} is built by {other}, which has a dataset named {split.dataset_name!r} too. "
            f"In {split.config_file}, give the dataset another name or choose another `output`. "
            f"If this config replaces that one, delete {other.name}."
        )
    return False


def claim(split: Split) -> None:
    if not require_owner(split):
        write_json(_note(split), str(split.config_file))
    split.folder.create()
