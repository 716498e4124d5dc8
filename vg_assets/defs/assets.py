"""One dataset's assets. Each is a thin call into `pipeline`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dagster as dg
import pandas as pd

from vg_assets.captions.options import CaptionOptions
from vg_assets.defs import metadata
from vg_assets.defs.automation import backfill_condition
from vg_assets.defs.resources import Builds
from vg_assets.defs.scope import GPU_POOL, Scope
from vg_assets.errors import VgAssetsError
from vg_assets.media.requests import PROBE_VERSION
from vg_assets.pipeline.audit import AuditFailed
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.encode import encode_features
from vg_assets.pipeline.layouts import require_extras
from vg_assets.pipeline.publish import publish
from vg_assets.pipeline.rows import sources_digest, table_digest
from vg_assets.pipeline.stats import LATENT_ASSETS, latent_stats
from vg_assets.store.disk import replacing
from vg_assets.store.keys import digest
from vg_assets.store.splits import LATENT_STATS
from vg_assets.store.version import FORMAT, Version

CLIP_INDEX_FILE = "clip_index.parquet"
Body = Callable[[dg.AssetExecutionContext, Build], Iterator[Any]]


def asset_spec(scope: Scope, name: str, description: str, deps: Sequence[str], version: str) -> dg.AssetSpec:
    return dg.AssetSpec(
        scope.key(name),
        description=description,
        deps=[scope.key(dep) for dep in deps],
        group_name=scope.name,
        partitions_def=scope.partitions,
        code_version=version,
        automation_condition=backfill_condition(scope),
        skippable=True,
    )


def define(
    scope: Scope, name: str, specs: list[dg.AssetSpec], body: Body, **options: Any
) -> dg.AssetsDefinition:
    @dg.multi_asset(name=f"{scope.name}__{name}", specs=specs, **options)
    def assets(context: dg.AssetExecutionContext, vg_builds: dg.ResourceParam[Builds]):  # type: ignore[no-untyped-def]
        with scope.step(context, vg_builds) as build:
            yield from body(context, build)

    return assets


def current_version(build: Build) -> Version:
    if (version := build.folder.current()) is None:
        raise VgAssetsError(f"{build} has no version yet. Materialize training_set first.")
    version.require_whole()
    return version


def dataset_assets(scope: Scope) -> list[dg.AssetsDefinition]:
    dataset = scope.dataset
    assets = [_captions(scope), _clip_index(scope), _training_set(scope)]
    if dataset.text_assets:
        assets.append(_features(scope, "text_latents", dataset.text_assets, "captions"))
    if dataset.media_assets:
        assets.append(_features(scope, "media_features", dataset.media_assets, "clip_index"))
    if set(LATENT_ASSETS) & set(dataset.media_assets):
        assets.append(_latent_stats(scope))
    return assets


def _table_result(build: Build, table: pd.DataFrame, file: str, content: str) -> dg.MaterializeResult:
    table = table.drop(columns=["location", "stamp", "probe"], errors="ignore")
    build.folder.create()
    with replacing(path := build.folder.work / file) as temporary:
        table.to_parquet(temporary, index=False)
    shown = metadata.counts(len(table), path) | metadata.table_schema(table) | metadata.rejections(table)
    return dg.MaterializeResult(metadata=shown, data_version=dg.DataVersion(content))


def _captions(scope: Scope) -> dg.AssetsDefinition:
    def body(context: dg.AssetExecutionContext, build: Build) -> Iterator[Any]:
        require_extras(build.dataset)
        with build.store.in_use():
            result = _table_result(build, build.rows, "captions.parquet", sources_digest(build.rows))
        yield result

    description = "One row is a caption with the media file that it names, in the caption file's order."
    version = digest(scope.dataset.model_dump(include=set(CaptionOptions.model_fields)))
    return define(scope, "captions", [asset_spec(scope, "captions", description, [], version)], body)


def _clip_index(scope: Scope) -> dg.AssetsDefinition:
    def body(context: dg.AssetExecutionContext, build: Build) -> Iterator[Any]:
        with build.store.in_use():
            rows = build.index.rows
            content = table_digest(
                rows.drop(columns=["caption", "location", "path", "stamp", "detail", "probe"])
            )
            result = _table_result(build, rows, CLIP_INDEX_FILE, content)
        yield result

    description = (
        "One row is a clip: its content hash, its size, length and rates, and whether the recipe can use it."
    )
    version = digest(PROBE_VERSION, scope.dataset.recipe_settings())
    return define(
        scope, "clip_index", [asset_spec(scope, "clip_index", description, ["captions"], version)], body
    )


def _features(scope: Scope, name: str, assets: tuple[str, ...], source: str) -> dg.AssetsDefinition:
    """One step for all of `assets`, so that a clip is decoded once for whichever of them are selected."""

    def body(context: dg.AssetExecutionContext, build: Build) -> Iterator[Any]:
        selected = tuple(asset for asset in assets if scope.key(asset) in context.selected_asset_keys)
        encode_features(build, selected)
        with build.store.in_use():
            results = [metadata.feature_result(scope, build, asset) for asset in selected]
        yield from results

    steps = scope.dataset.steps()
    specs = [
        asset_spec(scope, asset, steps[asset].description, [source], metadata.code_version(scope, asset))
        for asset in assets
    ]
    return define(scope, name, specs, body, can_subset=True, pool=GPU_POOL)


def _training_set(scope: Scope) -> dg.AssetsDefinition:
    def body(context: dg.AssetExecutionContext, build: Build) -> Iterator[Any]:
        try:
            outcome = publish(build)
        except AuditFailed as failed:
            yield dg.AssetCheckResult(passed=False, description=str(failed))
            raise
        version = outcome.version
        yield dg.MaterializeResult(
            metadata=metadata.training_set_metadata(build, outcome), data_version=dg.DataVersion(version.name)
        )
        yield dg.AssetCheckResult(passed=True, metadata=metadata.audit_metadata(version))

    dataset = scope.dataset
    description = "One row is a clip with its caption and all its features, as the trainer reads it."
    deps = ["clip_index", *dataset.assets]
    spec = asset_spec(scope, "training_set", description, deps, digest(FORMAT, dataset.recipe_settings()))
    audit = dg.AssetCheckSpec(
        "audit",
        asset=spec.key,
        description="A sample of the new rows, computed again from the sources in float32, agrees with them.",
        blocking=True,
        partitions_def=scope.partitions,
    )
    return define(scope, "training_set", [spec], body, check_specs=[audit], pool=GPU_POOL)


def _latent_stats(scope: Scope) -> dg.AssetsDefinition:
    def body(context: dg.AssetExecutionContext, build: Build) -> Iterator[Any]:
        with build.store.in_use():
            version = current_version(build)
            stats = latent_stats(build.folder, version)
        columns = [
            dg.TableColumn("channel", "int"),
            dg.TableColumn("mean", "float"),
            dg.TableColumn("std", "float"),
        ]
        channels = [
            dg.TableRecord({"channel": channel, "mean": mean, "std": std})
            for channel, (mean, std) in enumerate(zip(stats["mean"], stats["std"], strict=True))
        ]
        shown: dict[str, Any] = metadata.counts(
            len(channels), build.folder.reports(version) / LATENT_STATS
        ) | {
            "dagster/column_schema": dg.TableSchema(columns),
            "version": version.name,
            "by channel": dg.MetadataValue.table(channels, dg.TableSchema(columns)),
            "spread by position": stats["spread_by_position"],
        }
        yield dg.MaterializeResult(metadata=shown, data_version=dg.DataVersion(stats["latents"]))

    description = "One row is a latent channel's mean and unbiased std, over the whole split."
    return define(
        scope, "latent_stats", [asset_spec(scope, "latent_stats", description, ["training_set"], "1")], body
    )
