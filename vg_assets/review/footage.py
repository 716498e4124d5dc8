"""How much of the sources a version uses: what its crops cut away, and the footage that no encoder saw."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from vg_assets.media.crop import crop_shares
from vg_assets.media.requests import PROBE_VERSION, FramesByStride, FramesByTime, Request
from vg_assets.review.usage import kept_shares, requests_of, used_span
from vg_assets.store.published import PublishedRows
from vg_assets.store.store import Store


@dataclass(frozen=True)
class Use:
    """What some assets take of the distinct clips in one bucket. Crops are shares of a picture's area."""

    bucket: str
    assets: list[str]
    clips: int
    mean_cropped: float | None
    most_cropped: float | None
    used_seconds: float
    clip_seconds: float


@dataclass(frozen=True)
class Footage:
    """`cropped` is the mean over the clips of each one's largest crop. `seconds` are those of all the files."""

    uses: list[Use]
    cropped: float | None
    seconds: float
    unused_seconds: float
    rejected_seconds: float


def measure_footage(store: Store, published: PublishedRows) -> Footage | None:
    """None where no encoder takes a clip."""
    kept = published.rows.assign(bucket=published.index.get("bucket", ""))
    kept = kept.drop_duplicates("clip_key").assign(seconds=_seconds, used=0.0, cropped=np.nan)
    uses = []
    for bucket, clips in kept.groupby("bucket"):
        for request, assets in requests_of(published.version.manifest, str(bucket)).items():
            used, cropped = _used_seconds(request, clips), _cropped(request, clips)
            for name, values in {"used": used, "cropped": cropped}.items():
                kept.loc[clips.index, name] = np.fmax(kept.loc[clips.index, name], values)
            mean, most = (None, None) if cropped.isna().all() else (cropped.mean(), cropped.max())
            seconds = _cuts(clips)["seconds"].sum()
            uses.append(Use(str(bucket), assets, len(clips), mean, most, used.sum(), seconds))
    if not uses:
        return None
    lengths = _file_seconds(store, kept, published.rejected)
    used = kept.groupby("content")["used"].sum().reindex(lengths.index)
    return Footage(
        uses,
        None if kept["cropped"].isna().all() else kept["cropped"].mean(),
        lengths.sum(),
        (lengths - used.fillna(0)).clip(lower=0).sum(),
        lengths[used.isna()].sum(),
    )


def _seconds(rows: pd.DataFrame) -> pd.Series:
    """A still image has none."""
    return rows["video_seconds"].where(rows["frames"] > 1, rows["audio_seconds"])


def _cuts(rows: pd.DataFrame) -> pd.DataFrame:
    """The windows of a sound are rows of one cut."""
    return rows.drop_duplicates(["content", "start", "end"])


def _used_seconds(request: Request, clips: pd.DataFrame) -> pd.Series:
    kinds = list(zip(clips["frames"].tolist(), clips["fps"].tolist(), strict=True))
    spans = {kind: used_span(request, *kind) for kind in set(kinds)}
    return np.minimum(clips["seconds"], np.array([spans[kind][1] - spans[kind][0] for kind in kinds]))


def _cropped(request: Request, clips: pd.DataFrame) -> pd.Series:
    if not isinstance(request, FramesByTime | FramesByStride):
        return pd.Series(np.nan, clips.index)
    width, height = kept_shares(clips["width"], clips["height"], request.resize)
    crops = clips.get("crop", pd.Series("", clips.index))
    without_bars = crops.map({crop: math.prod(crop_shares(crop)[2:]) for crop in crops.unique()})
    return (1 - width * height * without_bars).clip(lower=0)


def _file_seconds(store: Store, kept: pd.DataFrame, rejected: pd.DataFrame) -> pd.Series:
    """By content. A file that was only ever probed in cuts counts as the sum of those."""
    rows = pd.concat([kept, rejected.assign(seconds=_seconds)]) if "content" in rejected else kept
    lengths = _cuts(rows[rows["content"] != ""]).groupby("content")["seconds"].sum()
    if (rows["end"].notna() | (rows["start"] > 0)).any():
        probes = store.ledger(f"probes-{PROBE_VERSION}", "content", "cut").read()
        if probes is not None:
            lengths.update(
                _seconds(probes[(probes["cut"] == "") & (probes["reason"] == "")].set_index("content"))
            )
    return lengths
