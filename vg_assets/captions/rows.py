"""A file's own columns become rows: one a caption, each good or with a reason."""

import math
import re

import numpy as np
import pandas as pd

from vg_assets.captions.delimited import VGGSOUND
from vg_assets.captions.options import CaptionOptions
from vg_assets.captions.records import parse_list
from vg_assets.captions.table import MAX_CAPTION_CHARACTERS, Table
from vg_assets.errors import Reason
from vg_assets.sources.locations import is_remote, redact
from vg_assets.sources.suffixes import MEDIA

FOLDER = "_folder"
"""The folder of the caption file, redacted. File names may count from it."""
SOUGHT = "_sought"
"""The names to look for, where they are not just the file or id. It may hold a credential."""
SOUGHT_SEPARATOR = "\0"

_MEDIA_SUFFIX = rf"(?i)\.(?:{'|'.join(sorted(suffix[1:] for suffix in MEDIA))})$"
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_DECIMAL_COMMA = re.compile(r"\d+,(?!\d{3}$)\d+")  # 1,500 could be either


def make_rows(table: Table, caption_file: str) -> pd.DataFrame:
    """The columns that `read_captions` promises, for one table."""
    roles = table.roles
    captions = _one_caption_a_row(table)
    cells = table.cells.drop(columns=list(roles.captions))
    if len(captions) != len(cells):
        cells = cells.loc[captions.index]
    numbers = captions.index.to_numpy()
    cells, captions = cells.reset_index(drop=True), captions.reset_index(drop=True)
    blank = pd.Series("", index=cells.index, dtype="str")

    def column(name: str | None) -> pd.Series:
        return blank if name is None else captions if name in roles.captions else cells[name]

    rows = pd.DataFrame({"id": column(roles.id), "caption": captions, "file": column(roles.file)})
    rows = rows.assign(
        split=column(roles.split).str.strip(), start=np.nan, end=np.nan, reason=blank, detail=blank
    )
    rows["caption_file"] = caption_file if table.files is None else table.files.loc[numbers].array
    rows["line"] = numbers.astype("int64") if table.files is None else 0
    for name in cells.columns:
        if name not in roles.used():
            rows[f"extra.{name}"] = cells[name]

    def reject(mask: pd.Series | np.ndarray, reason: Reason, detail: str | pd.Series) -> None:
        """The first reason that a row is given stands."""
        mask = (rows["reason"] == "") & mask
        if mask.any():
            place = f"{table.unit} " + pd.Series(numbers, dtype="int64")[mask].astype("str") + ": "
            rows["reason"] = rows["reason"].mask(mask, reason.value)
            rows["detail"] = rows["detail"].mask(
                mask, place + (detail if type(detail) is str else detail[mask])
            )

    if table.faults:
        faults = pd.Series(numbers).map(table.faults).astype("str")
        reject(faults.notna(), Reason.BAD_ROW, faults)
        rows["split"] = rows["split"].mask(faults.notna(), "")  # a shifted cell must not found a split
    reject(_is_blank(column(roles.clip)), Reason.BAD_ROW, f"{roles.clip!r} is empty")
    for name in ("id", "file", "caption", "split"):  # pandas.read_csv would end the cell there
        reject(
            rows[name].str.contains("\0", regex=False), Reason.BAD_ROW, f"the {name} holds a NUL character"
        )

    for role, name in (("start", roles.start), ("end", roles.end)):
        if name:
            rows[role] = _seconds(column(name))
            wrong = rows[role].isna() & ~_is_blank(column(name))
            reject(wrong, Reason.BAD_ROW, f"{name!r} is not a time in seconds: " + column(name).str[:40])
    reject(rows["end"] <= rows["start"].fillna(0), Reason.BAD_ROW, "the end is not after the start")

    if roles.name_start:
        seconds = _seconds(column(roles.name_start))
        is_whole = (seconds % 1 == 0) & (seconds < 1e9)
        reject(~is_whole, Reason.BAD_ROW, f"{roles.name_start!r} is not a whole number of seconds")
        _name_by_start(rows, seconds.where(is_whole), always=table.layout == VGGSOUND)
    else:
        _hide_credentials(rows, "file" if roles.file else "id")

    reject(_is_blank(captions), Reason.NO_CAPTION, "the caption is empty")
    too_long = captions.str.len() > MAX_CAPTION_CHARACTERS
    reject(too_long, Reason.CAPTION_TOO_LONG, f"more than {MAX_CAPTION_CHARACTERS:,} characters")
    if too_long.any():
        rows["caption"] = captions.str[:MAX_CAPTION_CHARACTERS]
    return rows


