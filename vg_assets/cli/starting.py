"""The commands that write a first config."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from vg_assets.cli.building import build
from vg_assets.errors import VgAssetsError

RECIPE_HELP = (
    "mmaudio-16k or -44k, mmaudio-audio-16k or -44k, scepter, cogvideox, wan, wan-5b, ltx-2 or opensora-text."
)


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("demo"),
    recipe: Annotated[str, typer.Option(help=RECIPE_HELP)] = "mmaudio-16k",
) -> None:
    """Write sample clips, small stand-in checkpoints and a config, then build them."""
    from vg_assets.demo.project import write_demo

    config = write_demo(folder, recipe)
    build(config=config)
    typer.echo(
        "\nThe demo's checkpoints are small stand-ins with random weights: this set is not for training.\n"
        f"To see it in Dagster's UI, run: vg-assets ui --config {shlex.quote(str(config))}"
    )


def init(
    media: Annotated[str, typer.Argument(help="The folder of clips, or its URL.")],
    captions: Annotated[
        list[str] | None,
        typer.Argument(help="A caption file, or one for each split. By default, what lies among the clips."),
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(help=f"{RECIPE_HELP} By default, one that suits the files.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The dataset's name. By default vgg, or the folder's if that is taken.")
    ] = None,
    default_caption: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The caption of each clip that has none.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=NAME", help="Such as caption=description. May be repeated."),
    ] = None,
    config: Annotated[Path, typer.Option(help="The file to write, or to add to.")] = Path("vg_assets.yaml"),
) -> None:
    """Look at your clips and captions, say what is there, and write a config for them."""
    from vg_assets.pipeline.survey.config_text import as_yaml
    from vg_assets.pipeline.survey.start import survey, write
    from vg_assets.sources.credentials import redact_text
    from vg_assets.sources.locations import is_remote

    config = config / "vg_assets.yaml" if config.is_dir() else config
    folder = config.absolute().parent

    def from_config(location: str) -> str:
        if is_remote(location) or Path(location).is_absolute():
            return location
        return os.path.relpath(Path(location).resolve(), folder.resolve())

    settings: dict[str, Any] = {"recipe": recipe, "media": from_config(media)}
    if column:
        settings["columns"] = {
            role: name or None for role, _, name in (each.partition("=") for each in column)
        }
    if default_caption is not None:
        settings["default_caption"] = default_caption
    try:
        new = survey(config.absolute(), name, settings, [from_config(each) for each in captions or ()])
    except VgAssetsError as error:
        hint = "\nWith init, `columns: {ROLE: NAME}` is --column ROLE=NAME, and ROLE= is null."
        raise VgAssetsError(f"{error}{hint if '`columns' in str(error) else ''}") from None
    typer.echo("\n".join(new.findings.lines))
    if not new.findings.is_usable:
        raise VgAssetsError("\n".join(["No row can be used, so nothing was written.", *new.findings.faults]))
    typer.echo(redact_text(f"\n{as_yaml({new.name: new.settings})}"))
    is_added = config.exists()
    write(config.absolute(), new)
    done = f"Added {new.name} to {config}" if is_added else f"Wrote {config}"
    which = f" {new.name}" if is_added else ""
    which += "" if config == Path("vg_assets.yaml") else f" --config {shlex.quote(str(config))}"
    if new.findings.faults:
        check = f"Then check with: vg-assets status{which}"
        raise VgAssetsError("\n".join([f"{done}, but it will not build yet.", *new.findings.faults, check]))
    typer.echo(f"{done}. Next: vg-assets build{which}")
