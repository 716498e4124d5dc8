"""Runs the job of a test's project, and reads the result."""

import dagster as dg

from vg_assets import build_definitions
from vg_assets.defs.launch import QUIET


def materialize(project, split="train", only=None, instance=None, **resources):
    """`resources` are settings as the launchpad gives them, by resource."""
    definitions = build_definitions(project.save())
    return definitions.resolve_job_def("build_vgg").execute_in_process(
        QUIET | {"resources": {name: {"config": config} for name, config in resources.items()}},
        instance,
        partition_key=split,
        asset_selection=only and [dg.AssetKey(["vgg", name]) for name in only],
        raise_on_error=False,
    )


def failed_checks(result):
    checks = result.get_asset_check_evaluations()
    return {
        f"{each.asset_key.path[1]}.{each.check_name}": each.description for each in checks if not each.passed
    }


def materialized(result):
    return {
        event.asset_key.path[1]: event.materialization for event in result.get_asset_materialization_events()
    }
