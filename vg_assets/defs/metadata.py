"""What the UI shows of each asset and each materialization."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg
import numpy as np

from vg_assets.defs.scope import Scope
from vg_assets.encoders.spec import TensorSpec
from vg_assets.errors import VgAssetsError, listed
from vg_assets.media.requests import CODE_VERSION
from vg_assets.pipeline.build import Build, Outcome
from vg_assets.pipeline.diff import compare_versions
from vg_assets.sources.files import stamp
from vg_assets.stages.encode.features import changes, short_hashes, step_weights
from vg_assets.stages.table import CAPTION_COLUMNS, RowTable
from vg_assets.store.keys import digest
from vg_assets.store.manifest import IDENTITY
from vg_assets.store.version import Version
from vg_assets.training.integrator import Integrator

COLUMNS = {name: column.description for name, column in CAPTION_COLUMNS.items()}
SHOWN_REJECTED = 20


def code_version(scope: Scope, asset: str) -> str:
    """Of the encoder, its settings and its weights. Nothing is downloaded or hashed.

    A hub model counts by its name, and a file by its size and times.
    """
    steps = [scope.dataset.steps(split)[asset] for split in scope.splits]
    step, sources = steps[0], scope.dataset.model_sources()
    weights: object = sources.get(step.model or "")
    if str(weights).startswith("/"):
        with suppress(VgAssetsError):  # the run reports a missing checkpoint
            weights = [stamp(str(file)) for file in step_weights(step, sources, download=False).files]
    settings = sorted({digest(each.settings) for each in steps})
    buckets = scope.dataset.recipe_settings().get("buckets") if asset in scope.dataset.media_assets else None
    precision = scope.config.compute.precision
    return digest(
        step.encoder.__name__, step.encoder.code_version, CODE_VERSION, settings, buckets, weights, precision
    )


def counts(rows: int, path: object) -> dict[str, Any]:
    return {"dagster/partition_row_count": rows, "rows": rows, "path": dg.MetadataValue.path(str(path))}


def table_metadata(table: RowTable, file: Path) -> dict[str, Any]:
    described = {name: column.description for name, column in table.columns.items()}
    columns = [dg.TableColumn(name, str(table.rows[name].dtype), described.get(name)) for name in table.shown]
    rejected = table.rejected[["id", "reason", "detail"]]
    shown = [dg.TableRecord(row) for row in rejected.head(SHOWN_REJECTED).to_dict("records")]
    return {
        **counts(int(table.good.sum()) + len(rejected), file),
        "dagster/column_schema": dg.TableSchema(columns),
        "rejected": len(rejected),
        **({"first rejected rows": dg.MetadataValue.table(shown)} if shown else {}),
    }


def tensor_columns(tensors: dict[str, TensorSpec], prefix: str = "") -> list[dg.TableColumn]:
    return [
        dg.TableColumn(prefix + name, f"{tensor.dtype}{list(tensor.shape)}", " x ".join(tensor.dims))
        for name, tensor in tensors.items()
    ]


def feature_result(scope: Scope, build: Build, asset: str) -> dg.MaterializeResult:
    required, current = build.features.required(build.tables.selected, asset), build.split.folder.current()
    earlier = {e.bucket: e for e in current.manifest.features if e.asset == asset} if current else {}
    figures, columns, changed, rows = Integrator(distributed=False), [], [], 0
    for each in required:
        stored = build.features.locate(each.feature, each.keys)
        rows += int(stored.found.sum())
        norms = stored.records["norm"][stored.found]
        figures.add_scalar("mean row norm", norms[np.isfinite(norms)])
        columns += tensor_columns(each.feature.stored.tensors, f"{each.bucket}/" if each.bucket else "")
        if each.bucket in earlier:
            changed += changes(earlier[each.bucket].identity, each.feature.description)
    if computed := build.tally.computed[asset]:
        figures.add_scalar("encode seconds a row", build.tally.seconds[asset] / computed)
    feature = required[0].feature if required else build.features.get(asset)
    description = feature.description
    same = "the same feature version" if earlier else "nothing to compare with"
    metadata = {
        **counts(rows, feature.stored.folder),
        "dagster/column_schema": dg.TableSchema(columns),
        "computed": computed,
        "reused": build.tally.reused.get(asset, 0),
        "feature version": ", ".join(each.feature.fingerprint for each in required),
        "weights": description["weights_source"],
        "weights' SHA-256": dict(zip(description["weights_files"], description["weights"], strict=True)),
        "settings": {name: description[name] for name in IDENTITY if name != "weights"},
        "changed since the current version": "; ".join(dict.fromkeys(changed)) or same,
        **figures.finalize(asset),
    }
    content = digest(*(part for each in required for part in (each.feature.fingerprint, each.keys)))
    return dg.MaterializeResult(
        asset_key=scope.key(asset), metadata=metadata, data_version=dg.DataVersion(content)
    )


def audit_metadata(version: Version) -> dict[str, Any]:
    audit = version.manifest.audit
    records = [dg.TableRecord({"feature": asset, **vars(result)}) for asset, result in audit.items()]
    errors = {f"{asset} error": float(f"{result.error:.2g}") for asset, result in audit.items()}
    return errors | ({"sample": dg.MetadataValue.table(records)} if records else {})


def training_set_metadata(build: Build, outcome: Outcome) -> dict[str, Any]:
    version, manifest = outcome.version, outcome.version.manifest
    columns = [
        dg.TableColumn("id", "str", COLUMNS["id"]),
        dg.TableColumn(build.split.dataset.caption_column, "str", COLUMNS["caption"]),
    ]
    for entry in manifest.features:
        columns += tensor_columns(entry.tensors, f"{entry.folder}/")
    if outcome.previous is None:
        changed = "the first version"
    else:
        lines = compare_versions(outcome.previous, version).lines() if outcome.changed else []
        changed = "\n".join(f"{what}: {listed(ids)}" if ids else what for what, ids in lines) or "nothing"
    seconds = Integrator(distributed=False)
    seconds.add_dict({f"seconds: {name}": value for name, value in build.tally.seconds.items()})
    return {
        **counts(manifest.rows, version.path),
        "dagster/column_schema": dg.TableSchema(columns),
        "version": version.name,
        "changed": changed,
        "rejected": manifest.rejected,
        "rejected by reason": manifest.rejected_by_reason,
        "computed": {asset: build.tally.computed[asset] for asset in build.split.dataset.assets},
        "reused": {asset: build.tally.reused.get(asset, 0) for asset in build.split.dataset.assets},
        "bytes": version.size_bytes,
        "data_dim": manifest.data_dim,
        "settings": manifest.settings,
        "weights": {entry.asset: short_hashes(entry.weights) for entry in manifest.features},
        **({"notes": "\n".join(build.tally.notes)} if build.tally.notes else {}),
        **seconds.finalize("build"),
    }
