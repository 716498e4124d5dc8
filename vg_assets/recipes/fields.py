"""The types of a dataset's settings: each checks its value, and makes its paths absolute."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from vg_assets.footage.settings import CaptionerSettings, score_column
from vg_assets.sources.locations import is_remote

SPLIT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def local_path(text: str | Path, info: ValidationInfo) -> Path:
    """Paths count from the config file, whose folder is the validation's context."""
    return (Path(info.context or ".") / Path(text).expanduser()).resolve()


def _location(text: str, info: ValidationInfo) -> str:
    return text if is_remote(text) else str(local_path(text, info))


def _model_source(text: str, info: ValidationInfo) -> str:
    """A hub id stays as it is and a path becomes absolute. `ckpt/x` is a path if `ckpt` is a folder here."""
    looks_like_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?", text) and not text.endswith(
        (".pth", ".pt", ".bin", ".safetensors")
    )
    if looks_like_hub and not local_path(text.partition("/")[0], info).is_dir():
        return text
    # Links are kept: a file in the hub's cache is a link to a blob whose name says nothing.
    return str((Path(info.context or ".") / Path(text).expanduser()).absolute())


def _captioner(settings: CaptionerSettings, info: ValidationInfo) -> CaptionerSettings:
    return (
        settings
        if settings.url
        else settings.model_copy(update={"model": _model_source(settings.model, info)})
    )


def _scores(entries: tuple[str, ...]) -> tuple[str, ...]:
    if len({score_column(entry) for entry in entries}) < len(entries):
        raise ValueError("two scores have one name")
    return entries


def _split_name(name: str) -> str:
    if not SPLIT_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a split: use letters, digits, '_', '.' and '-'")
    return name


ONE_OR_MANY = BeforeValidator(lambda one: one if isinstance(one, list | tuple) else [one])
Location = Annotated[str, AfterValidator(_location)]
Locations = Annotated[
    tuple[Location, ...],
    Field(min_length=1),
    ONE_OR_MANY,
]
"""One location or a list. Each may be a glob."""
SplitName = Annotated[str, AfterValidator(_split_name)]
ModelSource = Annotated[str, AfterValidator(_model_source)]
LocalFile = Annotated[str, AfterValidator(lambda text, info: str(local_path(text, info)))]
Captioner = Annotated[CaptionerSettings, AfterValidator(_captioner)]
Scores = Annotated[tuple[str, ...], AfterValidator(_scores)]
