"""The arguments that several commands share, and the splits that they select."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vg_assets.errors import VgAssetsError, nearest

if TYPE_CHECKING:
    from vg_assets.config import Config

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", help="By default VG_ASSETS_CONFIG, or vg_assets.yaml in this folder."),
]
AnyDataset = Annotated[str | None, typer.Argument(metavar="[DATASET]", help="By default, every dataset.")]
AnySplits = Annotated[
    list[str] | None, typer.Option("--split", help="May be repeated. By default, every split.")
]
AsJson = Annotated[
    bool, typer.Option("--json", help="Print one JSON list, and nothing else, on standard output.")
]


def show_progress() -> None:
    """What the pipeline logs goes to standard error."""
    log = logging.getLogger("vg_assets")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def select(
    config_file: Path | None, dataset: str | None, splits: list[str] | None
) -> tuple["Config", list[tuple[str, str]]]:
    from vg_assets.config import load_config
    from vg_assets.pipeline.rows import split_names
    from vg_assets.store.store import Store

    show_progress()
    config = load_config(config_file)
    store = Store(config.output).open()
    every = [
        (name, split) for name, each in config.select(dataset).items() for split in split_names(each, store)
    ]
    known = list(dict.fromkeys(split for _, split in every))
    for split in splits or ():
        if split not in known:
            raise VgAssetsError(f"There is no split {split!r}. {nearest(split, known)}")
    return config, [(name, split) for name, split in every if not splits or split in splits]
