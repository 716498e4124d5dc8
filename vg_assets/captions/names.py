"""The ids of rows, and the names under which their files are sought."""

import pandas as pd

from vg_assets.captions.lists import is_blank
from vg_assets.sources.suffixes import MEDIA

SOUGHT = "_sought"
"""The names to look for, where they are not just the file or id. It may contain a credential."""
SOUGHT_SEPARATOR = "\0"

_MEDIA_SUFFIX = rf"(?i)\.(?:{'|'.join(sorted(suffix[1:] for suffix in MEDIA))})$"


def name_by_start(rows: pd.DataFrame, seconds: pd.Series, may_be_bare: pd.Series) -> None:
    """For clips already cut from YouTube videos. The bare id may do for a video with only one clip."""
    video, second = rows["id"][seconds.index], seconds.astype("int64").astype("str")
    padded = video + "_" + second.str.zfill(6)
    is_only_clip = (seconds.groupby(video).transform("nunique") == 1) & may_be_bare
    sought = padded + SOUGHT_SEPARATOR + video + "_" + second
    # AudioSet's own downloads put a Y before the id.
    sought = sought.mask(is_only_clip, sought + SOUGHT_SEPARATOR + video + SOUGHT_SEPARATOR + "Y" + video)
    rows[SOUGHT] = sought.combine_first(rows[SOUGHT]) if SOUGHT in rows else sought
    rows.loc[seconds.index, "id"] = video.where(is_only_clip, padded)


def name_by_file(rows: pd.DataFrame) -> None:
    """Give the rows that have no id their file's name, and their cut if they have one."""
    unnamed = is_blank(rows["id"]) & (rows["file"] != "")
    if not unnamed.any():
        return
    files = rows["file"].str.strip()
    ids = files.str.replace(_MEDIA_SUFFIX, "", regex=True)
    stems = ids[~files.duplicated()]
    if len(shared := stems[stems.duplicated()]):  # x.mp4 and x.mkv are two clips
        ids = ids.mask(ids.isin(shared), files)
    rows["id"] = rows["id"].mask(unnamed, with_cuts(ids, rows))


def with_cuts(ids: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """`talk` becomes `talk_10-18`."""
    is_cut = rows["start"].notna() | rows["end"].notna()
    if not is_cut.any():
        return ids
    start, end = (
        times.astype("str").fillna("").str.removesuffix(".0")
        for times in (rows["start"].fillna(0), rows["end"])
    )
    return ids.mask(is_cut, ids + "_" + start + "-" + end)
