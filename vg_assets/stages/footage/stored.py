"""Looks up what is known of each row by its content, and has the workers find the rest."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.errors import TRANSIENT_REASONS, NotComputed, Reason, Rejection
from vg_assets.extract.backlog import Backlog
from vg_assets.extract.dispatch import working
from vg_assets.extract.footage_worker import failed
from vg_assets.extract.frames_worker import FramesJob
from vg_assets.extract.progress import Progress
from vg_assets.extract.scan_worker import Question, ScanJob, ScanWorker
from vg_assets.footage.samples import ANSWER_VERSION, SCAN_VERSION
from vg_assets.media.requests import CODE_VERSION, FramesByStride, FramesByTime, Resize
from vg_assets.recipes.dataset import DatasetConfig
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable
from vg_assets.store.keys import digest, row_keys

TRIED_AGAIN = {*TRANSIENT_REASONS, Reason.NO_CAPTION}
FILES_A_WORKER, ROWS_A_WORKER = 4, 32
Jobs = Callable[[np.ndarray], tuple[Iterable[Any], int]]
"""For some places among the keys: the jobs that give their entries, and how many jobs those are."""


def read_entries(split: Split, ledger: str, keys: pd.Series, values: list[str]) -> pd.DataFrame:
    """`reason`, `detail` and `values` for each key. All are NaN for a key that has no entry."""
    return _by_key(split.store.ledger(ledger, "key").read(), keys, values)


def _by_key(entries: pd.DataFrame | None, keys: pd.Series, values: list[str]) -> pd.DataFrame:
    entries = pd.DataFrame({"key": []}) if entries is None else entries
    found = entries.set_index("key").reindex(keys, columns=["reason", "detail", *values])
    return found.astype(object).set_axis(keys.index)


def _entries(
    split: Split,
    ledger: str,
    keys: pd.Series,
    values: list[str],
    worker: Any,
    jobs: Jobs,
    work: str,
    unit: str,
) -> pd.DataFrame:
    found = read_entries(split, ledger, keys, values)
    wanted = found["reason"].isna() | (found["reason"].isin(TRIED_AGAIN) & split.computes)
    if not len(places := np.flatnonzero(wanted & ~keys.duplicated())):
        return found
    made, count = jobs(places)
    if not split.computes:
        raise NotComputed(f"a build has {count:,} {unit if count > 1 else unit[:-1]} to {work}")
    fresh, progress = [], Progress(f"{split} {work}", count, unit)
    # One machine calls an endpoint, so that `concurrency` is all that the server gets.
    most = (
        1 + count // FILES_A_WORKER if worker is ScanWorker else 1 + count // ROWS_A_WORKER * worker.uses_gpu
    )
    with working(worker, Backlog([((), made)], count), split.compute, split.store, most_workers=most) as done:
        for task, result in done:
            lost = [
                entry
                for each in result.failures
                for entry in failed(each.job.keys, Rejection(each.reason, each.detail))
            ]
            split.store.ledger(ledger, "key").append(pd.DataFrame(lost))
            fresh += result.probes + lost
            progress.advance(len(task.jobs))
    found.loc[wanted] = _by_key(pd.DataFrame(fresh), keys[wanted], values)
    return found


def scan_ledger(question: Question) -> str:
    return f"{question}-{SCAN_VERSION}.{ANSWER_VERSION}"


def scan_keys(rows: pd.DataFrame, ends: pd.Series) -> pd.Series:
    """Of the spans from each row's start to these ends."""
    texts = rows["content"] + rows["start"].fillna(0.0).map(" {:.3f}".format).astype(str)
    return pd.Series(
        row_keys((texts + ends.map(" {:.3f}".format).astype(str)).tolist()).astype(str), rows.index, str
    )


def ask_scans(
    table: RowTable, split: Split, question: Question, ends: pd.Series, values: list[str]
) -> pd.DataFrame:
    """For the rows in the index of `ends`. A file is decoded only if no scan of its content is stored."""
    rows, ledger = table.rows.loc[ends.index], scan_ledger(question)
    keys = scan_keys(rows, ends)

    def jobs(places: np.ndarray) -> tuple[Iterator[ScanJob], int]:
        groups = [places[each] for each in rows.iloc[places].groupby("content").indices.values()]
        clips = table.jobs(rows.index.to_numpy()[[group[0] for group in groups]])
        names, contents = keys.to_numpy(), rows["content"].to_numpy()
        spans = np.c_[rows["start"].fillna(0.0), ends]
        made = (
            ScanJob(
                ledger,
                names[group].tolist(),
                clip.source,
                contents[group[0]],
                clip.probe if clip.cut == (None, None) and not clip.probe.crop else None,
                question,
                spans[group].tolist(),
            )
            for group, clip in zip(groups, clips, strict=True)
        )
        return made, len(groups)

    return _entries(
        split, ledger, keys, values, ScanWorker, jobs, "score" if question == "scores" else "scan", "files"
    )


def used_seconds(rows: pd.DataFrame, dataset: DatasetConfig) -> pd.Series:
    """How much of each clip's picture its features are computed from."""
    limits = {bucket: dataset.seconds_of(bucket) or math.inf for bucket in rows["bucket"].unique()}
    return np.minimum(rows["video_seconds"], rows["bucket"].map(limits).astype(float)).clip(lower=0.001)


def show_frames(
    table: RowTable,
    split: Split,
    rows: pd.DataFrame,
    worker: Any,
    model: Any,
    *,
    identity: Any,
    frames: int,
    size: int,
    value: str,
) -> pd.DataFrame:
    """What a model says of each of these rows. `identity` is all that decides it, beside the frames."""
    ledger = f"{value}-{digest(identity, CODE_VERSION)}"
    shapes = list(
        zip(
            *(rows[name].tolist() for name in ("bucket", "width", "height", "frames")),
            used_seconds(rows, split.dataset),
            strict=True,
        )
    )
    requests = {shape: _frames_request(split.dataset, shape, frames, size) for shape in set(shapes)}
    names = {shape: digest(request) for shape, request in requests.items()}
    keys = rows["clip_key"] + pd.Series([names[shape] for shape in shapes], rows.index, str)

    def jobs(places: np.ndarray) -> tuple[Iterator[FramesJob], int]:
        clips = zip(places, table.jobs(rows.index.to_numpy()[places]), strict=True)
        made = (
            FramesJob(
                ledger, [keys.iloc[place]], rows["id"].iloc[place], clip, requests[shapes[place]], model
            )
            for place, clip in clips
        )
        return made, len(places)

    return _entries(split, ledger, keys, [value], worker, jobs, value, "rows")


def _frames_request(dataset: DatasetConfig, shape: tuple, count: int, size: int) -> FramesByTime:
    """Frames from the middle of equal parts of the row, and only the part of the picture that it keeps."""
    bucket, width, height, has, seconds = shape
    own = [
        each.resize for each in dataset.requests(bucket) if isinstance(each, FramesByTime | FramesByStride)
    ]
    if own and all(each.fit == "cover" for each in own):
        width, height = own[0].width, own[0].height
    count, scale = min(count, has), size / max(width, height)
    resize = Resize(max(1, round(height * scale)), max(1, round(width * scale)), "cover")
    return FramesByTime(count, count / seconds, resize)
