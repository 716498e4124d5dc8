"""The commands that keep, restore and delete versions. None of them imports Dagster."""

from typing import TYPE_CHECKING, Annotated

import typer

from vg_assets.cli.options import ConfigFile, VersionName, one_split
from vg_assets.errors import VgAssetsError

if TYPE_CHECKING:
    from vg_assets.store.store import Store
    from vg_assets.store.version import Version

UNUSED = "unused"


def pin(dataset: str, split: str, version: VersionName = "current", config: ConfigFile = None) -> None:
    """Keep a version whole, unpacking it if need be, and print its lasting path for a trainer."""
    from vg_assets.store.compaction import tidy
    from vg_assets.store.packing import make_whole

    chosen = one_split(config, dataset, split)
    with chosen.store.publishing():
        make_whole(chosen.store, found := chosen.folder.find(version))
        chosen.folder.set_pinned(found, True)
    tidy(chosen.store)
    typer.echo(found.path)


def unpin(dataset: str, split: str, version: VersionName = "current", config: ConfigFile = None) -> None:
    """Let gc pack a version again."""
    folder = one_split(config, dataset, split).folder
    folder.set_pinned(found := folder.find(version), False)
    typer.echo(f"{folder} {found.name} is not pinned.")


def restore(dataset: str, split: str, version: VersionName, config: ConfigFile = None) -> None:
    """Make a version current again, until the next build. A packed one needs no model and no source file."""
    from vg_assets.pipeline.owner import require_owner
    from vg_assets.store.compaction import tidy
    from vg_assets.store.packing import make_whole

    require_owner(chosen := one_split(config, dataset, split))
    with chosen.store.publishing():
        make_whole(chosen.store, found := chosen.folder.find(version))
        chosen.folder.make_current(found)
    tidy(chosen.store)
    typer.echo(f"{chosen} {found.name} is current. {found.path}")


def gc(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[VERSION]...", help=f"With --forget: such as v3 or vgg/train/v3, or {UNUSED}."
        ),
    ] = None,
    forget: Annotated[
        bool, typer.Option("--forget", help="Delete these versions' tensors for good.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="With --forget: do not ask.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")
    ] = False,
    keep: Annotated[
        int, typer.Option(min=0, help="Also leave whole this many versions before each current one.")
    ] = 0,
    config: ConfigFile = None,
) -> None:
    """Pack old versions, which `restore` can bring back. Current, pinned and open versions stay whole."""
    from vg_assets.config import load_config
    from vg_assets.store.gc import collect_garbage
    from vg_assets.store.store import Store, size_text

    if forget != bool(names):
        raise VgAssetsError("Name the versions to delete after --forget, as in `vg-assets gc --forget v3`.")
    store = Store(load_config(config).output)
    if names:
        return _forget(store, names, ask=not yes, dry_run=dry_run)
    done = collect_garbage(store, keep=keep, dry_run=dry_run)
    pack, delete, free = (
        ("Would pack", "Would delete", "would be freed") if dry_run else ("Packed", "Deleted", "freed")
    )
    lines = [
        *(f"{pack} {each}" for each in done.packed),
        *(f"{delete} {each}" for each in done.deleted),
        *done.notes,
    ]
    return typer.echo("\n".join([*lines, f"{size_text(done.freed_bytes)} {free}."]))


def _forget(store: "Store", names: list[str], *, ask: bool, dry_run: bool) -> None:
    from vg_assets.store.gc import forgetting
    from vg_assets.store.store import size_text

    versions = {(found := _find_anywhere(store, name)).path: found for name in names if name != UNUSED}
    with forgetting(store, list(versions.values()), unused=UNUSED in names) as plan:
        if not (losses := plan.losses()):
            return typer.echo("There is nothing to delete.")
        typer.echo("\n  ".join(["These would be lost for good, but for manifests and tables:", *losses]))
        if not dry_run:
            if ask:
                typer.confirm("Delete them?", abort=True)
            typer.echo(f"{size_text(plan.apply())} freed.")
        return None


def _find_anywhere(store: "Store", name: str) -> "Version":
    from vg_assets.store.gc import label

    place, _, short = name.rpartition("/")
    splits = [split for split in store.splits() if not place or str(split) == place]
    found = [version for split in splits if (version := split.named(short))]
    if len(found) > 1:
        choices = " or ".join(label(version).replace(" ", "/") for version in found)
        raise VgAssetsError(f"{name} could mean {choices}. Name one in full.")
    if not found:
        raise VgAssetsError(f"{store.output} has no version {name!r}. `vg-assets versions` lists them.")
    return found[0]
