"""Exports one version of one split."""

import errno
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from vg_assets.errors import VgAssetsError
from vg_assets.exports.contents import Contents
from vg_assets.exports.folder import write_folder
from vg_assets.exports.formats import FORMATS, find_format
from vg_assets.exports.rows import ExportRows
from vg_assets.exports.upload import upload
from vg_assets.sources.locations import is_remote, is_web, redact
from vg_assets.stages.split import Split
from vg_assets.store.disk import locked
from vg_assets.store.splits import version_number
from vg_assets.store.version import Version


@dataclass(frozen=True)
class Exported:
    """`written` counts the files that were made anew; the others were there already, or are links."""

    title: str
    location: str
    rows: int
    files: int
    written: int
    size_bytes: int
    instructions: str

    def __str__(self) -> str:
        counts = f"{self.rows:,} rows in {self.files:,} files, {self.written:,} written"
        return f"{self.title}: {counts}. {self.location}\n\n{self.instructions}\n"


def export_version(split: Split, version: Version, name: str, to: str | None = None) -> Exported:
    """By default each version gets a folder of its own, which no later command changes or deletes."""
    kind = find_format(name, version.manifest.recipe)
    home = split.folder.path / "exports" / name
    if to and is_remote(to):
        _check_url(name, to)
        target = to.rstrip("/")
    else:
        target = str(Path(to or home / version.name).expanduser().resolve())
    contents = Contents(f"{split} {name}", version.name)
    with split.store.in_use(), version.hold(), locked(split.folder.work / f"export-{name}.lock"):
        rows = ExportRows(version)
        with closing(kind(split, rows, target)) as format_:
            if is_remote(target):
                with split.store.staging() as scratch:
                    written = upload(format_, contents, scratch)
            else:
                others = sorted(home.glob("v*"), key=lambda folder: -version_number(folder.name))
                try:
                    written = write_folder(format_, contents, others)
                except OSError as error:
                    advice = "Free some space, or give" if error.errno == errno.ENOSPC else "Give"
                    raise VgAssetsError(
                        f"Cannot export to {target}: {error.strerror}. {advice} another folder with --to."
                    ) from error
    size = sum(each.size for each in contents.files.values())
    return Exported(
        f"{rows} as {name}", target, len(rows), len(contents.files), written, size, format_.instructions()
    )


def _check_url(name: str, url: str) -> None:
    if not FORMATS[name].takes_url:
        raise VgAssetsError(
            f"The trainer of the format {name} reads a folder. Only webdataset goes to a URL."
        )
    if is_web(url) or redact(url) != url:
        raise VgAssetsError(
            f"Cannot export to {redact(url)}. Give an s3:// or gs:// address, with the credentials in the environment."
        )
