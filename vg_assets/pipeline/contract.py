"""What must hold of a training set. Asset checks and publishing both call these; each returns its faults."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from vg_assets.errors import Reason, nearest
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.tables import PublishedRows
from vg_assets.store.features import published_block
from vg_assets.store.version import Version

SHOWN_IDS = 10
TRAINER_DIMS = {
    f"{name}_{size}" for name in ("latent", "clip", "sync", "text") for size in ("seq_len", "dim")
}
"""MMAudio's trainer has one `data_dim` for all its sets, so a set may lack some of these."""


def listed(ids: Iterable[str]) -> str:
    ids = list(dict.fromkeys(ids))
    more = f" and {len(ids) - SHOWN_IDS:,} more" if len(ids) > SHOWN_IDS else ""
    return ", ".join(ids[:SHOWN_IDS]) + more


def data_dim(build: Build, asset: str, bucket: str = "") -> dict[str, int]:
    tensors = build.feature(asset, bucket).stored.tensors.values()
    return {name: size for tensor in tensors for name, size in tensor.dims.items()}


def data_dim_faults(build: Build, assets: Iterable[str]) -> list[str]:
    """The config's `data_dim` against the shapes that these assets have, in every bucket."""
    wanted = build.dataset.data_dim
    if not wanted:
        return []
    known = TRAINER_DIMS | {name for asset in build.assets for name in data_dim(build, asset)}
    faults = [
        f"data_dim has no {name!r}. {nearest(name, sorted(known))}" for name in wanted if name not in known
    ]
    for asset in assets:
        for need in build.needs(asset):
            for name, size in data_dim(build, asset, need.bucket).items():
                if wanted.get(name, size) != size:
                    where = f"{asset} in the bucket {need.bucket}" if need.bucket else asset
                    faults.append(f"data_dim says {name} is {wanted[name]}, but {where} has {size}.")
    return faults


def finite_faults(asset: str, records: np.ndarray, ids: pd.Series) -> list[str]:
    bad = ~np.isfinite(records["norm"])
    return [f"{asset} has values that are not finite at {listed(ids[bad])}."] if bad.any() else []


def positive_faults(asset: str, records: np.ndarray, ids: pd.Series) -> list[str]:
    bad = ~(records["least"] > 0)
    return [f"{asset} has a std that is not positive at {listed(ids[bad])}."] if bad.any() else []


def rejected_share(table: pd.DataFrame) -> float:
    """Of the caption file's rows. A repeated row is not lost, so it does not count."""
    counted = table[table["reason"] != Reason.DUPLICATE_ROW.value]
    return counted["input_row"][counted["reason"] != ""].nunique() / max(1, counted["input_row"].nunique())


def share_faults(share: float, limit: float, causes: str = "") -> list[str]:
    fault = f"{share:.1%} of the rows are rejected, and max_rejected allows {limit:.1%}"
    return [f"{fault}: {causes}." if causes else f"{fault}."] if share > limit else []


def rejected_faults(table: pd.DataFrame, limit: float) -> list[str]:
    rejected = table[table["reason"] != ""]
    examples = rejected.drop_duplicates("reason").set_index("reason")
    causes = "; ".join(
        f"{count:,} {reason} (such as {examples['id'][reason]}: {examples['detail'][reason]})"
        for reason, count in rejected["reason"].value_counts().items()
    )
    if len(rejected) == len(table):
        return [f"No row is left: {causes}."]
    return share_faults(rejected_share(table), limit, causes)


def length_faults(version: Version) -> list[str]:
    """Every line of the index has its row in every tensor, and no tensor has rows to spare."""
    if faults := version.damage():
        return faults
    published = PublishedRows(version)
    if len(published.index) != version.manifest["rows"]:
        return [f"index.tsv reads as {len(published.index)} rows, not {version.manifest['rows']}."]
    for entry in version.manifest["features"]:
        block, rows = published_block(version, entry), published.block_rows(entry).max() + 1
        for name, tensor in block.tensors.items():
            if (held := block.file(name).stat().st_size / tensor.row_bytes) != rows:
                faults.append(f"{entry['folder']}/{name} has {held:g} rows, and index.tsv calls for {rows}.")
    return faults


def duplicate_content(table: pd.DataFrame) -> list[str]:
    clips = table.loc[table["reason"] == "", ["id", "clip_key"]].drop_duplicates()
    twins = clips[clips["clip_key"].duplicated(keep=False)].sort_values("clip_key", kind="stable")
    if twins.empty:
        return []
    shown = twins.head(2 * SHOWN_IDS).groupby("clip_key")["id"].agg(" = ".join)
    return [f"{len(twins):,} ids share their content with another: {'; '.join(shown)}."]


def split_overlap(table: pd.DataFrame, others: dict[str, pd.DataFrame]) -> list[str]:
    good = table[table["reason"] == ""]
    faults = []
    for split, other in others.items():
        shared = good["id"][good["clip_key"].isin(other["clip_key"][other["reason"] == ""])]
        if len(shared):
            faults.append(f"The clips of {shared.nunique():,} ids are in {split} too: {listed(shared)}.")
    return faults
