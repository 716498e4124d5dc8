"""The `captions` stage: a split's share of the caption files, each row matched to a media file."""

from pathlib import Path

import numpy as np
import pandas as pd

from vg_assets.captions.match import match_media
from vg_assets.captions.read import captions_stamp, read_captions
from vg_assets.errors import Reason, VgAssetsError
from vg_assets.recipes.dataset import MAIN_SPLIT, DatasetConfig
from vg_assets.recipes.fields import SPLIT_NAME
from vg_assets.sources.locations import redact
from vg_assets.stages.split import Split
from vg_assets.stages.table import CAPTION_COLUMNS, EXTRA, RowTable
from vg_assets.store.disk import is_writable, read_json, write_json
from vg_assets.store.keys import digest
from vg_assets.store.store import Store

ASSET = "captions"
DESCRIPTION = "One row is a caption with the media file that it names, in the caption files' order."
MOST_SPLITS = 100
_TO_WRITE = "\ue000"  # stands in for a caption that the captioner will write; a private-use character


def _read(dataset: DatasetConfig, locations: tuple[str, ...], store: Store) -> pd.DataFrame:
    # Only where no other split has clips in the media folder is a clip without a sidecar this split's.
    media = dataset.media if len(dataset.splits) < 2 else ""
    options = dataset.model_copy(update={"default_caption": _TO_WRITE}) if dataset.captioner else dataset
    rows = read_captions(locations, options, store.downloads, dataset.media_kind, media)
    if dataset.captioner:
        rows["caption"] = rows["caption"].mask(rows["caption"] == dataset.prompt_prefix + _TO_WRITE, "")
    return rows.assign(split=rows["split"].str.lower())


def shown_files(locations: tuple[str, ...]) -> str:
    return ", ".join(map(redact, locations))


def _named_splits(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows["split"].unique() if name]


def _splits_note(dataset: DatasetConfig, store: Store) -> Path:
    options = dataset.model_dump(include={"columns", "delimiter", "fields"})
    return store.root / "splits" / f"{digest(shown_files(dataset.captions_of(MAIN_SPLIT)), options)}.json"


def known_splits(dataset: DatasetConfig, store: Store) -> list[str]:
    """From the config, and from the split column as it was last read. This reads no caption file."""
    note = None if dataset.splits else read_json(_splits_note(dataset, store))
    return list(
        dict.fromkeys([*(dataset.splits or (note["splits"] if note else [MAIN_SPLIT])), *dataset.holdout])
    )


def split_names(dataset: DatasetConfig, store: Store) -> list[str]:
    """As `known_splits`, but a caption file that has changed is read again."""
    if dataset.splits:
        return known_splits(dataset, store)
    files, file = dataset.captions_of(MAIN_SPLIT), _splits_note(dataset, store)
    stamp, note = captions_stamp(files), read_json(file)
    if not note or note["stamp"] != stamp:
        note = {"stamp": stamp, "splits": _named_splits(_read(dataset, files, store)) or [MAIN_SPLIT]}
        _check_names(note["splits"], files)
        if is_writable(file):
            write_json(file, note)
    if problem := dataset.holdout_fault(note["splits"]):
        raise VgAssetsError(f"{shown_files(files)}: {problem}.")
    return [*note["splits"], *dataset.holdout]


def _check_names(names: list[str], files: tuple[str, ...]) -> None:
    odd = next((name for name in names if not SPLIT_NAME.fullmatch(name)), None)
    if odd or len(names) > MOST_SPLITS:
        problem = (
            f"contains {odd[:80]!r}, which cannot name a folder" if odd else f"has over {MOST_SPLITS} values"
        )
        raise VgAssetsError(
            f"The split column of {shown_files(files)} {problem}. "
            "Correct it, or ignore it with `columns: {split: null}`."
        )


def read_rows(split: Split) -> RowTable:
    """Every input row of the split, in file order. A split of `holdout` starts with all the rows of `train`."""
    dataset = split.dataset
    name = dataset.source_split(split.name)
    rows = _own_rows(_read(dataset, dataset.captions_of(name), split.store), dataset, name)
    rows = match_media(rows, dataset.media, dataset.media_kind, dataset, split.store.downloads)
    locations, addresses = rows["location"], {}
    if locations.str.contains("://", regex=False).any():
        paths = locations.map(redact)
        addresses = dict(zip(paths[paths != locations], locations[paths != locations], strict=True))
        locations = paths
    rows = rows.assign(path=locations, input_row=np.arange(len(rows)), input_id=rows["id"])
    extras = [name for name in rows if name.startswith(EXTRA)]
    return RowTable(rows[[*CAPTION_COLUMNS, *extras]], CAPTION_COLUMNS, addresses)


def _own_rows(rows: pd.DataFrame, dataset: DatasetConfig, split: str) -> pd.DataFrame:
    """A file of one split may serve under another name, unless its rows are those of another split of the config."""
    named, files = _named_splits(rows), dataset.captions_of(split)
    others = {name.lower(): own for name, own in dataset.splits.items() if name != split}
    if not named or (
        dataset.splits and len(named) == 1 and named[0] not in others and files not in others.values()
    ):
        return rows
    if split.lower() not in named:
        raise VgAssetsError(
            f"{shown_files(files)} has a split column with {', '.join(named[:10])}, and no row of {split!r}. "
            "Rename the split, or use every row with `columns: {split: null}`."
        )
    # A row that names no split is reported once, by the first split.
    strays = (rows["split"] == "") & (split.lower() == named[0] or bool(dataset.splits))
    rows.loc[strays & (rows["reason"] == ""), ["reason", "detail"]] = [Reason.BAD_ROW.value, "names no split"]
    return rows[(rows["split"] == split.lower()) | strays].reset_index(drop=True)
