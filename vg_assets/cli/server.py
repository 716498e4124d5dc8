"""What `vg-assets ui` runs: `dagster dev`, with the explorer inside its web server.

Dagster has no hook for pages of one's own. So `dev` is made to start this module in place of its web server,
which is then made to ask the explorer first. Both names that are replaced belong to the pinned Dagster version.
"""

import multiprocessing
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

MODULE = "vg_assets.cli.server"
HOST_NAMES = "VG_ASSETS_UI_HOSTS"
"""The environment variable with the names that the explorer answers to, parted by spaces."""


def _run_dev() -> None:
    from dagster._cli import dev, main

    start = dev.open_ipc_subprocess

    def start_ours(parts: Sequence[str], **options: Any) -> Any:
        return start([MODULE if part == "dagster_webserver" else part for part in parts], **options)

    dev.open_ipc_subprocess = start_ours
    main()


def _run_web_server() -> None:
    from dagster_webserver import cli
    from starlette.routing import Route

    from vg_assets.config import ENVIRONMENT
    from vg_assets.explorer.app import explorer_app
    from vg_assets.explorer.catalog import ROOT

    create = cli.create_app_from_workspace_process_context
    explorer = explorer_app(Path(os.environ[ENVIRONMENT]), os.environ[HOST_NAMES].split())

    def create_both(*arguments: Any, **options: Any) -> Any:
        app = create(*arguments, **options)
        app.router.routes[:0] = [Route(ROOT, explorer), Route(ROOT + "/{rest:path}", explorer)]
        return app

    cli.create_app_from_workspace_process_context = create_both
    try:
        cli.main()
    finally:
        for decoder in multiprocessing.active_children():  # Python would wait for them at exit
            decoder.kill()


if __name__ == "__main__":
    if sys.argv[1] == "dev":
        _run_dev()
    else:
        _run_web_server()
