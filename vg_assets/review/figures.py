"""What a report says of a version, worked out from its files."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.review.plots import bar_plot, line_plot
from vg_assets.stages.stats import latent_entries, latent_stats
from vg_assets.store.manifest import Manifest
from vg_assets.store.published import PublishedRows
from vg_assets.store.splits import SplitFolder

MOST_BARS = 7
LENGTH_EDGES = (0, 1, 2, 4, 6, 8, 10, 15, 30, 60, 300)
"""Seconds. Fixed, so that one long film does not put all other clips in a single bin."""
WAITING_SHARE = 0.2
"""Encoders that wait for clips for more than this share of their time are held up by decoding."""
SHORT_BUILD_SECONDS = 30
STAGES = {
    "wait": "waiting for clips",
    "decode": "decoders, summed",
    "load": "loading models",
    "write": "writing shards",
    "publish": "publishing",
    "audit": "audit",
}


def spread_plots(published: PublishedRows) -> dict[str, str]:
    """Of the sources of the rows that were kept."""
    rows = published.rows
    seen, heard = rows[rows["width"] > 0], rows[rows["sample_rate"] > 0]
    seconds = rows["video_seconds"].where(rows["width"] > 0, rows["audio_seconds"])
    bins = np.histogram(seconds, [*LENGTH_EDGES, np.inf])[0].tolist()
    names = [f"{low} to {high} s" for low, high in pairwise(LENGTH_EDGES)] + [f"{LENGTH_EDGES[-1]} s or more"]
    spreads = {
        "Length": {name: count for name, count in zip(names, bins, strict=True) if count},
        "Size": _commonest(seen["width"].astype(str) + " x " + seen["height"].astype(str)),
        "Frame rate": _commonest(seen["fps"][seen["frames"] > 1].round(2), "{:g} fps"),
        "Sample rate": _commonest(heard["sample_rate"] / 1000, "{:g} kHz"),
        "Bucket": published.index["bucket"].value_counts().to_dict()
        if "bucket_row" in published.index
        else {},
    }
    return {title: bar_plot(title, counts) for title, counts in spreads.items() if counts}


def _commonest(values: pd.Series, label: str = "{}") -> dict[str, int]:
    counts = values.value_counts()
    shown = {label.format(value): int(count) for value, count in counts.iloc[:MOST_BARS].items()}
    rest = counts.iloc[MOST_BARS:]
    return shown | ({f"{len(rest):,} more": int(rest.sum())} if len(rest) else {})


def latent_figures(folder: SplitFolder, published: PublishedRows) -> dict[str, Any] | None:
    """Plots by channel beside the version before."""
    version = published.version
    if not latent_entries(version):
        return None
    stats = {version.name: (own := latent_stats(folder, version))}
    versions = folder.versions()
    earlier = versions[: [each.name for each in versions].index(version.name)]
    earlier = [each for each in earlier if latent_entries(each) and each.state == "whole"]
    last = next((each for each in reversed(earlier) if not each.damage()), None)
    drift = None
    if last and len((old := latent_stats(folder, last))["mean"]) == len(own["mean"]):
        stats[last.name] = old
        moved = np.abs(np.subtract(own["mean"], old["mean"])) / np.clip(old["std"], 1e-12, None)
        drift = {"version": last.name, "channel": int(moved.argmax()), "stds": float(moved.max())}
    channels = ("channel 0", str(len(own["mean"]) - 1))
    plots = {
        title: line_plot(title, {name: each[figure] for name, each in stats.items()}, ends)
        for title, figure, ends in (
            ("Latent mean by channel", "mean", channels),
            ("Latent std by channel", "std", channels),
            ("Latent spread along the clip", "spread_by_position", ("start", "end")),
        )
    }
    return {"plots": plots, "drift": drift}


def time_figures(manifest: Manifest) -> dict[str, Any]:
    """`limit` is what held the encoding of clips up, or None where the run encoded none."""
    seconds = manifest.seconds
    assets = {e.asset: seconds[e.asset] for e in manifest.features if e.asset in seconds}
    text = {entry.asset for entry in manifest.features if entry.inputs == "caption"}
    busy = sum(spent for asset, spent in assets.items() if asset not in text)
    # Encoders also wait while the decoders' processes start. Decoding cannot cost more time than it took.
    waited = min(seconds.get("wait", 0.0), seconds.get("decode", 0.0))
    share = waited / (waited + busy) if busy else 0.0
    if not busy:
        limit = None
    elif seconds.get("write", 0.0) > max(sum(assets.values()), waited):
        limit = "Disk"
    else:
        limit = "Decoding" if share > WAITING_SHARE else "Encoders"
    parts = assets | {label: seconds[stage] for stage, label in STAGES.items() if stage in seconds}
    return {
        "limit": limit,
        "waiting_share": share,
        "is_short": seconds.get("wall", 0.0) < SHORT_BUILD_SECONDS,
        "plots": {"Time": bar_plot("Time", parts, duration)} if parts else {},
    }


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
