"""The command that tries this machine. It imports no Dagster, and needs neither media nor a config."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vg_assets.cli.options import AsJson, ConfigFile, show_progress
from vg_assets.errors import VgAssetsError

if TYPE_CHECKING:
    from vg_assets.doctor.datasets import DatasetReport
    from vg_assets.doctor.file_system import FileSystemReport

DatasetOrRecipe = Annotated[
    str | None,
    typer.Argument(metavar="[DATASET]", help="By default, every dataset. Without a config, name a recipe."),
]


def doctor(dataset: DatasetOrRecipe = None, as_json: AsJson = False, config: ConfigFile = None) -> None:
    """Try each encoder on this machine: its path, error, speed and memory. Check the output's file system."""
    show_progress()
    with tempfile.TemporaryDirectory() as scratch:
        reports = _examine(dataset, config, Path(scratch))
    if as_json:
        typer.echo(json.dumps([asdict(each) for each in reports]))
    else:
        lines = [line for each in reports for line in _dataset_lines(each)]
        typer.echo("\n".join([*lines, *_file_system_lines(reports[0].file_system)]))
    if any(each.has_faults for each in reports):
        raise VgAssetsError("A build would fail on this machine. The lines above say why.")


def _examine(name: str | None, file: Path | None, scratch: Path) -> list["DatasetReport"]:
    from vg_assets.config import find_config, load_config, parse_config
    from vg_assets.recipes import RECIPES

    try:
        file = find_config(file)
    except VgAssetsError as error:
        if file or name not in RECIPES:
            raise VgAssetsError(
                f"{error} To try a recipe without one, name it: {', '.join(RECIPES)}."
            ) from None
    from vg_assets.doctor.datasets import examine_dataset
    from vg_assets.doctor.file_system import examine_file_system

    if file is None:
        document = {"datasets": {"example": {"recipe": name, "media": ".", "captions": "."}}}
        return [examine_dataset(parse_config(document, scratch / "config"), "example", count_rows=False)]
    config = load_config(file)
    names, file_system = list(config.select(name)), examine_file_system(config.output)
    if file_system.faults:  # the encoders can still be tried
        config = replace(config, output=scratch)
    return [replace(examine_dataset(config, each), file_system=file_system) for each in names]


def _dataset_lines(report: "DatasetReport") -> Iterator[str]:
    from vg_assets.store.store import size_text

    width = max(len(each.asset) for each in report.assets)
    for card, count in report.devices.items():
        yield f"{report.dataset} ({report.recipe}) on {count} x {card}"
        yield f"  {'':<{width}}  {'path':<8}{'error':>8}{'a row':>13}{'over stock':>12}{'peak memory':>13}"
        for each in (each for each in report.assets if each.card == card):
            if each.seconds is None:
                yield f"  {each.asset:<{width}}  cannot run: {each.fault}"
                continue
            speedup = f"{each.speedup:.1f}x" if each.speedup else "-"
            yield (
                f"  {each.asset:<{width}}  {each.path:<8}{each.error:>8.1e}{each.seconds * 1000:>10,.1f} ms"
                f"{speedup:>12}{size_text(each.peak_bytes or 0):>13}"
            )
            for path, trial in each.trials.items():
                if trial.fault:
                    yield f"    the {path} path {trial.fault}"
                elif path not in (each.path, "float32"):
                    yield f"    the {path} path takes {(trial.seconds or 0) * 1000:,.1f} ms"
    if report.hours is not None:
        time = f"about {report.hours:,.1f} hours" if report.hours >= 0.1 else "a few minutes at most"
        yield f"  {report.rows:,} rows will take the encoders {time}."
    yield from (f"  {note}" for note in report.notes)


def _file_system_lines(report: "FileSystemReport | None") -> Iterator[str]:
    from vg_assets.store.store import size_text

    if report is None:
        return
    facts = [report.kind] if report.kind else []
    if report.free_bytes is not None and report.write_bytes_a_second:
        facts += [
            f"{size_text(report.free_bytes)} free",
            f"writes {size_text(report.write_bytes_a_second)}/s",
        ]
    yield f"Output {report.folder}: {', '.join(facts)}"
    yield from (f"  Fault: {fault}" for fault in report.faults)
    yield from (f"  Warning: {warning}" for warning in report.warnings)
    if not (report.faults or report.warnings):
        yield "  Locks, renames, links and holes all work."
