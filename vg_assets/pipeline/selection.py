"""The splits that a command's arguments name."""

from collections.abc import Sequence

from vg_assets.config import Config
from vg_assets.errors import VgAssetsError, nearest
from vg_assets.stages.read import split_names
from vg_assets.store.store import Store


def choose_splits(config: Config, dataset: str | None, splits: Sequence[str] | None) -> list[tuple[str, str]]:
    """Each as its dataset's name and its own. By default, all of them."""
    store = Store(config.output).open()
    every = [
        (name, split) for name, each in config.select(dataset).items() for split in split_names(each, store)
    ]
    known = list(dict.fromkeys(split for _, split in every))
    for split in splits or ():
        if split not in known:
            raise VgAssetsError(f"There is no split {split!r}. {nearest(split, known)}")
    return [(name, split) for name, split in every if not splits or split in splits]
