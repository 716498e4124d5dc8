"""Which of a version's rows get a preview."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from vg_assets.review.files import OUTLIER, row_file
from vg_assets.stages.stats import latent_entries, latent_stats
from vg_assets.store.keys import digest
from vg_assets.store.manifest import FeatureEntry
from vg_assets.store.published import PublishedRows
from vg_assets.store.splits import SplitFolder


@dataclass
class Preview:
    number: int
    line: int
    """Of `index.tsv`, from 0."""
    id: str
    caption: str
    bucket: str
    clip_key: str
    key: str = ""
    """Previews with one key have the same files. The caption is no part of it."""
    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    try_again: bool = False
    """Something is missing that the next build may be able to make."""
    distance: float | None = None
    """Of an outlier, which gets only a picture: how far it lies from the rest of its bucket, in stds."""

    def add_file(self, kind: str, suffix: str) -> str:
        self.files.append(row_file(kind, self.number, suffix))
        return self.files[-1]

    def file_of(self, kind: str) -> str | None:
        return next((name for name in self.files if name.startswith(f"{kind}/")), None)


def choose_previews(published: PublishedRows, count: int) -> list[Preview]:
    """Distinct clips, from each bucket in turn.

    The lowest content hashes are a fair sample, and one that seldom changes when rows come and go.
    """
    index = published.index
    clips = pd.DataFrame(
        {
            "line": index.index,
            "id": index["id"],
            "caption": published.captions,
            "bucket": index["bucket"] if "bucket_row" in index else "",
            "clip_key": published.rows["clip_key"],
        }
    )
    clips = clips.drop_duplicates("clip_key").sort_values("clip_key")
    turns = np.argsort(clips.groupby("bucket").cumcount().to_numpy(), kind="stable")
    previews = [Preview(n, **row) for n, row in enumerate(clips.iloc[turns[:count]].to_dict("records"))]
    for preview in previews:
        fingerprints = [entry.fingerprint for entry in media_entries(published, preview)]
        preview.key = digest(preview.clip_key, fingerprints, *stored_latents(published, preview).values())
    return previews


def choose_outliers(folder: SplitFolder, published: PublishedRows) -> list[Preview]:
    """By bucket, the furthest first."""
    entries, outliers = {entry.bucket: entry for entry in latent_entries(published.version)}, []
    rows = {bucket: published.block_rows(entry) for bucket, entry in entries.items()}
    for number, far in enumerate(latent_stats(folder, published.version)["furthest"] if entries else ()):
        line = int(np.argmax(rows[far["bucket"]] == far["row"]))
        row = published.lines.iloc[line].to_dict()
        key = digest(OUTLIER, row["clip_key"])
        outliers.append(Preview(number, line, bucket=far["bucket"], key=key, distance=far["distance"], **row))
    return list({outlier.key: outlier for outlier in outliers}.values())


def media_entries(published: PublishedRows, preview: Preview) -> list[FeatureEntry]:
    """Of the manifest's `features`, those made from the preview's clip."""
    entries = published.version.manifest.features
    return [entry for entry in entries if entry.inputs == "clip" and entry.bucket == preview.bucket]


def stored_latents(published: PublishedRows, preview: Preview) -> dict[str, np.ndarray]:
    """By asset, the posterior's mean that a trainer finds for the preview's line."""
    latents = {}
    for entry in latent_entries(published.version):
        if entry.bucket == preview.bucket:
            row = int(published.block_rows(entry)[preview.line])
            latents[entry.asset] = published.version.block(entry).read(row)["mean"][0]
    return latents
