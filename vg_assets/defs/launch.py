"""Runs a split's job in this process, recorded in the instance that the UI shows."""

import logging
import uuid
from typing import Any

import dagster as dg

from vg_assets.defs.instance import claimed_run
from vg_assets.defs.scope import GPU_POOL, job_name
from vg_assets.errors import VgAssetsError

log = logging.getLogger(__name__)

SAID_ELSEWHERE = ("DagsterAssetCheckFailedError", "DagsterExecutionInterruptedError")
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_split(
    definitions: dg.Definitions, instance: dg.DagsterInstance, name: str, split: str
) -> dict[str, Any]:
    """The split's summary. A failed step or check is a VgAssetsError with its message."""
    job, run_id = definitions.resolve_job_def(job_name(name)), str(uuid.uuid4())
    with claimed_run(instance, run_id):
        for other in instance.event_log_storage.get_concurrency_info(GPU_POOL).active_run_ids:
            log.info("The run %s is using the GPUs. This one takes its turn after it.", other[:8])
        result = job.execute_in_process(QUIET, instance, split, raise_on_error=False, run_id=run_id)
    faults = []
    for check in result.get_asset_check_evaluations():
        if not check.passed and check.severity == dg.AssetCheckSeverity.WARN:
            log.warning("%s/%s: %s", name, split, check.description)
        elif not check.passed:
            faults.append(check.description or check.check_name)
    if not result.success:
        for event in result.get_step_failure_events():
            error = event.step_failure_data.error
            if failure := event.step_failure_data.user_failure_data:
                faults.append(failure.description or "")
            elif error and error.cls_name not in SAID_ELSEWHERE:
                faults.append(
                    f"{(error.cause or error).message.strip()} (run {result.run_id} has the traceback)"
                )
        raise VgAssetsError(
            f"{name}/{split} failed. " + ("\n".join(dict.fromkeys(faults)) or "It was interrupted.")
        )
    (published,) = (
        event.materialization.metadata
        for event in result.get_asset_materialization_events()
        if event.asset_key == dg.AssetKey([name, "training_set"])
    )
    shown = {field: published[field].value for field in ("version", "rows", "rejected", "computed", "reused")}
    return {"dataset": name, "split": split, **shown}
