"""Where a row is in the history of its split, and what computed its features."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vg_assets.errors import VgAssetsError
from vg_assets.explorer.catalog import Place
from vg_assets.explorer.rows import KEPT, QuickRows, require_tables
from vg_assets.extract.producers import read_producers
from vg_assets.stages.encode.features import changes
from vg_assets.store.features import FeatureStore
from vg_assets.store.manifest import FeatureEntry
from vg_assets.store.version import Version

_COMPARED = ("id", "caption", "clip_key")


@dataclass(frozen=True)
class Appearance:
    """`number` is the row's in that version, or None. `differences` are from the row that is being viewed."""

    version: Version
    number: int | None
    status: str
    differences: list[str]


def appearances(place: Place, row: dict[str, Any]) -> list[Appearance]:
    """Newest first. Of several rows with the id, the one most like this row stands for it."""
    wanted, found = _hashed(pd.DataFrame([row])).iloc[0], []
    for version in reversed(place.split.folder.versions()):
        try:
            require_tables(version)
            marks = _marks(version.path, version.manifest.digest)
        except VgAssetsError:
            found.append(Appearance(version, None, "its tables are damaged", []))
            continue
        if (same := marks[marks["id"] == wanted["id"]]).empty:
            found.append(Appearance(version, None, "not in it", []))
            continue
        differs = {name: same[name] != wanted[name] for name in ("caption", "clip_key")}
        number = int(
            (differs["caption"] * 2 + differs["clip_key"] + (same["status"] != row["status"]) / 2).idxmin()
        )
        status, differences = same["status"][number], []
        if KEPT == status == row["status"]:
            names = {"caption": "another caption", "clip_key": "another file or cut"}
            differences = [text for name, text in names.items() if differs[name][number]]
            differences += _other_encoders(place, version, row["bucket"])
        found.append(Appearance(version, number, status, differences))
    return found


def _other_encoders(place: Place, other: Version, bucket: str) -> list[str]:
    found = []
    for entry in _entries(place.version, bucket):
        if (theirs := other.manifest.entry(entry.asset, entry.bucket)) is None:
            found.append(f"no {entry.asset} {entry.bucket}".strip())
        elif settings := changes(entry.identity, theirs.identity):
            found.append(f"{entry.asset} has {'; '.join(settings)}")
    return found


def _hashed(rows: pd.DataFrame) -> pd.DataFrame:
    texts = rows.reindex(columns=_COMPARED).fillna("")
    return pd.DataFrame({name: np.fromiter(map(hash, texts[name].tolist()), np.int64) for name in texts})


@lru_cache(maxsize=64)
def _marks(path: Path, digest: str) -> pd.DataFrame:
    """25 bytes a row, so that a long history fits in memory."""
    published = QuickRows(Version.open(path))
    rejected = published.rejected.rename(columns={"reason": "status"})
    rows = pd.concat([published.lines.assign(status=KEPT), rejected], ignore_index=True)
    return _hashed(rows).assign(status=rows["status"].astype("category"))


def _entries(version: Version, bucket: str) -> list[FeatureEntry]:
    return [entry for entry in version.manifest.features if entry.bucket in ("", bucket)]


def block_row(entry: FeatureEntry, number: int, row: dict[str, Any]) -> int:
    return int(row[entry.row_column]) if entry.row_column else number


def computed_features(place: Place, number: int, row: dict[str, Any]) -> list[dict[str, Any]]:
    """For each feature of a kept row: its `entry`, and its `producer` and `time` where those are recorded."""
    version, found = place.version, []
    for entry in _entries(version, row["bucket"]) if row["status"] == KEPT else ():
        producer = time = None
        if version.state != "forgotten" and not version.damage(entry.records):
            records = np.load(version.path / entry.records, mmap_mode="r")
            origin = bytes(records[block_row(entry, number, row)]["origin"])
            stored = FeatureStore(place.split.store, entry.fingerprint, entry.tensors)
            producer = read_producers(stored).get(origin)
            # A shard's name starts with its time, in nanoseconds.
            time = datetime.fromtimestamp(int(origin[:16], 16) / 1e9, UTC).isoformat()
        found.append({"entry": entry, "producer": producer, "time": time})
    return found
