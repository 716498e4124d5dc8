"""What must be true of a training set. Asset checks and publishing both call these; each returns its faults."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from vg_assets.errors import CHOSEN_REASONS, VgAssetsError, listed, nearest
from vg_assets.extract.tasks import Feature
from vg_assets.stages.encode.features import Features
from vg_assets.stages.split import Split
from vg_assets.stages.table import RowTable
from vg_assets.store.blocks import is_used
from vg_assets.store.published import PublishedRows
from vg_assets.store.version import Version

SHOWN_IDS = 10
_BAD_VALUES = "Check its weights, or name those ids in the `exclude` file."
TRAINER_DIMS = {
    f"{name}_{size}" for name in ("latent", "clip", "sync", "text") for size in ("seq_len", "dim")
}
"""MMAudio's trainer has one `data_dim` for all its sets, so a set may lack some of these."""


def require(split: Split, faults: list[str]) -> None:
    if faults:
        raise VgAssetsError(f"{split} cannot be published. {' '.join(faults)}")


def data_dim(feature: Feature) -> dict[str, int]:
    return {name: size for tensor in feature.stored.tensors.values() for name, size in tensor.dims.items()}


def data_dim_faults(table: RowTable, features: Features, assets: Iterable[str]) -> list[str]:
    """The config's `data_dim` against the shapes that these assets have, in every bucket."""
    dataset = features.split.dataset
    if not (wanted := dataset.data_dim):
        return []
    known = TRAINER_DIMS | {name for asset in dataset.assets for name in data_dim(features.get(asset))}
    faults = [
        f"data_dim has no {name!r}. {nearest(name, sorted(known))}" for name in wanted if name not in known
    ]
    for asset in assets:
        for required in features.required(table, asset):
            for name, size in data_dim(required.feature).items():
                if wanted.get(name, size) != size:
                    where = f"{asset} in the bucket {required.bucket}" if required.bucket else asset
                    faults.append(
                        f"data_dim says {name} is {wanted[name]}, but {where} has {size}. Set it to {size} in "
                        f"the config, or choose the recipe, weights and settings that give {wanted[name]}."
                    )
    return faults


def name_faults(features: Features) -> list[str]:
    """Tensors that share a folder need names of their own, and none that its `meta.json` uses."""
    dataset, faults = features.split.dataset, []
    taken: dict[str, set[str]] = {}
    for asset in dataset.assets:
        folder = dataset.layout.slot(asset, dataset.inputs[asset], "").folder
        others, names = (
            taken.setdefault(folder, {"shape", "device", "_type"}),
            features.get(asset).stored.tensors,
        )
        faults += [
            f"{asset} gives a tensor named {name!r}, which is taken." for name in names if name in others
        ]
        others.update(names)
    return faults


def finite_faults(asset: str, records: np.ndarray, ids: pd.Series) -> list[str]:
    bad = ~np.isfinite(records["norm"])
    return (
        [f"{asset} has values that are not finite at {listed(ids[bad])}. {_BAD_VALUES}"] if bad.any() else []
    )


def positive_faults(asset: str, records: np.ndarray, ids: pd.Series) -> list[str]:
    bad = ~(records["least"] > 0)
    return (
        [f"{asset} has a std that is not positive at {listed(ids[bad])}. {_BAD_VALUES}"] if bad.any() else []
    )


def share_faults(share: float, limit: float, causes: str = "") -> list[str]:
    fault = f"{share:.1%} of the rows are rejected, and max_rejected allows {limit:.1%}"
    fix = "Repair those rows or their files, name their ids in the `exclude` file, or raise max_rejected."
    return [f"{fault}: {causes}. {fix}" if causes else f"{fault}. {fix}"] if share > limit else []


def rejected_faults(table: RowTable, limit: float) -> list[str]:
    rejected = table.rejected
    if table.good.any():
        rejected = rejected[~rejected["reason"].isin(CHOSEN_REASONS)]
    examples = rejected.drop_duplicates("reason").set_index("reason")
    causes = "; ".join(
        f"{count:,} {reason} (such as {examples['id'][reason]}: {examples['detail'][reason]})"
        for reason, count in rejected["reason"].value_counts().items()
    )
    if not table.good.any():
        if causes:
            return [f"No row is left: {causes}. Repair those rows or their files, or change the setting."]
        return ["No row is left: `holdout` gives every clip to another split. Change its shares."]
    return share_faults(table.rejected_share, limit, causes)


def length_faults(version: Version) -> list[str]:
    """Every line of the index has its row in every tensor, and no tensor ends with rows to spare."""
    if faults := version.damage():
        return faults
    published = PublishedRows(version)
    if len(published.index) != version.manifest.rows:
        return [f"index.tsv reads as {len(published.index)} rows, not {version.manifest.rows}."]
    for entry in version.manifest.features:
        records, rows = version.block(entry).records(), published.block_rows(entry)
        if not len(records) == entry.rows == rows.max() + 1:
            faults.append(f"{entry.asset} has {len(records)} rows, and index.tsv calls for {rows.max() + 1}.")
        elif not is_used(records[rows[rows >= 0]]).all():
            faults.append(f"index.tsv names rows of {entry.asset} that are empty.")
    return faults


def duplicate_content(table: RowTable) -> list[str]:
    clips = table.rows.loc[table.good, ["id", "clip_key"]]
    clips = clips[clips["clip_key"].duplicated(keep=False)].drop_duplicates()
    copies = clips[clips["clip_key"].duplicated(keep=False)].sort_values("clip_key", kind="stable")
    if copies.empty:
        return []
    shown = copies.head(2 * SHOWN_IDS).groupby("clip_key")["id"].agg(" = ".join)
    return [f"{len(copies):,} ids share their content with another: {'; '.join(shown)}."]


def split_overlap(table: RowTable, other: RowTable, other_name: str) -> list[str]:
    """Cuts of one file count where their times overlap, whether or not their keys are equal."""

    def spans(each: RowTable) -> pd.DataFrame:
        return each.rows.loc[each.good, ["id", "content", "start", "end"]].fillna(
            {"start": 0.0, "end": np.inf}
        )

    ours, theirs = spans(table), spans(other).sort_values("start")
    ours = ours[ours["content"].isin(theirs["content"])]
    # Of their cuts that start before ours ends, the one that ends last.
    theirs = theirs.assign(reach=theirs.groupby("content")["end"].cummax())[["content", "start", "reach"]]
    pairs = pd.merge_asof(
        ours.reset_index().sort_values("end"),
        theirs.rename(columns={"start": "end"}),
        on="end",
        by="content",
        allow_exact_matches=False,
    ).sort_values("index")
    if (shared := pairs["id"][pairs["reach"] > pairs["start"]]).empty:
        return []
    return [f"The clips of {shared.nunique():,} ids are in {other_name} too: {listed(shared)}."]
