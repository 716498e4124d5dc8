"""Names a new dataset, so that it takes over no set of this config or of another."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

import yaml

from vg_assets.config import DEFAULT_OUTPUT, read_document
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.owner import other_owner
from vg_assets.sources.locations import base_name

DEFAULT_NAME = "vgg"
_LARGEST_CONFIG_BYTES = 1_000_000


def choose_name(given: str | None, media: str, config_file: Path, output: Path) -> str:
    """Where the default is taken, the media folder's name."""
    named = dict(_named_beside(config_file, output))

    def user_of(name: str) -> Path | None:
        return named.get(name) or other_owner(config_file, output, name)

    if given is None:
        own = re.sub(r"[^A-Za-z0-9]+", "_", base_name(media)).strip("_")[:100] or DEFAULT_NAME
        names = chain([DEFAULT_NAME, own], (f"{own}_{number}" for number in count(2)))
        return next(name for name in names if not user_of(name))
    if other := user_of(given):
        raise VgAssetsError(f"{other} has a dataset named {given!r} in {output}. Choose another with --name.")
    return given


def _named_beside(config_file: Path, output: Path) -> Iterator[tuple[str, Path]]:
    """The datasets of the folder's configs that share this output, built or not."""
    for file in {config_file, *config_file.parent.glob("*.y*ml")}:
        with suppress(OSError, yaml.YAMLError, TypeError, KeyError, AttributeError, ValueError):  # no config
            document = read_document(file.read_bytes()) if file.stat().st_size < _LARGEST_CONFIG_BYTES else {}
            if (
                file.parent / Path(str(document.get("output", DEFAULT_OUTPUT))).expanduser()
            ).resolve() == output:
                yield from ((name, file) for name in document["datasets"])
