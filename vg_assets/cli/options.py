"""The arguments that several commands share, and the splits that they select."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from vg_assets.config import Config
    from vg_assets.stages.split import Split

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", help="By default VG_ASSETS_CONFIG, or vg_assets.yaml in this folder."),
]
AnyDataset = Annotated[str | None, typer.Argument(metavar="[DATASET]", help="By default, every dataset.")]
AnySplits = Annotated[
    list[str] | None, typer.Option("--split", help="May be repeated. By default, every split.")
]
VersionName = Annotated[str, typer.Argument(help="Such as v0003-ab12cd34, v3 or current.")]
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
    from vg_assets.pipeline.selection import choose_splits

    show_progress()
    config = load_config(config_file)
    return config, choose_splits(config, dataset, splits)


def one_split(config_file: Path | None, dataset: str, split: str) -> "Split":
    """A split that has versions needs no caption file for this."""
    from vg_assets.config import load_config
    from vg_assets.stages.split import Split

    (config := load_config(config_file)).select(dataset)
    if not (chosen := Split.of(config, dataset, split)).folder.work.is_dir():
        select(config_file, dataset, [split])
    return chosen
