"""Gives each row its content hash, its clip's facts, its bucket and its key."""

from typing import Any

import numpy as np
import pandas as pd

from vg_assets.errors import TRANSIENT_REASONS, Reason, Rejection
from vg_assets.media.requests import PROBE_VERSION, Probe
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.stages.probe.already_cut import examine_cuts
from vg_assets.stages.probe.examine import cut_texts
from vg_assets.stages.split import Split
from vg_assets.stages.stage import Stage
from vg_assets.stages.table import CAPTION_COLUMNS, CLIP_COLUMNS, NO_WINDOW, PROBE_FIELDS, Columns, RowTable
from vg_assets.store.keys import row_keys

_BLANKS = vars(Probe()) | {"content": "", "bucket": ""}


class ProbeStage(Stage):
    asset = "clip_index"
    description = (
        "One row is a clip: its content hash, its size, length and rates, and whether the recipe can use it."
    )

    def columns(self, dataset: DatasetConfig) -> Columns:
        return {name: column for name, column in CLIP_COLUMNS.items() if name not in CAPTION_COLUMNS}

    def settings(self, dataset: DatasetConfig) -> Any:
        return [PROBE_VERSION, *recipe_terms(dataset)]

    def other_inputs(self, split: Split) -> Any:
        return split.dataset.requests("")

    def run(self, table: RowTable, split: Split) -> RowTable:
        """Only files that are new, or whose size or times changed, are opened."""
        rows = table.rows
        # A file that cannot be reached now may be known from an earlier build.
        clips = rows[rows["reason"].isin(["", Reason.READ_ERROR]) & (rows["path"] != "")]
        found, is_settled = examine_cuts(clips, table, split)
        rows = rows.assign(
            **{
                name: found[name].reindex(rows.index).fillna(rows[name])
                for name in ("reason", "detail", "stamp")
            },
            **{
                name: found[name].reindex(rows.index, fill_value=blank)
                for name, blank in _BLANKS.items()
                if name in found
            },
            **{name: rows[name].mask(rows.index.isin(found.index), found[name]) for name in ("start", "end")},
            size=found["size"].reindex(rows.index).fillna(rows["size"]).astype(int),
        )
        is_unread = (clips["reason"] != "").any() or found["reason"].isin(TRANSIENT_REASONS).any()
        rows = with_clip_keys(fit_to_recipe(rows, split.dataset))
        return table.with_rows(
            rows, self.columns(split.dataset), provisional=bool(is_unread) or not is_settled
        )


def recipe_terms(dataset: DatasetConfig) -> list[Any]:
    """The settings that `fit_to_recipe` depends on."""
    settings = dataset.recipe_settings()
    # A size that the user named may be cropped to, though it equals the default.
    return [dataset.recipe, settings, sorted(dataset.model_fields_set & settings.keys())]


def fit_to_recipe(rows: pd.DataFrame, dataset: DatasetConfig) -> pd.DataFrame:
    """Give each probed row its bucket or a reason, and a row to each window of its sound."""
    clips = rows.loc[rows["reason"] == "", PROBE_FIELDS]
    codes = clips.groupby(PROBE_FIELDS, sort=False, dropna=False).ngroup().to_numpy()
    distinct = clips.iloc[np.unique(codes, return_index=True)[1]]
    probes = (
        Probe(*values) for values in zip(*(distinct[name].tolist() for name in PROBE_FIELDS), strict=True)
    )
    verdicts = pd.DataFrame(
        [_judge(probe, dataset) for probe in probes], columns=["reason", "detail", "bucket", "windows"]
    )
    judged = verdicts.iloc[codes].set_axis(clips.index)
    rows = rows.assign(
        **{
            name: judged[name].astype(str).reindex(rows.index).fillna(rows[name])
            for name in ("reason", "detail")
        },
        bucket=judged["bucket"].astype(str).reindex(rows.index, fill_value=""),
    )
    if (windows := judged["windows"].dropna()).empty:
        return rows.assign(first_sample=NO_WINDOW)
    rows = rows.assign(first_sample=windows).explode("first_sample")
    numbered = rows["id"] + "_" + rows.groupby(level=0).cumcount().astype(str)
    rows["id"] = numbered.where(rows["first_sample"].notna(), rows["id"])
    rows["first_sample"] = rows["first_sample"].fillna(NO_WINDOW).astype(int)
    return rows.reset_index(drop=True)


def _judge(probe: Probe, dataset: DatasetConfig) -> tuple[str, str, str, list[int] | None]:
    try:
        bucket, windows = dataset.bucket(probe), dataset.windows(probe)
        for request in dataset.requests(bucket):
            request.check(probe)
    except Rejection as rejection:
        return rejection.reason.value, rejection.detail, "", None
    return "", "", bucket, windows


def with_clip_keys(rows: pd.DataFrame) -> pd.DataFrame:
    """Stored rows are found by these keys, so the rule never changes."""
    window = ("@" + rows["first_sample"].astype(str)).where(rows["first_sample"] != NO_WINDOW, "")
    keys = row_keys((rows["content"] + cut_texts(rows) + window + rows["revision"] + rows["crop"]).tolist())
    return rows.assign(clip_key=pd.Series(keys.astype(str), rows.index, str).where(rows["content"] != "", ""))
