"""A file's own columns become rows: one a caption, each good or with a reason."""

import numpy as np
import pandas as pd

from vg_assets.captions.cells import parse_seconds
from vg_assets.captions.delimited import VGGSOUND
from vg_assets.captions.lists import NO_ITEM, is_blank, items_of, spread
from vg_assets.captions.names import SOUGHT, name_by_file, name_by_start, with_cuts
from vg_assets.captions.options import MAX_CAPTION_CHARACTERS, CaptionOptions
from vg_assets.captions.table import BATCH_ROWS, Table
from vg_assets.captions.times import unit_seconds
from vg_assets.errors import Reason
from vg_assets.sources.credentials import ADDRESS_HINT, redact, redact_text
from vg_assets.sources.locations import is_remote

FOLDER = "_folder"
"""The folder of the caption file, redacted. File names may count from it."""

_SECOND, _MAY_BE_BARE = "_second", "_may_be_bare"


def make_rows(table: Table, caption_file: str, options: CaptionOptions) -> pd.DataFrame:
    """The columns that `read_captions` promises, for one table."""
    roles, found = table.roles, spread(table)
    places = found.index.to_numpy()
    cells = table.cells.drop(columns=[name for name in roles.captions if name != roles.clip])
    if len(found) != len(cells):
        cells = cells.iloc[places]
    if "item" in found:
        cells = cells.apply(items_of, items=found["item"].to_numpy())
    cells, found = cells.reset_index(drop=True), found.reset_index(drop=True)
    blank = pd.Series("", index=cells.index, dtype="str")

    def column(name: str | None) -> pd.Series:
        return blank if name is None else _redacted(cells[name] if name in cells else found["caption"])

    rows = pd.DataFrame({"id": column(roles.id), "caption": _redacted(found["caption"], only_signed=True)})
    rows = rows.assign(
        file=column(roles.file), split=column(roles.split).str.strip(), start=np.nan, end=np.nan
    )
    rows = rows.assign(reason=blank, detail=blank)
    rows["caption_file"] = caption_file if table.files is None else table.files.iloc[places].array
    rows["line"] = table.lines[places]
    for name in cells.columns:
        if name not in roles.used():
            rows[f"extra.{redact_text(name)}"] = column(name)
    if (names := cells[roles.clip]).str.contains(ADDRESS_HINT).any():
        rows[SOUGHT], role = names, "file" if roles.file else "id"
        rows[role] = rows[role].map(lambda name: redact(name.strip()) if is_remote(name.strip()) else name)

    def reject(mask: pd.Series, reason: Reason, detail: str | pd.Series) -> None:
        """The first reason that a row is given stands."""
        if mask.any() and (mask := (rows["reason"] == "") & mask).any():
            place = f"{table.unit} " + rows["line"][mask].astype("str") + ": " if table.unit else ""
            rows["reason"] = rows["reason"].mask(mask, reason.value)
            rows["detail"] = rows["detail"].mask(
                mask, place + (detail if type(detail) is str else detail[mask])
            )

    if table.faults:
        faults = pd.Series(places).map(table.faults).astype("str")
        reject(faults.notna(), Reason.BAD_ROW, faults)
        rows["split"] = rows["split"].mask(faults.notna(), "")  # a shifted cell must not found a split
    reject(is_blank(names), Reason.BAD_ROW, f"{roles.clip!r} is empty")
    for name in ("id", "file", "caption", "split"):  # pandas.read_csv would end the cell there
        reject(
            rows[name].str.contains("\0", regex=False), Reason.BAD_ROW, f"the {name} contains a NUL character"
        )

    def seconds(texts: pd.Series, name: str) -> pd.Series:
        codes, distinct = pd.factorize(texts)
        unit = unit_seconds(name)
        times = pd.Series(
            np.array([parse_seconds(text, unit) for text in distinct.tolist()], dtype=float)[codes]
        )
        if (wrong := times.isna() & ~is_blank(texts)).any():
            reject(wrong, Reason.BAD_ROW, f"{name!r} is not a time in seconds: " + _redacted(texts).str[:40])
        return times

    for role, name in (("start", roles.start), ("end", roles.end)):
        if name:
            rows[role] = seconds(found[role], name)
    if roles.duration:
        rows["end"] = (rows["start"] + seconds(cells[roles.duration], roles.duration)).round(9)
    reject(rows["end"] <= rows["start"].fillna(0), Reason.BAD_ROW, "the end is not after the start")
    if "item" in found and roles.id:  # the id is the video's, and each of its cuts needs one
        if SOUGHT not in rows:
            rows[SOUGHT] = names
        rows["id"] = rows["id"].mask(
            (found["item"] != NO_ITEM) & ~is_blank(rows["id"]), with_cuts(rows["id"], rows)
        )
    if roles.name_start:
        second = seconds(cells[roles.name_start], roles.name_start)
        is_whole = (second % 1 == 0) & (second < 1e9)
        reject(~is_whole, Reason.BAD_ROW, f"{roles.name_start!r} is not a whole number of seconds")
        rows[_SECOND], rows[_MAY_BE_BARE] = second.where(is_whole), table.layout != VGGSOUND

    if options.default_caption:
        rows["caption"] = rows["caption"].mask(is_blank(rows["caption"]), options.default_caption)
    has_no_file = rows["caption_file"] == ""
    reject(is_blank(rows["caption"]) & has_no_file, Reason.NO_CAPTION, "it has no sidecar .txt file")
    reject(is_blank(rows["caption"]), Reason.NO_CAPTION, "the caption is empty")
    too_long = rows["caption"].str.len() > MAX_CAPTION_CHARACTERS
    reject(too_long, Reason.CAPTION_TOO_LONG, f"more than {MAX_CAPTION_CHARACTERS:,} characters")
    if too_long.any():
        rows["caption"] = rows["caption"].str[:MAX_CAPTION_CHARACTERS]
    return rows


