"""Reads one published version. Trainers import this, so it needs only the standard library."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from vg_assets.errors import VgAssetsError
from vg_assets.store.disk import take_lock

FORMAT = 1
MANIFEST, MEMMAP = "manifest.json", "memmap"
INDEX, REJECTED, ROWS = "index.tsv", "rejected.tsv", "rows.parquet"


class NoManifest(VgAssetsError):
    """The folder is not a published version, or has lost its manifest."""


def check_format(found: int, where: Path) -> None:
    if found > FORMAT:
        raise VgAssetsError(
            f"{where} is in format {found}, and this release of vg_assets reads up to format {FORMAT}. "
            "Upgrade vg_assets."
        )


@dataclass(frozen=True)
class Version:
    path: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> "Version":
        """Follow `current` once, so that a later publish changes nothing for this reader."""
        path = path.resolve()
        try:
            manifest = json.loads((path / MANIFEST).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError) as error:
            raise NoManifest(f"{path / MANIFEST} is missing or damaged. Run `vg-assets build`.") from error
        check_format(manifest["format"], path)
        return cls(path, manifest)

    @property
    def name(self) -> str:
        return self.manifest["version"]

    @property
    def size_bytes(self) -> int:
        return sum(facts["bytes"] for facts in self.manifest["files"].values())

    def damage(self) -> list[str]:
        """A line for each file that is missing or has the wrong size."""
        faults = []
        for name, facts in self.manifest["files"].items():
            file = self.path / name
            if not file.is_file():
                faults.append(f"{file} is missing")
            elif (size := file.stat().st_size) != facts["bytes"]:
                faults.append(f"{file} has {size} bytes, not {facts['bytes']}")
        return faults

    def require_whole(self) -> None:
        if faults := self.damage():
            raise VgAssetsError(f"{'; '.join(faults)}. Run `vg-assets build` to repair the set.")

    def hold(self) -> IO[bytes]:
        """Keep `gc` away from this version for as long as the returned file stays open."""
        file = (self.path / MANIFEST).open("rb")
        take_lock(file, shared=True)
        return file
