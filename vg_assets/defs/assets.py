"""One dataset's assets. Each is a thin call into `pipeline`."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dagster as dg

from vg_assets.captions.options import CaptionOptions
from vg_assets.defs import events, metadata
from vg_assets.defs.automation import backfill_condition
from vg_assets.defs.resources import Builds
from vg_assets.defs.scope import GPU_POOL, Scope, explorer_url
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.build import Build
from vg_assets.pipeline.tables import stages_of
from vg_assets.stages import read
from vg_assets.stages.audit.stage import AuditFailed
from vg_assets.stages.stage import table_file
from vg_assets.stages.stats import LATENT_ASSETS, latent_stats
from vg_assets.store.keys import digest
from vg_assets.store.manifest import FORMAT
from vg_assets.store.splits import LATENT_STATS
from vg_assets.store.version import Version

log = logging.getLogger(__name__)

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
    if (version := build.split.folder.current()) is None:
        raise VgAssetsError(f"{build.split} has no version yet. Materialize training_set first.")
    version.require_whole()
    return version


def dataset_assets(scope: Scope) -> list[dg.AssetsDefinition]:
    dataset = scope.dataset
    options = dataset.model_dump(include=set(CaptionOptions.model_fields))
    assets, last = [_table_asset(scope, read.ASSET, read.DESCRIPTION, [], options)], read.ASSET
    for stage in stages_of(dataset):
        pool = GPU_POOL if stage.uses_gpu(dataset) else None
        assets.append(
            _table_asset(scope, stage.asset, stage.description, [last], stage.settings(dataset), pool)
        )
        last = stage.asset
    if dataset.text_assets:
        assets.append(_features(scope, "text_latents", dataset.text_assets, last))
    if dataset.media_assets:
        assets.append(_features(scope, "media_features", dataset.media_assets, last))
    assets.append(_training_set(scope, last))
    if set(LATENT_ASSETS) & set(dataset.media_assets):
        assets.append(_latent_stats(scope))
    return assets


def _table_asset(
    scope: Scope, name: str, description: str, deps: list[str], settings: Any, pool: str | None = None
) -> dg.AssetsDefinition:
    def body(context: dg.AssetExecutionContext, build: Build) -> Iterator[Any]:
        with build.split.store.in_use():
            if name == read.ASSET:
                _note_new_splits(scope, build)
            table = build.tables.of(name)
        shown = metadata.table_metadata(table, table_file(build.split, name))
        if name == read.ASSET:
            shown |= metadata.sources_metadata(
                read.shown_files(build.split.dataset.captions_of(build.split.name)), build.split.dataset.media
            )
        yield dg.MaterializeResult(metadata=shown, data_version=dg.DataVersion(table.digest))

    return define(
        scope, name, [asset_spec(scope, name, description, deps, digest(settings))], body, pool=pool
    )


def _note_new_splits(scope: Scope, build: Build) -> None:
    if (names := read.split_names(build.split.dataset, build.split.store)) != scope.splits:
        log.warning(
            "The splits of %s are now %s. Reload the definitions to see them.", scope.name, ", ".join(names)
        )


def _features(scope: Scope, name: str, assets: tuple[str, ...], source: str) -> dg.AssetsDefinition:
    """One step for all of `assets`, so that a clip is decoded once for whichever of them are selected."""

    def body(context: dg.AssetExecutionContext, build: Build) -> Iterator[Any]:
        selected = tuple(asset for asset in assets if scope.key(asset) in context.selected_asset_keys)
        build.encode(selected)
        with build.split.store.in_use():
            results = [metadata.feature_result(scope, build, asset) for asset in selected]
        yield from results

    steps = scope.dataset.steps()
    specs = [
        asset_spec(scope, asset, steps[asset].description, [source], metadata.code_version(scope, asset))
        for asset in assets
    ]
    return define(scope, name, specs, body, can_subset=True, pool=GPU_POOL)


def _training_set(scope: Scope, rows: str) -> dg.AssetsDefinition:
    def body(context: dg.AssetExecutionContext, build: Build) -> Iterator[Any]:
        try:
            outcome = build.publish()
        except AuditFailed as failed:
            yield dg.AssetCheckResult(**metadata.check_failure(str(failed)))
            raise
        version = outcome.version
        yield dg.MaterializeResult(
            metadata=metadata.training_set_metadata(build, outcome),
            data_version=dg.DataVersion(version.name),
            tags=events.built_from_inputs(context.instance, scope, build.split.name, version.name),
        )
        yield dg.AssetCheckResult(passed=True, metadata=metadata.audit_metadata(version))

    dataset = scope.dataset
    description = "One row is a clip with its caption and all its features, as the trainer reads it."
    deps = [events.INPUTS, rows, *dataset.assets]
    spec = asset_spec(scope, "training_set", description, deps, digest(FORMAT, dataset.recipe_settings()))
    links = {f"versions of {split}": explorer_url(scope.name, split) for split in scope.splits}
    spec = spec.merge_attributes(metadata=links)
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
        with build.split.store.in_use():
            version = current_version(build)
            stats = latent_stats(build.split.folder, version)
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
            len(channels), build.split.folder.reports(version) / LATENT_STATS
        ) | {
            "dagster/column_schema": dg.TableSchema(columns),
            "version": version.name,
            "by channel": dg.MetadataValue.table(channels, dg.TableSchema(columns)),
        }
        yield dg.MaterializeResult(metadata=shown, data_version=dg.DataVersion(stats["latents"]))

    description = "One row is a latent channel's mean and unbiased std, over the whole split."
    return define(
        scope, "latent_stats", [asset_spec(scope, "latent_stats", description, ["training_set"], "1")], body
    )
