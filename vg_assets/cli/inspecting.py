"""The commands that look at the store. None of them imports Dagster."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from vg_assets.cli.options import AnyDataset, AnySplits, AsJson, ConfigFile, VersionName, one_split, select
from vg_assets.errors import VgAssetsError, listed


def status(
    dataset: AnyDataset = None, split: AnySplits = None, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """Say what is missing or outdated and why, with the rows, bytes and time to come, and the rejected rows."""
    from vg_assets.extract.progress import duration_text
    from vg_assets.pipeline.build import Build
    from vg_assets.pipeline.status import split_status
    from vg_assets.store.store import size_text

    loaded, chosen = select(config, dataset, split)
    found = [
        split_status(Build.of(loaded, name, each, download=False, computes=False)) for name, each in chosen
    ]
    if as_json:
        return typer.echo(json.dumps([asdict(each) for each in found]))
    for each in found:
        typer.echo(f"{each.dataset}/{each.split} {each.version or '(no version)'}: {each.state}")
        for feature in each.features:
            line = f"  {feature.asset:<14} {feature.stored:,} rows stored"
            if feature.to_compute:
                time = "" if feature.seconds is None else f", about {duration_text(feature.seconds)}"
                line += f"; {feature.to_compute:,} to compute ({size_text(feature.bytes)}{time})"
                line += f": {'; '.join(feature.why)}"
            typer.echo(line)
        for rejected in each.rejected:
            fate = "failed last time, to be tried again" if rejected.tried_again else "rejected"
            typer.echo(
                f"  {rejected.reason:<14} {rejected.rows:,} {fate}: {listed(rejected.ids, 3)} "
                f"({rejected.ids[0]}: {rejected.detail})"
            )
    return None


def verify(
    dataset: AnyDataset = None,
    split: AnySplits = None,
    version: Annotated[str, typer.Option(help="The version to check.")] = "current",
    rows: Annotated[int, typer.Option(min=1, help="How many rows of each feature to compute again.")] = 8,
    config: ConfigFile = None,
) -> None:
    """Check every stored byte, and compute a sample of rows again from the sources in float32.

    Given a version's folder in place of DATASET, check only its bytes, which needs no config.
    """
    from vg_assets.pipeline import verify as verifying
    from vg_assets.pipeline.build import Build
    from vg_assets.store.version import MANIFEST, Version

    if dataset and (not dataset.replace("_", "").isalnum() or Path(dataset, MANIFEST).exists()):
        copy = Version.open(Path(dataset))
        if faults := verifying.byte_faults(copy):
            raise VgAssetsError("\n  ".join([f"{copy.path} FAILED. Copy it again.", *faults]))
        return typer.echo(f"{copy.path}: every byte matches its checksum.")
    loaded, chosen = select(config, dataset, split)
    failed = []
    for name, each in chosen:
        build = Build.of(loaded, name, each, computes=False)
        checked = build.split.folder.find(version)
        verdict = verifying.verify(checked, build.tables, build.features, rows)
        # An old version is expected to differ from today's sources.
        wrong = verdict.faults or (verdict.outdated and version == "current")
        typer.echo(f"{build.split} {checked.name}: {'FAILED' if wrong else 'passed'}")
        for asset, result in verdict.audit.items():
            typer.echo(
                f"  {asset:<14} error {result.error:.1e} in {result.rows} rows, limit {result.limit:.0e}"
            )
        for line in verdict.faults + verdict.outdated:
            typer.echo(f"  {line}")
        failed += [str(build.split)] if wrong else []
    if failed:
        raise VgAssetsError(
            f"{', '.join(failed)} failed. `vg-assets build` publishes a version that is right."
        )
    return None


def versions(
    dataset: AnyDataset = None, split: AnySplits = None, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """List each split's versions, oldest first."""
    from vg_assets.store.store import Store

    loaded, chosen = select(config, dataset, split)
    entries = []
    for name, each in chosen:
        folder = Store(loaded.output).split(name, each)
        current = folder.current()
        for version in folder.versions():
            entry = {
                key: getattr(version.manifest, key)
                for key in ("dataset", "split", "version", "created", "rows", "rejected")
            }
            marks = {
                "current": bool(current and current.name == version.name),
                "pinned": folder.is_pinned(version),
                "packed": version.state == "packed",
                "forgotten": version.state == "forgotten",
                "damaged": bool(version.damage()),
            }
            entries.append(entry | marks | {"path": str(version.path)})
            if not as_json:
                shown = " ".join(mark for mark, is_set in marks.items() if is_set)
                typer.echo(
                    f"{folder} {version.name}  {entry['created']}  {entry['rows']:,} rows  {shown}".rstrip()
                )
    if as_json or not entries:
        typer.echo(json.dumps(entries) if as_json else "There are no versions yet. Run `vg-assets build`.")


def diff(
    dataset: str,
    split: str,
    old: Annotated[str | None, typer.Argument(help="By default, the version before NEW.")] = None,
    new: VersionName = "current",
    as_json: Annotated[bool, typer.Option("--json", help="Print every id, as JSON.")] = False,
    config: ConfigFile = None,
) -> None:
    """Tell the rows added, removed and recomputed between two versions, and why."""
    from vg_assets.pipeline.diff import compare_versions

    folder = one_split(config, dataset, split).folder
    after = folder.find(new)
    if old is None:
        names = [version.name for version in folder.versions()]
        if names[0] == after.name:
            raise VgAssetsError(
                f"{after.name} is the oldest version of {folder}. Name two versions to compare."
            )
        old = names[names.index(after.name) - 1]
    before = folder.find(old)
    difference = compare_versions(before, after)
    if as_json:
        return typer.echo(json.dumps({"old": before.name, "new": after.name, **asdict(difference)}))
    lines = [f"{what}, {len(ids):,}: {listed(ids)}" if ids else what for what, ids in difference.lines()]
    return typer.echo("\n  ".join([f"{folder} {before.name} -> {after.name}", *(lines or ["no difference"])]))
