"""The `cuts` stage: divides long files into rows, as `clips` says, and crops their bars."""

import json
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vg_assets.errors import TRANSIENT_REASONS, Reason
from vg_assets.extract.scan_worker import Question
from vg_assets.footage.bars import NO_BARS
from vg_assets.footage.divide import divide
from vg_assets.footage.samples import ROUNDING_SECONDS, SCAN_VERSION
from vg_assets.media.crop import crop_size, crop_text
from vg_assets.media.requests import Probe, Sound
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.stages.footage.stored import ask_scans
from vg_assets.stages.probe.examine import examine
from vg_assets.stages.probe.stage import fit_to_recipe, recipe_terms, with_clip_keys
from vg_assets.stages.split import Split
from vg_assets.stages.stage import Stage
from vg_assets.stages.table import PROBE_FIELDS, Column, Columns, RowTable

_CROP = Column(str, "The part of the picture that is left without its bars; empty where it has none.")


class _Piece(NamedTuple):
    """A row of the output. With no `start`, it keeps the times and the id of its clip."""

    place: int
    start: float = math.nan
    end: float = math.nan
    crop: str = ""
    reason: str = ""
    detail: str = ""


class CutStage(Stage):
    asset = "cuts"
    description = "One row is a piece of a file that fits the recipe, with its start, its end and its crop."

    def applies(self, dataset: DatasetConfig) -> bool:
        return dataset.clips != "start" or dataset.crop_bars

    def columns(self, dataset: DatasetConfig) -> Columns:
        return {"crop": _CROP} if dataset.crop_bars else {}

    def settings(self, dataset: DatasetConfig) -> Any:
        return [SCAN_VERSION, dataset.clips, dataset.crop_bars, recipe_terms(dataset)]

    def other_inputs(self, split: Split) -> Any:
        return split.dataset.requests("")

    def run(self, table: RowTable, split: Split) -> RowTable:
        rows, dataset = table.rows, split.dataset
        # Without its bars, a clip may have a shape that the recipe takes.
        is_open = table.good | ((rows["reason"] == Reason.WRONG_SHAPE) & dataset.crop_bars)
        clips = rows[is_open].drop_duplicates("input_row")  # a sound file may be in windows already
        found = _parts(table, clips, split)
        pieces = [
            piece
            for place, clip, start, answer in zip(
                clips.index,
                table.jobs(clips.index.to_numpy()),
                clips["start"].fillna(0.0),
                found.itertuples(),
                strict=True,
            )
            for piece in _pieces(place, clip.probe, start, answer, dataset)
        ]
        cut, is_settled = _probed(pieces, table, split) if pieces else (clips, True)
        rows = pd.concat([rows[~is_open], cut]).sort_values("input_row", kind="stable", ignore_index=True)
        may_change = not is_settled or cut["reason"].isin(TRANSIENT_REASONS).any()
        return table.with_rows(rows, self.columns(dataset), provisional=bool(may_change))


def _parts(table: RowTable, clips: pd.DataFrame, split: Split) -> pd.DataFrame:
    """For each clip, `reason`, `detail` and its `parts` as JSON. One that is not scanned has NaN."""
    dataset, pictures = split.dataset, clips[clips["frames"] > 0]
    if dataset.clips != "shots" and not dataset.crop_bars:
        pictures = pictures.iloc[:0]
    ends = pictures["start"].fillna(0.0) + pictures["video_seconds"].clip(lower=0.01)
    question: Question = "shots" if dataset.clips == "shots" else "bars"
    return ask_scans(table, split, question, ends, ["parts"]).reindex(clips.index)


def _pieces(place: int, probe: Probe, start: float, answer: Any, dataset: DatasetConfig) -> list[_Piece]:
    if isinstance(answer.reason, str) and answer.reason:
        return [_Piece(place, reason=answer.reason, detail=answer.detail)]
    end = start + _usable_seconds(probe, dataset)
    parts = json.loads(answer.parts) if isinstance(answer.parts, str) else [(start, end, NO_BARS)]
    pieces, longest, needed, crop = [], 0.0, math.inf, ""
    for first, last, bars in parts:
        crop = crop_text(probe.width, probe.height, bars) if dataset.crop_bars else ""
        if dataset.clips == "start" or probe.is_still:
            return [_Piece(place, crop=crop)]
        lengths = dataset.row_seconds(*(crop_size(crop) if crop else (probe.width, probe.height)), probe.fps)
        spans = divide(first, min(last, end), lengths, 0 if dataset.media_kind == "sound" else probe.fps)
        pieces += [_Piece(place, *span, crop) for span in spans]
        longest, needed = max(longest, last - first), min(needed, *lengths)
    if pieces:
        return pieces
    if len(parts) == 1 and longest >= end - start - ROUNDING_SECONDS:  # the recipe has taken it as it is
        return [_Piece(place, crop=crop)]
    need = f", need {needed:.2f} s" if parts else ""
    return [
        _Piece(place, reason=Reason.TOO_SHORT.value, detail=f"its longest shot has {longest:.2f} s{need}")
    ]


def _usable_seconds(probe: Probe, dataset: DatasetConfig) -> float:
    """A picture and its sound seldom end together."""
    if dataset.media_kind == "sound":
        return probe.audio_seconds
    needs_sound = any(isinstance(each, Sound) for each in dataset.requests(""))
    return min(probe.video_seconds, probe.audio_seconds) if needs_sound else probe.video_seconds


def _probed(pieces: list[_Piece], table: RowTable, split: Split) -> tuple[pd.DataFrame, bool]:
    """The pieces as rows, each with its own probe, bucket and key. Also whether every file had settled."""
    plan = pd.DataFrame(pieces)
    rows = table.rows.loc[plan["place"]].reset_index(drop=True)
    is_cut = plan["start"].notna()
    milliseconds = (plan["start"].fillna(0) * 1000).round().astype(int).astype(str).str.zfill(8)
    rows = rows.assign(
        id=rows["input_id"].mask(is_cut, rows["input_id"] + "_" + milliseconds),
        **{name: plan[name].where(is_cut, rows[name]) for name in ("start", "end")},
        **{name: plan[name] for name in ("reason", "detail")},
    )
    is_settled = True
    if is_cut.any():
        found, is_settled = examine(rows[is_cut], table, split)
        for name in [*PROBE_FIELDS, "reason", "detail"]:
            rows.loc[is_cut, name] = found[name]
    if len(cropped := np.flatnonzero((plan["crop"] != "") & (rows["width"] > 0))):
        rows.loc[cropped, "crop"] = plan["crop"]
        rows.loc[cropped, ["width", "height"]] = list(map(crop_size, plan["crop"].iloc[cropped]))
    return with_clip_keys(fit_to_recipe(rows, split.dataset)), is_settled