def join_rows(parts: list[pd.DataFrame], folders: list[str], options: CaptionOptions) -> pd.DataFrame:
    """The rows of all tables as one, with what counts across tables: ids, repeats and `use_num`."""
    rows = parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)
    if len(parts) > 1:
        rows = rows.fillna({name: "" for name in rows.columns if name.startswith("extra.")})
    rows[FOLDER] = pd.Categorical(folders).repeat([len(part) for part in parts])
    if _SECOND in rows:
        seconds = rows.pop(_SECOND).dropna()
        name_by_start(rows, seconds, rows.pop(_MAY_BE_BARE)[seconds.index].astype(bool))
    name_by_file(rows)
    reject_repeats(rows)
    if options.prompt_prefix:
        rows["caption"] = options.prompt_prefix + rows["caption"]
    if options.use_num:
        # A clip without a sidecar takes the place of none that has one.
        split, is_row = rows["split"].str.lower(), (rows["caption_file"] != "") | (rows["reason"] == "")
        rows = rows[is_row.groupby(split).cumsum() - is_row < options.use_num].reset_index(drop=True)
    return rows


def reject_repeats(rows: pd.DataFrame, apart_from: tuple[str, ...] = ()) -> None:
    """Reject rows equal to an earlier good one in every column. Most columns need a look at few rows."""
    suspects = np.flatnonzero(rows["reason"] == "")
    group = np.zeros(len(suspects), dtype=np.int64)
    # Hashes go first, since factorizing a million captions would copy them twice.
    parts = (rows["caption"].iloc[first : first + BATCH_ROWS] for first in range(0, len(rows), BATCH_ROWS))
    hashes = np.fromiter((hash(text) for part in parts for text in part.tolist()), np.int64, len(rows))
    names = rows.columns.drop(["caption_file", "line", *apart_from])
    for column in (pd.Series(hashes), *(rows[name] for name in names)):
        values = column if len(suspects) == len(rows) else column.iloc[suspects]
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        group = pd.factorize(group * len(distinct) + codes)[0]
        in_company = np.bincount(group)[group] > 1
        suspects, group = suspects[in_company], group[in_company]
    repeats = np.zeros(len(rows), dtype=bool)
    repeats[suspects[pd.Index(group).duplicated()]] = True
    if repeats.any():
        rows.loc[repeats, ["reason", "detail"]] = [Reason.DUPLICATE_ROW.value, "repeats an earlier row"]


def _redacted(texts: pd.Series, *, only_signed: bool = False) -> pd.Series:
    has_address = texts.str.contains(ADDRESS_HINT)
    if not has_address.any():
        return texts
    return texts.mask(
        has_address, texts[has_address].map(lambda text: redact_text(text, only_signed=only_signed))
    )
