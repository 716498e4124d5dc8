"""What has changed since a split's last build. Unlike `status`, this opens no clip and hashes no checkpoint."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from vg_assets.captions.read import captions_stamp
from vg_assets.errors import VgAssetsError, listed
from vg_assets.media.requests import CODE_VERSION
from vg_assets.pipeline.tables import Tables
from vg_assets.recipes.dataset import Step
from vg_assets.sources.files import stamp
from vg_assets.stages.encode.features import step_weights
from vg_assets.stages.select.stage import excluded_ids
from vg_assets.stages.split import Split
from vg_assets.stages.table import EXTRA, OTHER_SPLIT, RowTable
from vg_assets.store.disk import replacing
from vg_assets.store.keys import digest
from vg_assets.store.published import PublishedRows
from vg_assets.store.version import Version

SHOWN_IDS = 5
_NOTE = b"vg_assets"
_SOURCES = {"media", "splits", "captions", "exclude"}
_LIMITS = {"max_rejected", "max_shrink", "data_dim", "keep_versions"}
_AFTER_PUBLISHING = {"export", "preview_rows", "preview_latents_only"}
_AUTOMATION = {"schedule", "timezone", "watch", "watch_seconds"}


def weights_stamp(step: Step, sources: dict[str, str]) -> object:
    """A hub model counts by its name, and a file by its size and times."""
    source = sources.get(step.model or "")
    if str(source).startswith("/"):
        with suppress(VgAssetsError):  # a build reports a missing checkpoint
            return [stamp(str(file)) for file in step_weights(step, sources, download=False).files]
    return source


def setup_of(split: Split) -> dict[str, str]:
    """A digest of everything but the sources that decides the rows, each under a name for users."""
    dataset = split.dataset
    others = _SOURCES | _LIMITS | _AFTER_PUBLISHING | _AUTOMATION
    settings = dataset.model_dump(mode="json", exclude=others, exclude_defaults=True)
    settings["precision"] = split.compute.precision
    setup = {f"the setting {name}": digest(value) for name, value in settings.items()}
    for asset, step in dataset.steps(split.name).items():
        setup[f"the weights of {asset}"] = digest(weights_stamp(step, dataset.model_sources()))
        decoder = CODE_VERSION if asset in dataset.media_assets else None
        setup[f"the code of {asset}"] = digest(step.encoder.__name__, step.encoder.code_version, decoder)
    return setup


def sources_stamp(split: Split, media_stamp: str) -> str:
    """Changes with any caption file, clip or setting that the split's rows may depend on. Reads no caption."""
    captions = captions_stamp(split.dataset.captions_of(split.name))
    return digest(media_stamp, captions, sorted(excluded_ids(split)), split.dataset.model_dump(mode="json"))


def record_file(split: Split) -> Path:
    return split.folder.work / "built-from.parquet"


def record_build(
    split: Split, source: RowTable, selected: RowTable, setup: dict[str, str], version: Version
) -> None:
    own = source.rows["input_row"].isin(selected.rows["input_row"][selected.rows["reason"] != OTHER_SPLIT])
    note = {"version": version.name, "setup": setup, "excluded": sorted(excluded_ids(split))}
    table = pa.Table.from_pandas(_hashed(source).assign(own=own), preserve_index=False)
    with replacing(record_file(split)) as temporary:
        pq.write_table(table.replace_schema_metadata({_NOTE: json.dumps(note)}), temporary)


def _hashed(source: RowTable) -> pd.DataFrame:
    rows = source.rows
    text = ["id", "caption", "start", "end", *(name for name in rows if name.startswith(EXTRA))]
    hashes = {
        name: pd.util.hash_pandas_object(rows[columns], index=False, categorize=False)
        for name, columns in (("text", text), ("file", ["id", "stamp"]))
    }
    return rows[["id"]].assign(**hashes)


def _note(split: Split) -> dict[str, Any] | None:
    try:
        return dict(json.loads(pq.read_schema(record_file(split)).metadata[_NOTE]))
    except (OSError, pa.ArrowInvalid):
        return None


def setup_changes(split: Split) -> list[str]:
    """Why `current` is not what a build would give, the sources apart."""
    if (current := split.folder.current()) is None:
        return ["not built"]
    if (note := _note(split)) is None:
        return [f"it is not recorded what {current.name} was built from"]
    found = ["files of the current version are missing or cut short"] if current.damage() else []
    if note["version"] != current.name:
        found.append(f"{current.name} was restored, and the last build gave {note['version']}")
    old, new = note["setup"], setup_of(split)
    if names := [name for name in old | new if old.get(name) != new.get(name)]:
        found.append(f"the last build and the config differ in {listed(names)}")
    return found


def source_changes(split: Split) -> list[str]:
    """Reads the caption files, and compares each row with what the last build read."""
    if (current := split.folder.current()) is None or (note := _note(split)) is None:
        return []
    old, new = pq.read_table(record_file(split)).to_pandas(), _hashed(Tables(split).source)
    # Of the rows that `holdout` gave to another split, only one with a new file can come to this one.
    own, is_known = old[old["own"]], _among(new["id"], old["id"])
    stays = _among(own["id"], new["id"])
    edited = [
        own["id"][stays & ~own["text"].isin(new["text"])],
        new["id"][_among(new["id"], own["id"]) & ~new["text"].isin(old["text"])],
    ]
    found = {
        "new rows": new["id"][~is_known],
        "removed rows": own["id"][~stays],
        "edited captions": pd.concat(edited),
        "changed files": new["id"][is_known & ~new["file"].isin(old["file"])],
    }
    if names := excluded_ids(split).symmetric_difference(note["excluded"]):
        published = PublishedRows(current)
        ids = pd.concat([own["id"], published.index["id"], published.rejected["id"]])
        found[f"edits in {split.exclude_file.name}"] = ids[ids.isin(names)]
    return [f"{what}: {listed(ids, SHOWN_IDS)}" for what, ids in found.items() if len(ids)]


def _among(ids: pd.Series, others: pd.Series) -> pd.Series:
    """`isin` on Arrow strings makes a scalar of each value, which takes seconds at 200,000 rows."""
    return ids.astype(object).isin(others.astype(object))
