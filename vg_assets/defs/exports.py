"""An asset for each format in a dataset's `export:`."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from vg_assets.defs.assets import asset_spec, current_version, define
from vg_assets.defs.scope import Scope
from vg_assets.errors import VgAssetsError
from vg_assets.exports.formats import find_format
from vg_assets.exports.run import export_version
from vg_assets.pipeline.build import Build
from vg_assets.recipes.dataset import export_asset


def export_assets(scope: Scope) -> list[dg.AssetsDefinition]:
    return [_export_asset(scope, name) for name in dict.fromkeys(scope.dataset.export)]


def _export_asset(scope: Scope, name: str) -> dg.AssetsDefinition:
    def body(context: dg.AssetExecutionContext, build: Build) -> Iterator[Any]:
        version = current_version(build)
        done = export_version(build.split, version, name)
        shown: dict[str, Any] = {
            "dagster/row_count": done.rows,
            "format": name,
            "version": version.name,
            "path": dg.MetadataValue.path(done.location),
            "files": done.files,
            "written": done.written,
            "bytes": done.size_bytes,
            "instructions": dg.MetadataValue.text(done.instructions),
        }
        yield dg.MaterializeResult(metadata=shown, data_version=dg.DataVersion(version.name))

    try:
        code_version = str(find_format(name, scope.dataset.recipe).code_version)
    except VgAssetsError as error:
        raise VgAssetsError(f"datasets.{scope.name}.export: {error}") from None
    asset = export_asset(name)
    description = f"One row is a row of the training set, in the format {name}."
    return define(scope, asset, [asset_spec(scope, asset, description, ["training_set"], code_version)], body)
