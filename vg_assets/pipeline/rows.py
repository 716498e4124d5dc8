"""A split's rows: its share of the caption file, each matched to a media file."""

import pandas as pd

from vg_assets.captions.match import match_media
from vg_assets.captions.read import captions_stamp, read_captions
from vg_assets.errors import Reason, VgAssetsError
from vg_assets.recipes.dataset import SPLIT_NAME, DatasetConfig
from vg_assets.sources.locations import redact
from vg_assets.store.disk import read_json, write_json
from vg_assets.store.keys import digest
from vg_assets.store.store import Store

ONLY_SPLIT = "train"
MOST_SPLITS = 100
EXTRA = "extra."


def _read(dataset: DatasetConfig, location: str, store: Store) -> pd.DataFrame:
    rows = read_captions(location, dataset, store.downloads)
    return rows.assign(split=rows["split"].str.lower())


def _named_splits(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows["split"].unique() if name]


def split_names(dataset: DatasetConfig, store: Store) -> list[str]:
    """From the config, or from the caption file's split column, remembered while the file is unchanged."""
    if not dataset.captions:
        return list(dataset.splits)
    options = dataset.model_dump(include={"columns", "delimiter", "fields"})
    note = store.root / "splits" / f"{digest(redact(dataset.captions), options)}.json"
    stamp = captions_stamp(dataset.captions)
    if (known := read_json(note)) and known["stamp"] == stamp:
        return known["splits"]
    names = _named_splits(_read(dataset, dataset.captions, store)) or [ONLY_SPLIT]
    if len(names) > MOST_SPLITS or not all(map(SPLIT_NAME.fullmatch, names)):
        odd = next((name for name in names if not SPLIT_NAME.fullmatch(name)), None)
        problem = (
            f"holds {odd[:80]!r}, which cannot name a folder" if odd else f"has over {MOST_SPLITS} values"
        )
        raise VgAssetsError(
            f"The split column of {redact(dataset.captions)} {problem}. "
            "Correct it, or ignore it with `columns: {split: null}`."
        )
    write_json(note, {"stamp": stamp, "splits": names})
    return names


def read_rows(dataset: DatasetConfig, split: str, store: Store) -> pd.DataFrame:
    """Every input row of the split, in file order. A row that cannot be used has a `reason`.

    `location` may hold a credential; `path` is the same without it.
    """
    location = dataset.captions_of(split)
    rows = _read(dataset, location, store)
    named = _named_splits(rows)
    if named and (dataset.captions or len(named) > 1):
        if split.lower() not in named:
            raise VgAssetsError(
                f"{redact(location)} has a split column with {', '.join(named[:10])}, and no row of {split!r}. "
                "Rename the split, or use every row with `columns: {split: null}`."
            )
        # A row that names no split is reported once, by the first split.
        strays = (rows["split"] == "") & (split.lower() == named[0] or not dataset.captions)
        rows.loc[strays & (rows["reason"] == ""), ["reason", "detail"]] = [
            Reason.BAD_ROW.value,
            "names no split",
        ]
        rows = rows[(rows["split"] == split.lower()) | strays].reset_index(drop=True)
    rows = match_media(rows, dataset.media, dataset.media_kind, dataset)
    rows = rows.drop(columns=[name for name in rows if name.startswith("_") or name == "split"])
    remote = rows["location"].str.contains("://", regex=False).any()
    return rows.assign(path=rows["location"].map(redact) if remote else rows["location"])


def table_digest(table: pd.DataFrame) -> str:
    """Changes with any value, column name or row order."""
    parts: list[object] = [list(table.columns)]
    for name in table:
        column = table[name]
        parts.append(
            column.to_numpy() if column.dtype.kind in "biuf" else "\0".join(column.tolist()).encode()
        )
    return digest(*parts)


def sources_digest(rows: pd.DataFrame) -> str:
    """Changes when the split's captions do, or a file that they name."""
    return table_digest(rows.drop(columns=["location", "detail"]))
