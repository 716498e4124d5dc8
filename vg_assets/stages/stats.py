"""Statistics of a version's latents, streamed in float64."""

from typing import Any

import numpy as np

from vg_assets.errors import VgAssetsError
from vg_assets.store.blocks import CHUNK_BYTES, Block, is_used
from vg_assets.store.disk import read_json, write_json
from vg_assets.store.keys import digest
from vg_assets.store.manifest import FeatureEntry
from vg_assets.store.splits import LATENT_STATS, SplitFolder
from vg_assets.store.version import Version
from vg_assets.training.integrator import Integrator
from vg_assets.training.moments import channel_moments

LATENT_ASSETS = ("audio_latents", "video_latents")
FURTHEST_ROWS, FEWEST_TO_RANK = 10, 3
"""The buckets share the first number, with at least two rows each. Of two rows, neither is the odd one."""
CODE_VERSION = 2


def latent_entries(version: Version) -> list[FeatureEntry]:
    """Of the manifest's `features`, those that have a posterior's mean."""
    entries = version.manifest.features
    return [entry for entry in entries if entry.asset in LATENT_ASSETS and "mean" in entry.tensors]


def latent_stats(folder: SplitFolder, version: Version) -> dict[str, Any]:
    """Write the version's `latent_stats.json`, and return it. Latents seen before are not read again.

    `mean` and `std` are of the posterior's mean, by channel. `spread_by_position` is its spread over channels
    and space, in 25 bins along the clip. `furthest` lists the rows whose channel means lie furthest from the
    rest of their bucket, as bucket, row of the block, and distance in standard deviations.
    """
    file = folder.reports(version) / LATENT_STATS
    if (stats := read_json(file)) and stats.get("code_version") == CODE_VERSION:
        return stats
    blocks = {entry.bucket: version.block(entry) for entry in latent_entries(version)}
    if not blocks:
        raise VgAssetsError(f"The encoder of {' or '.join(LATENT_ASSETS)} must give a tensor named `mean`.")
    latents = digest(CODE_VERSION, list(blocks), *(block.records() for block in blocks.values()))
    earlier = (read_json(other) for other in folder.path.glob(f"reports/*/{LATENT_STATS}"))
    stats = next((each for each in earlier if each and each["latents"] == latents), None)
    stats = stats or {"code_version": CODE_VERSION, "latents": latents, **_measure(blocks)}
    write_json(file, stats)
    return stats


def _measure(blocks: dict[str, Block]) -> dict[str, Any]:
    moments, spread = None, Integrator(distributed=False)
    count, furthest = 0, []
    for bucket, whole in blocks.items():
        block = Block(whole.folder, whole.records_file, {"mean": whole.tensors["mean"]})
        used, step = is_used(block.records()), max(1, CHUNK_BYTES // block.row_bytes)
        levels = []
        for first in range(0, len(used), step):
            if not (chosen := used[first : first + step]).any():
                continue
            rows = block.read(first, len(chosen))["mean"][chosen]
            # Sound is (rows, time, channels) and video (rows, channels, time, height, width).
            rows = rows.reshape(*rows.shape[:3], -1) if bucket else rows.transpose(0, 2, 1)[..., None]
            moments = channel_moments(rows, 1, moments)
            levels.append(rows.mean(axis=(2, 3), dtype=np.float64).astype(np.float32))
            by_time = rows.std(axis=(1, 3), dtype=np.float64)
            positions = np.broadcast_to((np.arange(by_time.shape[1]) + 0.5) / by_time.shape[1], by_time.shape)
            spread.add_binned_tensor("spread", by_time, positions)
        count += int(used.sum())
        if levels:
            most = max(2, FURTHEST_ROWS // len(blocks))
            furthest += [{"bucket": bucket, **row} for row in _furthest(block, np.concatenate(levels))[:most]]
    assert moments is not None
    return {
        "rows": count,
        "mean": moments.mean.tolist(),
        "std": np.nan_to_num(moments.std).tolist(),
        "spread_by_position": spread.finalize("latents")["spread"],
        "furthest": furthest,
    }


def _furthest(block: Block, levels: np.ndarray) -> list[dict[str, Any]]:
    """`levels` are the channel means of the block's used rows. A clip with several rows counts once."""
    records = block.records()
    used = np.flatnonzero(is_used(records))
    distinct = np.sort(np.unique(records["key"][used], return_index=True)[1])
    if len(distinct) < FEWEST_TO_RANK:
        return []
    levels = levels[distinct]
    distance = np.sqrt((((levels - levels.mean(0)) / levels.std(0).clip(min=1e-12)) ** 2).mean(1))
    order = np.argsort(-distance, kind="stable")[:FURTHEST_ROWS]
    return [{"row": int(used[distinct[place]]), "distance": float(distance[place])} for place in order]