def join_rows(parts: list[pd.DataFrame], folders: list[str], options: CaptionOptions) -> pd.DataFrame:
    """The rows of all tables as one, with what counts across tables: ids, repeats and `use_num`."""
    rows = parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)
    if len(parts) > 1:
        rows = rows.fillna({name: "" for name in rows.columns if name.startswith("extra.")})
    rows[FOLDER] = pd.Categorical(folders).repeat([len(part) for part in parts])
    _name_by_file(rows)
    reject_repeats(rows)
    if options.prompt_prefix:
        rows["caption"] = options.prompt_prefix + rows["caption"]
    if options.use_num:
        rows = rows.groupby(rows["split"].str.lower()).head(options.use_num).reset_index(drop=True)
    return rows


def _is_blank(texts: pd.Series) -> pd.Series:
    return (texts == "") | texts.str.isspace()


def _one_caption_a_row(table: Table) -> pd.Series:
    """The captions in file order, indexed as the cells are. Every row of cells gives at least one."""
    parts = []
    for name in table.roles.captions:
        captions = table.cells[name]
        listed = captions.index.isin([n for n in table.lists.get(name, ()) if n not in table.faults])
        parts.append(captions[~listed] if listed.any() else captions)
        if listed.any():
            parts.append(captions[listed].map(parse_list).explode().astype("str"))
    if len(parts) == 1:
        return parts[0]
    captions = pd.concat(parts).sort_index(kind="stable")
    if len(table.roles.captions) == 1:
        return captions
    # With caption_1 to caption_5, a clip that has only three lacks nothing.
    filled = ~_is_blank(captions) & ~captions.index.isin(list(table.faults))
    return captions[filled | (~captions.index.isin(captions.index[filled]) & ~captions.index.duplicated())]


def _seconds(texts: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(texts)
    return pd.Series(np.array([_parse_seconds(text) for text in distinct.tolist()], dtype=float)[codes])


def _parse_seconds(text: str) -> float:
    """`62.5`, `62,5` or `00:01:02.5`; NaN for anything else."""
    text = text.strip()
    if clock := _CLOCK.fullmatch(text):
        return round(int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", ".")), 9)
    try:
        seconds = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return math.nan
    return seconds if 0 <= seconds < math.inf else math.nan


def _name_by_start(rows: pd.DataFrame, seconds: pd.Series, always: bool) -> None:
    """For clips already cut from YouTube videos. The bare id will do for a video with only one clip."""
    video, second = rows["id"], seconds.fillna(0).astype("int64").astype("str")
    padded = video + "_" + second.str.zfill(6)
    is_only_clip = (seconds.groupby(video).transform("nunique") == 1) & (not always)
    sought = padded + SOUGHT_SEPARATOR + video + "_" + second
    # AudioSet's own downloads put a Y before the id.
    rows[SOUGHT] = sought.mask(
        is_only_clip, sought + SOUGHT_SEPARATOR + video + SOUGHT_SEPARATOR + "Y" + video
    )
    rows["id"] = video.where(is_only_clip | seconds.isna(), padded)


def _hide_credentials(rows: pd.DataFrame, column: str) -> None:
    """The column that names the clips may hold addresses. Only `SOUGHT` keeps them whole."""
    if rows[column].str.contains("://", regex=False).any():
        rows[SOUGHT] = rows[column]
        rows[column] = rows[column].map(
            lambda name: redact(name.strip()) if is_remote(name.strip()) else name
        )


def _name_by_file(rows: pd.DataFrame) -> None:
    """Give the rows that have no id their file's name, and their cut if they have one."""
    unnamed = _is_blank(rows["id"]) & (rows["file"] != "")
    if not unnamed.any():
        return
    files = rows["file"].str.strip()
    ids = files.str.replace(_MEDIA_SUFFIX, "", regex=True)
    stems = ids[~files.duplicated()]
    if len(shared := stems[stems.duplicated()]):  # x.mp4 and x.mkv are two clips
        ids = ids.mask(ids.isin(shared), files)
    is_cut = rows["start"].notna() | rows["end"].notna()
    if is_cut.any():
        start, end = (
            times.astype("str").fillna("").str.removesuffix(".0")
            for times in (rows["start"].fillna(0), rows["end"])
        )
        ids = ids.mask(is_cut, ids + "_" + start + "-" + end)
    rows["id"] = rows["id"].mask(unnamed, ids)


def reject_repeats(rows: pd.DataFrame, apart_from: tuple[str, ...] = ()) -> None:
    """Reject rows equal to an earlier good one in every column. Most columns need a look at few rows."""
    suspects = np.flatnonzero(rows["reason"] == "")
    group = np.zeros(len(suspects), dtype=np.int64)
    for name in rows.columns.drop(["caption_file", "line", *apart_from]):
        values = rows[name] if len(suspects) == len(rows) else rows[name].iloc[suspects]
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        group = pd.factorize(group * len(distinct) + codes)[0]
        in_company = np.bincount(group)[group] > 1
        suspects, group = suspects[in_company], group[in_company]
    repeats = np.zeros(len(rows), dtype=bool)
    repeats[suspects[pd.Index(group).duplicated()]] = True
    if repeats.any():
        rows.loc[repeats, ["reason", "detail"]] = [Reason.DUPLICATE_ROW.value, "repeats an earlier row"]
