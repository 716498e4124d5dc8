"""Dagster's view of the pipeline: assets, checks, resources and automation, made from the config."""

import warnings
from pathlib import Path

import dagster as dg

from vg_assets.config import Config, load_config
from vg_assets.defs.assets import dataset_assets
from vg_assets.defs.automation import dataset_sensors
from vg_assets.defs.checks import dataset_checks
from vg_assets.defs.exports import export_assets
from vg_assets.defs.freshness import inputs_spec, up_to_date_check
from vg_assets.defs.look import look_sensor
from vg_assets.defs.previews import previews_asset
from vg_assets.defs.resources import resources_of
from vg_assets.defs.scope import Scope, job_name


def build_definitions(config: Config | str | Path | None = None) -> dg.Definitions:
    """The definitions of a `vg_assets.yaml`, ready for `dg.Definitions.merge`."""
    from_file = not isinstance(config, Config)
    config = config if isinstance(config, Config) else load_config(config)
    parts = [dg.Definitions(resources=resources_of(config))]
    with warnings.catch_warnings():
        # Partitioned checks are a preview, which is why Dagster's version is pinned. Users can do nothing about it.
        warnings.filterwarnings("ignore", ".*partition", dg.PreviewWarning)
        for name in config.datasets:
            parts.append(_dataset_definitions(Scope.of(config, name, from_file=from_file)))
    return dg.Definitions.merge(*parts)


def _dataset_definitions(scope: Scope) -> dg.Definitions:
    assets = [*dataset_assets(scope), previews_asset(scope), *export_assets(scope)]
    checks, up_to_date = dataset_checks(scope), up_to_date_check(scope)
    job = dg.define_asset_job(
        job_name(scope.name),
        dg.AssetSelection.groups(scope.name) - dg.AssetSelection.checks(up_to_date),
        description=f"Builds one split of {scope.name}, from its captions to its checked training set.",
        executor_def=dg.in_process_executor,
    )
    by_split = [key for each in (*assets, *checks) for key in each.check_keys]
    return dg.Definitions(
        assets=[inputs_spec(scope), *assets],
        asset_checks=[*checks, up_to_date],
        jobs=[job],
        sensors=[look_sensor(scope, by_split), *dataset_sensors(scope, job)],
    )
