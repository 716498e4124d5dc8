"""The command that writes a version in another trainer's format."""

from typing import Annotated

import typer

from vg_assets.cli.options import AnySplits, ConfigFile, select


def export(
    dataset: Annotated[str, typer.Argument(metavar="DATASET")],
    format_: Annotated[
        str, typer.Argument(metavar="FORMAT", help="musubi, diffsynth, ltx, webdataset or clips.")
    ],
    split: AnySplits = None,
    version: Annotated[str, typer.Option(help="In full, by its number (v3), or current.")] = "current",
    to: Annotated[
        str | None,
        typer.Option(
            metavar="DIR_OR_URL",
            help="By default OUTPUT/DATASET/SPLIT/exports/FORMAT/VERSION. Several splits get a folder each.",
        ),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Write a version in another trainer's format, and say what to give the trainer."""
    from vg_assets.exports.formats import find_format
    from vg_assets.exports.run import export_version
    from vg_assets.stages.split import Split

    loaded, chosen = select(config, dataset, split)
    splits = [Split.of(loaded, *each) for each in chosen]
    if version == "current":  # an older version may be of another recipe
        find_format(format_, loaded.datasets[dataset].recipe)
    for each, found in [(each, each.folder.find(version)) for each in splits]:
        target = f"{to.rstrip('/')}/{each.name}" if to and len(splits) > 1 else to
        typer.echo(str(export_version(each, found, format_, target)))
