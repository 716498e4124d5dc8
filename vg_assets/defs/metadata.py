"""What the UI shows of each asset and each materialization."""

from contextlib import suppress
from typing import Any

import dagster as dg
import numpy as np
import pandas as pd

from vg_assets.defs.scope import Scope
from vg_assets.errors import VgAssetsError
from vg_assets.media.requests import CODE_VERSION
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.contract import listed
from vg_assets.pipeline.diff import compare_versions
from vg_assets.pipeline.features import IDENTITY, changes, short_hashes, step_weights
from vg_assets.pipeline.publish import Outcome
from vg_assets.store.keys import digest
from vg_assets.store.store import Store
from vg_assets.store.version import Version
from vg_assets.training.integrator import Integrator

COLUMNS = {
    "id": "Names the clip.",
    "caption": "The caption, exactly as given.",
    "label": "The caption, exactly as given.",
    "path": "The media file.",
    "start": "Where the cut starts, in seconds.",
    "end": "Where the cut ends, in seconds.",
    "reason": "Why the row is rejected; empty for a good row.",
    "detail": "What was found.",
    "content": "The SHA-256 of the media file.",
    "clip_key": "The key of the clip's rows in the store: its content and its cut.",
    "bucket": "The shape that the clip is encoded at.",
}
SHOWN_REJECTED = 20


def code_version(scope: Scope, asset: str) -> str:
    """Of the encoder, its settings and its weights. A hub model counts by its name, so nothing is downloaded."""
    steps = [scope.dataset.steps(split)[asset] for split in scope.splits]
    step, sources = steps[0], scope.dataset.model_sources()
    weights: object = sources.get(step.model or "")
    if str(weights).startswith("/"):
        with suppress(VgAssetsError):  # the run reports a missing checkpoint
            weights = Store(scope.config.output).weight_hashes(
                step_weights(step, sources, download=False).files
            )
    settings = sorted({digest(each.settings) for each in steps})
    buckets = scope.dataset.recipe_settings().get("buckets") if asset in scope.dataset.media_assets else None
    precision = scope.config.compute.precision
    return digest(
        step.encoder.__name__, step.encoder.code_version, CODE_VERSION, settings, buckets, weights, precision
    )


def counts(rows: int, path: object) -> dict[str, Any]:
    return {"dagster/partition_row_count": rows, "rows": rows, "path": dg.MetadataValue.path(str(path))}


def table_schema(table: pd.DataFrame) -> dict[str, Any]:
    columns = [
        dg.TableColumn(str(name), str(kind), COLUMNS.get(str(name))) for name, kind in table.dtypes.items()
    ]
    return {"dagster/column_schema": dg.TableSchema(columns)}


def tensor_columns(tensors: dict[str, dict[str, Any]], prefix: str = "") -> list[dg.TableColumn]:
    """`tensors` as a manifest has them."""
    return [
        dg.TableColumn(
            prefix + name, f"{tensor['dtype']}{list(tensor['dims'].values())}", " x ".join(tensor["dims"])
        )
        for name, tensor in tensors.items()
    ]


def rejections(table: pd.DataFrame) -> dict[str, Any]:
    rejected = table.loc[table["reason"] != "", ["id", "reason", "detail"]]
    shown = [dg.TableRecord(row) for row in rejected.head(SHOWN_REJECTED).to_dict("records")]
    return {
        "rejected": len(rejected),
        **({"first rejected rows": dg.MetadataValue.table(shown)} if shown else {}),
    }


def feature_result(scope: Scope, build: Build, asset: str) -> dg.MaterializeResult:
    needs, current = build.needs(asset), build.folder.current()
    earlier = {e["bucket"]: e for e in current.manifest["features"] if e["asset"] == asset} if current else {}
    figures, columns, changed, rows = Integrator(distributed=False), [], [], 0
    for need in needs:
        places = build.locate(need.feature, need.keys)
        rows += int(places.found.sum())
        norms = places.records["norm"][places.found]
        figures.add_scalar("mean row norm", norms[np.isfinite(norms)])
        tensors = {name: vars(tensor) for name, tensor in need.feature.stored.tensors.items()}
        columns += tensor_columns(tensors, f"{need.bucket}/" if need.bucket else "")
        if need.bucket in earlier:
            changed += changes(earlier[need.bucket], need.feature.description)
    if computed := build.computed[asset]:
        figures.add_scalar("encode seconds a row", build.seconds[asset] / computed)
    feature = needs[0].feature if needs else build.feature(asset)
    description = feature.description
    same = "the same feature version" if earlier else "nothing to compare with"
    metadata = {
        **counts(rows, feature.stored.folder),
        "dagster/column_schema": dg.TableSchema(columns),
        "computed": computed,
        "reused": build.reused.get(asset, 0),
        "feature version": ", ".join(need.feature.fingerprint for need in needs),
        "weights": description["weights_source"],
        "weights' SHA-256": dict(zip(description["weights_files"], description["weights"], strict=True)),
        "settings": {name: description[name] for name in IDENTITY if name != "weights"},
        "changed since the current version": "; ".join(dict.fromkeys(changed)) or same,
        **figures.finalize(asset),
    }
    content = digest(*(part for need in needs for part in (need.feature.fingerprint, need.keys)))
    return dg.MaterializeResult(
        asset_key=scope.key(asset), metadata=metadata, data_version=dg.DataVersion(content)
    )


def audit_metadata(version: Version) -> dict[str, Any]:
    audit = version.manifest["audit"]
    records = [dg.TableRecord({"feature": asset, **result}) for asset, result in audit.items()]
    errors = {f"{asset} error": float(f"{result['error']:.2g}") for asset, result in audit.items()}
    return errors | ({"sample": dg.MetadataValue.table(records)} if records else {})


def training_set_metadata(build: Build, outcome: Outcome) -> dict[str, Any]:
    version, manifest = outcome.version, outcome.version.manifest
    columns = [dg.TableColumn(name, "str", COLUMNS[name]) for name in ("id", build.dataset.caption_column)]
    for entry in manifest["features"]:
        columns += tensor_columns(entry["tensors"], f"{entry['folder']}/")
    if outcome.previous is None:
        changed = "the first version"
    else:
        lines = compare_versions(outcome.previous, version).lines() if outcome.changed else []
        changed = "\n".join(f"{what}: {listed(ids)}" if ids else what for what, ids in lines) or "nothing"
    seconds = Integrator(distributed=False)
    seconds.add_dict({f"seconds: {name}": value for name, value in build.seconds.items()})
    return {
        **counts(manifest["rows"], build.folder.path / "current"),
        "dagster/column_schema": dg.TableSchema(columns),
        "version": version.name,
        "changed": changed,
        "rejected": manifest["rejected"],
        "rejected by reason": manifest["rejected_by_reason"],
        "computed": {asset: build.computed[asset] for asset in build.assets},
        "reused": {asset: build.reused.get(asset, 0) for asset in build.assets},
        "bytes": version.size_bytes,
        "data_dim": manifest["data_dim"],
        "settings": manifest["settings"],
        "weights": {entry["asset"]: short_hashes(entry["weights"]) for entry in manifest["features"]},
        **({"notes": "\n".join(build.notes)} if build.notes else {}),
        **seconds.finalize("build"),
    }
