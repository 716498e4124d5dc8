"""What the UI shows of each asset and each materialization."""

from pathlib import Path
from typing import Any

import dagster as dg
import numpy as np
import yaml

from vg_assets.defs import markdown
from vg_assets.defs.scope import Scope, explorer_url
from vg_assets.encoders.spec import TensorSpec
from vg_assets.errors import listed
from vg_assets.media.requests import CODE_VERSION
from vg_assets.pipeline.build import Build, Outcome
from vg_assets.pipeline.changes import weights_stamp
from vg_assets.pipeline.diff import compare_versions
from vg_assets.sources.locations import redact
from vg_assets.stages.encode.features import changes, short_hashes
from vg_assets.stages.split import Split
from vg_assets.stages.table import CAPTION_COLUMNS, RowTable
from vg_assets.store.keys import digest
from vg_assets.store.manifest import IDENTITY
from vg_assets.store.version import CONFIG, Version
from vg_assets.training.integrator import Integrator

COLUMNS = {name: column.description for name, column in CAPTION_COLUMNS.items()}
SHOWN_REJECTED = 20
CAUSE = "cause"


def code_version(scope: Scope, asset: str) -> str:
    """Of the encoder, its settings and its weights. Nothing is downloaded or hashed."""
    steps = [scope.dataset.steps(split)[asset] for split in scope.splits]
    step, weights = steps[0], weights_stamp(steps[0], scope.dataset.model_sources())
    settings = sorted({digest(each.settings) for each in steps})
    buckets = scope.dataset.recipe_settings().get("buckets") if asset in scope.dataset.media_assets else None
    precision = scope.config.compute.precision
    return digest(
        step.encoder.__name__, step.encoder.code_version, CODE_VERSION, settings, buckets, weights, precision
    )


def counts(rows: int, path: object) -> dict[str, Any]:
    return {"dagster/partition_row_count": rows, "rows": rows, "path": dg.MetadataValue.path(str(path))}


def rounded(figures: dict[str, Any]) -> dict[str, float]:
    return {name: float(f"{value:.3g}") for name, value in figures.items() if value is not None}


def check_failure(faults: str) -> dict[str, Any]:
    """A check's page shows the description, and the run's log the metadata."""
    return {"passed": False, "description": markdown.sentence(faults), "metadata": {CAUSE: faults}}


def sources_metadata(captions: str, media: str) -> dict[str, Any]:
    return {"caption files": dg.MetadataValue.path(captions), "media": dg.MetadataValue.path(redact(media))}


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
        **rounded(figures.finalize(asset)),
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


def version_metadata(split: Split, version: Version) -> dict[str, Any]:
    """What a version is, and what it was made from. All of it stays true when `current` moves on."""
    manifest = version.manifest
    columns = [
        dg.TableColumn("id", "str", COLUMNS["id"]),
        dg.TableColumn(split.dataset.caption_column, "str", COLUMNS["caption"]),
    ]
    for entry in manifest.features:
        columns += tensor_columns(entry.tensors, f"{entry.folder}/")
    weights = {
        entry.asset: f"{entry.asset}: {entry.weights_source} (SHA-256 {short_hashes(entry.weights)})"
        for entry in manifest.features
        if entry.weights
    }
    config = version.path / CONFIG  # versions in format 1 have none
    return {
        "version": version.name,
        **counts(manifest.rows, version.path),
        "explore the rows": explorer_url(split.dataset_name, split.name, version.name),
        "compare versions": explorer_url(split.dataset_name, split.name),
        **sources_metadata(manifest.sources["captions"], manifest.sources["media"]),
        "weights": dg.MetadataValue.md(markdown.bullets(weights.values()) or "none"),
        "dagster/column_schema": dg.TableSchema(columns),
        "rejected": manifest.rejected,
        "rejected by reason": manifest.rejected_by_reason,
        "bytes": version.size_bytes,
        "data_dim": manifest.data_dim,
        "settings": manifest.settings,
        **({"config": yaml.safe_load(config.read_bytes())} if config.exists() else {}),
    }


def _changes(outcome: Outcome) -> list[str]:
    if outcome.previous is None:
        return ["the first version"]
    lines = compare_versions(outcome.previous, outcome.version).lines() if outcome.changed else []
    return [f"{what}: {listed(ids)}" if ids else what for what, ids in lines] or ["nothing"]


def training_set_metadata(build: Build, outcome: Outcome) -> dict[str, Any]:
    tally, assets = build.tally, build.split.dataset.assets
    return {
        "version": outcome.version.name,
        "changed": dg.MetadataValue.md(markdown.bullets(_changes(outcome))),
        **version_metadata(build.split, outcome.version),
        "computed": {asset: tally.computed[asset] for asset in assets},
        "reused": {asset: tally.reused.get(asset, 0) for asset in assets},
        **({"notes": dg.MetadataValue.md(markdown.bullets(tally.notes))} if tally.notes else {}),
        **rounded({f"seconds: {name}": value for name, value in tally.seconds.items()}),
    }
