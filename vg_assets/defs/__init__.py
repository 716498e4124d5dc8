"""Dagster's view of the pipeline: assets, checks, resources and automation, made from the config."""

import warnings
from pathlib import Path

import dagster as dg

from vg_assets.config import Config, load_config
from vg_assets.defs.assets import dataset_assets
from vg_assets.defs.automation import dataset_sensors
from vg_assets.defs.checks import dataset_checks
from vg_assets.defs.exports import export_assets
from vg_assets.defs.previews import previews_asset
from vg_assets.defs.resources import resources_of
from vg_assets.defs.scope import Scope, job_name


def build_definitions(config: Config | str | Path | None = None) -> dg.Definitions:
    """The definitions of a `vg_assets.yaml`, ready for `dg.Definitions.merge`."""
    config = config if isinstance(config, Config) else load_config(config)
    parts = [dg.Definitions(resources=resources_of(config))]
    with warnings.catch_warnings():
        # Partitioned checks are a preview, which is why Dagster's version is pinned. Users can do nothing about it.
        warnings.filterwarnings("ignore", ".*partition", dg.PreviewWarning)
        for name in config.datasets:
            scope = Scope.of(config, name)
            job = dg.define_asset_job(
                job_name(name),
                dg.AssetSelection.groups(name),
                description=f"Builds one split of {name}, from its captions to its checked training set.",
                executor_def=dg.in_process_executor,
            )
            parts.append(
                dg.Definitions(
                    assets=[*dataset_assets(scope), previews_asset(scope), *export_assets(scope)],
                    asset_checks=dataset_checks(scope),
                    jobs=[job],
                    sensors=dataset_sensors(scope, job),
                )
            )
    return dg.Definitions.merge(*parts)
