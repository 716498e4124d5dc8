"""The commands that launch Dagster runs."""

import json
import os
import signal
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Annotated, Any

import typer

from vg_assets.cli.options import AnyDataset, AnySplits, AsJson, ConfigFile, select
from vg_assets.errors import VgAssetsError


def build(
    dataset: AnyDataset = None, split: AnySplits = None, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """Compute what is missing and publish each split. The runs show in the UI's history."""
    import dagster as dg

    from vg_assets.defs import build_definitions
    from vg_assets.defs.instance import dagster_home
    from vg_assets.defs.launch import run_split

    loaded, chosen = select(config, dataset, split)
    definitions = build_definitions(replace(loaded, datasets=loaded.select(dataset)))
    summaries, faults, stopped = [], [], []

    def stop(number: int, frame: Any) -> None:
        stopped.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    with dg.DagsterInstance.from_config(str(dagster_home(loaded.path))) as instance:
        for name, each in chosen:
            try:
                with redirect_stdout(sys.stderr):
                    summaries.append(summary := run_split(definitions, instance, name, each))
            except VgAssetsError as error:
                faults.append(str(error))
                if stopped:
                    break
                continue
            computed = ", ".join(
                f"{count:,} {asset}" for asset, count in summary["computed"].items() if count
            )
            typer.echo(
                f"{name}/{each} {summary['version']}: {summary['rows']:,} rows, {summary['rejected']:,} rejected; "
                f"computed {computed or 'nothing'}. {loaded.output / name / each / 'current'}",
                err=as_json,
            )
    if as_json:
        typer.echo(json.dumps(summaries))
    if faults:
        raise VgAssetsError("\n".join(faults))


def ui(
    config: ConfigFile = None,
    port: int = 3000,
    host: Annotated[
        str, typer.Option(help="The UI has no login: any other address opens it to others.")
    ] = "127.0.0.1",
) -> None:
    """Run Dagster's UI and daemon, with lasting history."""
    import dagster as dg

    from vg_assets.config import ENVIRONMENT
    from vg_assets.defs.instance import clear_dead_runs, dagster_home

    loaded, _ = select(config, None, None)
    home = str(dagster_home(loaded.path))
    with dg.DagsterInstance.from_config(home) as instance:
        clear_dead_runs(instance)
    typer.echo(f"The UI is starting at http://{host}:{port}. Ctrl-C stops it.")
    quiet = "-Wignore:Function `dev_command`"  # it advises `dg dev`, which needs a package that we do not
    arguments = ["dev", "-m", "vg_assets.definitions", "-h", host, "-p", str(port)]
    command = [sys.executable, quiet, "-m", "dagster", *arguments]
    # A script's `&` ignores SIGINT. Dagster gives SIGTERM the same handler, so `kill` would not stop it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, command, {**os.environ, "DAGSTER_HOME": home, ENVIRONMENT: str(loaded.path)})
