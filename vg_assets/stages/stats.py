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
FURTHEST_ROWS = 10


def latent_entries(version: Version) -> list[FeatureEntry]:
    """Of the manifest's `features`, those that have a posterior's mean."""
    entries = version.manifest.features
    return [entry for entry in entries if entry.asset in LATENT_ASSETS and "mean" in entry.tensors]


def latent_stats(folder: SplitFolder, version: Version) -> dict[str, Any]:
    """Write the version's `latent_stats.json`, and return it. Latents seen before are not read again.

    `mean` and `std` are of the posterior's mean, by channel. `spread_by_position` is its spread over channels
    and space, in 25 bins along the clip. `furthest` lists the rows whose channel means lie furthest from the
    rest, as bucket, row of the block, and distance in standard deviations.
    """
    file = folder.reports(version) / LATENT_STATS
    if stats := read_json(file):
        return stats
    blocks = {entry.bucket: version.block(entry) for entry in latent_entries(version)}
    if not blocks:
        raise VgAssetsError(f"The encoder of {' or '.join(LATENT_ASSETS)} must give a tensor named `mean`.")
    latents = digest(list(blocks), *(block.records() for block in blocks.values()))
    earlier = (read_json(other) for other in folder.path.glob(f"reports/*/{LATENT_STATS}"))
    stats = next((each for each in earlier if each and each["latents"] == latents), None)
    write_json(file, stats := stats or {"latents": latents, **_measure(blocks)})
    return stats


def _measure(blocks: dict[str, Block]) -> dict[str, Any]:
    moments, spread = None, Integrator(distributed=False)
    levels, places = [], []
    for bucket, whole in blocks.items():
        block = Block(whole.folder, whole.records_file, {"mean": whole.tensors["mean"]})
        used, step = is_used(block.records()), max(1, CHUNK_BYTES // block.row_bytes)
        places.append((bucket, np.flatnonzero(used)))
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
    assert moments is not None
    level = np.concatenate(levels)
    distance = np.sqrt((((level - level.mean(0)) / level.std(0).clip(min=1e-12)) ** 2).mean(1))
    starts = np.cumsum([0] + [len(numbers) for _, numbers in places])
    furthest = []
    for row in np.argsort(-distance, kind="stable")[:FURTHEST_ROWS]:
        place = np.searchsorted(starts, row, "right") - 1
        furthest.append(
            {
                "bucket": places[place][0],
                "row": int(places[place][1][row - starts[place]]),
                "distance": float(distance[row]),
            }
        )
    return {
        "rows": len(level),
        "mean": moments.mean.tolist(),
        "std": np.nan_to_num(moments.std).tolist(),
        "spread_by_position": spread.finalize("latents")["spread"],
        "furthest": furthest,
    }
