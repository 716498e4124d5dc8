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
    name: Annotated[str, typer.Option(help="The dataset's name.")] = "vgg",
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=NAME", help="Such as caption=description. May be repeated."),
    ] = None,
    config: Annotated[Path, typer.Option(help="The file to write.")] = Path("vg_assets.yaml"),
) -> None:
    """Look at your clips and captions, say what is there, and write a config for them."""
    import yaml

    from vg_assets.pipeline.survey import survey
    from vg_assets.sources.locations import is_remote

    if config.exists():
        raise VgAssetsError(f"{config} exists already. Edit it, or name another file with --config.")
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
    document, findings = survey(
        name, settings, [from_config(each) for each in captions or ()], config.absolute()
    )
    folder.mkdir(parents=True, exist_ok=True)
    config.write_text(yaml.safe_dump(document, sort_keys=False, allow_unicode=True), encoding="utf-8")
    typer.echo("\n".join(findings))
    option = "" if config == Path("vg_assets.yaml") else f" --config {shlex.quote(str(config))}"
    typer.echo(f"Wrote {config}. Next: vg-assets build{option}")
