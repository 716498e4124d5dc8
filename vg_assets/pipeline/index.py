"""The clip index: each row's content hash, what its file holds, and whether the recipe can use it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.errors import Rejection
from vg_assets.extract.compute import Compute
from vg_assets.extract.tasks import ClipJob, Source
from vg_assets.media.requests import Probe, Request
from vg_assets.pipeline.examine import cut_of, cut_text, examine
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.store.keys import row_keys
from vg_assets.store.store import Store

PROBE_FIELDS = [field.name for field in fields(Probe)]
SHOWN_FIELDS = ["width", "height", "frames", "fps", "video_seconds", "sample_rate", "audio_seconds"]
NO_WINDOW = -1


@dataclass(frozen=True)
class ClipIndex:
    """`rows` are the split's rows with `content`, `bucket`, `first_sample`, `clip_key` and SHOWN_FIELDS.

    A row's `probe` is its place in `probes`.
    """

    rows: pd.DataFrame
    probes: list[Probe]

    def jobs(self, numbers: np.ndarray) -> Iterator[ClipJob]:
        columns = ["clip_key", "location", "stamp", "size", "start", "end", "first_sample", "probe"]
        for first in range(0, len(numbers), 4096):
            part = self.rows.iloc[numbers[first : first + 4096]]
            for key, location, stamp, size, start, end, sample, probe in zip(
                *(part[name].tolist() for name in columns), strict=True
            ):
                source = Source(location, stamp, size)
                yield ClipJob(key.encode(), source, cut_of(start, end), max(sample, 0), self.probes[probe])


def index_clips(
    rows: pd.DataFrame,
    dataset: DatasetConfig,
    requests: Callable[[str], list[Request]],
    store: Store,
    compute: Compute,
    label: str,
) -> ClipIndex:
    """Only files that are new, or whose size or times changed, are opened."""
    good = rows["reason"] == ""
    clips = rows.loc[good, ["location", "path", "stamp", "size", "start", "end"]]
    is_cut = (clips["start"] > 0) | clips["end"].notna()
    clips["cut"] = ""
    clips.loc[is_cut, "cut"] = [
        cut_text(cut_of(*cut)) for cut in clips.loc[is_cut, ["start", "end"]].to_numpy()
    ]
    found = examine(clips, store, compute, label)

    codes = found.groupby([*PROBE_FIELDS, "reason", "detail"], sort=False).ngroup().to_numpy()
    distinct = found.iloc[np.unique(codes, return_index=True)[1]]
    probes = [
        Probe(*values) for values in zip(*(distinct[name].tolist() for name in PROBE_FIELDS), strict=True)
    ]
    verdicts = pd.DataFrame(
        [
            (reason, detail, "", None) if reason else _judge(probe, dataset, requests)
            for probe, reason, detail in zip(probes, distinct["reason"], distinct["detail"], strict=True)
        ],
        columns=["reason", "detail", "bucket", "first_sample"],
    )
    judged = verdicts.iloc[codes].set_axis(clips.index).assign(probe=codes, cut=clips["cut"])
    judged[["content", *SHOWN_FIELDS]] = found[["content", *SHOWN_FIELDS]].set_axis(clips.index)

    blanks = {"bucket": "", "content": "", "cut": "", "probe": -1} | {
        name: vars(Probe())[name] for name in SHOWN_FIELDS
    }
    table = rows.assign(
        **{name: judged[name].reindex(rows.index).where(good, rows[name]) for name in ("reason", "detail")},
        **{name: judged[name].reindex(rows.index, fill_value=blank) for name, blank in blanks.items()},
    )
    table = _one_row_a_window(table, judged["first_sample"].dropna())
    suffix = ("@" + table["first_sample"].astype(str)).where(table["first_sample"] != NO_WINDOW, "")
    suffix += np.array([probe.revision for probe in probes] + [""])[table["probe"]]
    keys = row_keys((table["content"] + table.pop("cut") + suffix).tolist()).astype(str)
    return ClipIndex(table.assign(clip_key=np.where(table["content"] != "", keys, "")), probes)


def _judge(
    probe: Probe, dataset: DatasetConfig, requests: Callable[[str], list[Request]]
) -> tuple[str, str, str, Any]:
    try:
        bucket, windows = dataset.bucket(probe), dataset.windows(probe)
        for request in requests(bucket):
            request.check(probe)
    except Rejection as rejection:
        return rejection.reason.value, rejection.detail, "", None
    return "", "", bucket, windows


def _one_row_a_window(table: pd.DataFrame, windows: pd.Series) -> pd.DataFrame:
    """`input_row` is the row of the caption file that a row came from."""
    table = table.assign(input_row=np.arange(len(table)))
    if windows.empty:
        return table.assign(first_sample=NO_WINDOW)
    table = table.assign(first_sample=windows).explode("first_sample")
    numbered = table["id"] + "_" + table.groupby(level=0).cumcount().astype(str)
    table["id"] = numbered.where(table["first_sample"].notna(), table["id"])
    table["first_sample"] = table["first_sample"].fillna(NO_WINDOW).astype(int)
    return table.reset_index(drop=True)
