"""Runs splits' jobs in this process, recorded in the instance that the UI shows."""

import logging
import signal
import socket
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import dagster as dg

from vg_assets.config import Config, load_config
from vg_assets.defs import build_definitions
from vg_assets.defs.instance import claimed_run, dagster_home
from vg_assets.defs.metadata import CAUSE
from vg_assets.defs.scope import GPU_POOL, job_name
from vg_assets.errors import VgAssetsError
from vg_assets.pipeline.selection import choose_splits

log = logging.getLogger(__name__)

INTERRUPTED = "DagsterExecutionInterruptedError"
QUIET: dict[str, Any] = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def build(
    config: Config | str | Path | None = None,
    dataset: str | None = None,
    split: str | Sequence[str] | None = None,
    *,
    allow_shrink: bool = False,
    on_built: Callable[[dict[str, Any]], None] | None = None,
) -> list[dict[str, Any]]:
    """Do what `vg-assets build` does. Returns a summary of each split, as its `--json` prints them.

    A split that fails does not stop the others: a VgAssetsError names every failure at the end.
    `on_built` is given each summary as soon as its split is done.
    """
    config = config if isinstance(config, Config) else load_config(config)
    chosen = choose_splits(config, dataset, [split] if isinstance(split, str) else split)
    definitions = build_definitions(replace(config, datasets=config.select(dataset)))
    run_config = QUIET | {"resources": {"vg_store": {"config": {"allow_shrink": allow_shrink}}}}
    summaries, faults = [], []
    with (
        _noticing_signals() as was_stopped,
        dg.DagsterInstance.from_config(str(dagster_home(config.path))) as instance,
    ):
        for name, each in chosen:
            try:
                summaries.append(run_split(definitions, instance, name, each, run_config))
                if on_built:
                    on_built(summaries[-1])
            except VgAssetsError as error:
                faults.append(str(error))
            if was_stopped():
                raise KeyboardInterrupt
    if faults:
        raise VgAssetsError("\n".join(faults))
    return summaries


@contextmanager
def _noticing_signals() -> Iterator[Callable[[], bool]]:
    """During a run, Dagster's own handlers take SIGINT and SIGTERM, and do not pass them on."""
    if threading.current_thread() is not threading.main_thread():
        yield lambda: False
        return
    reader, writer = socket.socketpair()

    def was_stopped() -> bool:
        with suppress(BlockingIOError):
            return not {signal.SIGINT, signal.SIGTERM}.isdisjoint(reader.recv(1 << 16, socket.MSG_DONTWAIT))
        return False

    with reader, writer:
        writer.setblocking(False)
        before = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        try:
            yield was_stopped
        finally:
            signal.set_wakeup_fd(before)


def run_split(
    definitions: dg.Definitions,
    instance: dg.DagsterInstance,
    name: str,
    split: str,
    run_config: dict[str, Any],
) -> dict[str, Any]:
    """The split's summary. A failed step or check is a VgAssetsError with its message."""
    job, run_id = definitions.resolve_job_def(job_name(name)), str(uuid.uuid4())
    with claimed_run(instance, run_id):
        for other in instance.event_log_storage.get_concurrency_info(GPU_POOL).active_run_ids:
            log.info("The run %s is using the GPUs. This one takes its turn after it.", other[:8])
        result = job.execute_in_process(run_config, instance, split, raise_on_error=False, run_id=run_id)
    faults = []
    for check in result.get_asset_check_evaluations():
        if not check.passed and check.severity == dg.AssetCheckSeverity.WARN:
            log.warning("%s/%s: %s", name, split, check.metadata[CAUSE].value)
    if not result.success:
        for event in result.get_step_failure_events():
            error = event.step_failure_data.error
            if failure := event.step_failure_data.user_failure_data:
                faults.append(failure.description or "")
            elif error and error.cls_name != INTERRUPTED:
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
    shown = {
        field: published[field].value
        for field in ("version", "rows", "rejected", "computed", "reused", "path")
    }
    exports = [
        {field: metadata[field].value for field in ("format", "path", "instructions")}
        for event in result.get_asset_materialization_events()
        if "instructions" in (metadata := event.materialization.metadata)
    ]
    return {"dataset": name, "split": split, **shown} | ({"exports": exports} if exports else {})
