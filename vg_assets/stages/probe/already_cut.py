"""Recognizes, by its length, a file that is already cut to its row's times."""

import numpy as np
import pandas as pd

from vg_assets.errors import TRANSIENT_REASONS, Reason
from vg_assets.stages.probe.examine import examine
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable

SLACK_SECONDS = 0.5
SLACK_SHARE = 0.05


def examine_cuts(clips: pd.DataFrame, table: RowTable, split: Split) -> tuple[pd.DataFrame, bool]:
    """As `examine`, with `start` and `end`, which are NaN where the file is the cut.

    That is so where a file's only cut runs past its end, and is as long as the file.
    """
    found, is_settled = examine(clips, table, split)
    found = found.assign(start=clips["start"], end=clips["end"])
    wanted = clips["end"] - clips["start"]
    runs_over = (clips["start"] > 0) & (_seconds(found) < wanted - SLACK_SECONDS)
    runs_over &= found["reason"].isin(["", Reason.TOO_SHORT])
    if not runs_over.any():
        return found, is_settled
    cuts = clips[["path", "start", "end"]].drop_duplicates()
    suspects = clips[runs_over & ~clips["path"].isin(cuts["path"][cuts["path"].duplicated()])]
    if suspects.empty:
        return found, is_settled
    whole, is_whole_settled = examine(suspects.assign(start=np.nan, end=np.nan), table, split)
    wanted = wanted[suspects.index]
    is_cut = (_seconds(whole) - wanted).abs() <= (wanted * SLACK_SHARE).clip(lower=SLACK_SECONDS)
    whole = whole[is_cut | whole["reason"].isin(TRANSIENT_REASONS)].assign(start=np.nan, end=np.nan)
    return pd.concat([found.drop(whole.index), whole]).loc[clips.index], is_settled and is_whole_settled


def _seconds(found: pd.DataFrame) -> pd.Series:
    return found[["video_seconds", "audio_seconds"]].max(axis=1)
