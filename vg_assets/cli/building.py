"""The commands that launch Dagster runs."""

import json
import os
import signal
import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from vg_assets.cli.options import AnyDataset, AnySplits, AsJson, ConfigFile, select, show_progress
from vg_assets.errors import VgAssetsError


def build(
    dataset: AnyDataset = None,
    split: AnySplits = None,
    allow_shrink: Annotated[
        bool, typer.Option("--allow-shrink", help="Publish a set that lost more than max_shrink of its rows.")
    ] = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Compute what is missing and publish each split. The runs show in the UI's history."""
    from vg_assets.defs import launch

    summaries, output = [], sys.stdout

    def show(summary: dict[str, Any]) -> None:
        summaries.append(summary)
        computed = ", ".join(f"{count:,} {asset}" for asset, count in summary["computed"].items() if count)
        typer.echo(
            f"{summary['dataset']}/{summary['split']} {summary['version']}: {summary['rows']:,} rows, "
            f"{summary['rejected']:,} rejected; computed {computed or 'nothing'}. {summary['path']}",
            file=sys.stderr if as_json else output,
        )
        for export in () if as_json else summary.get("exports", ()):
            typer.echo(f"\nExported as {export['format']}. {export['instructions']}\n", file=output)

    show_progress()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    try:
        with redirect_stdout(sys.stderr):
            launch.build(config, dataset, split, allow_shrink=allow_shrink, on_built=show)
    except KeyboardInterrupt:
        raise VgAssetsError(
            "The build was interrupted. The rows that it finished are kept for the next."
        ) from None
    finally:
        if as_json:
            typer.echo(json.dumps(summaries))


def ui(
    config: ConfigFile = None,
    port: int = 3000,
    host: Annotated[
        str, typer.Option(help="The UI has no login: any other address opens it to others.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(help="Another name that the explorer answers to, such as a proxy's. May be repeated."),
    ] = None,
) -> None:
    """Run Dagster's UI and daemon, with lasting history, and the explorer at /explore."""
    import dagster as dg

    from vg_assets.cli.server import HOST_NAMES, MODULE
    from vg_assets.config import ENVIRONMENT
    from vg_assets.defs.instance import clear_dead_runs, dagster_home

    loaded, _ = select(config, None, None)
    home = str(dagster_home(loaded.path))
    with dg.DagsterInstance.from_config(home) as instance:
        clear_dead_runs(instance)
    typer.echo(f"The UI is starting at http://{host}:{port}. Ctrl-C stops it.")
    typer.echo(f"Every row is at http://{host}:{port}/explore")
    quiet = "-Wignore:Function `dev_command`"  # it advises `dg dev`, which needs a package that we do not
    arguments = ["dev", "-m", "vg_assets.definitions", "-h", host, "-p", str(port)]
    command = [sys.executable, quiet, "-m", MODULE, *arguments]
    names = " ".join([host, *(allow_host or ())])
    settings = {"DAGSTER_HOME": home, ENVIRONMENT: str(loaded.path), HOST_NAMES: names}
    # A script's `&` ignores SIGINT. Dagster gives SIGTERM the same handler, so `kill` would not stop it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, command, {**os.environ, **settings})
