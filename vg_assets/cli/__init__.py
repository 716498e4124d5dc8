"""The `vg-assets` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from vg_assets.cli import building, doctor, exporting, inspecting, starting, upkeep
from vg_assets.errors import VgAssetsError

app = typer.Typer(
    help="Turn clips and captions into versioned, checked memmaps for training.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks show local variables, which may hold a credential
    rich_markup_mode=None,
)
for command in (
    starting.demo,
    starting.init,
    doctor.doctor,
    building.build,
    exporting.export,
    building.ui,
    inspecting.status,
    inspecting.verify,
    inspecting.versions,
    inspecting.diff,
    upkeep.pin,
    upkeep.unpin,
    upkeep.restore,
    upkeep.gc,
):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="vg-assets")
    except (VgAssetsError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
