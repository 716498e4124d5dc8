"""Globs, on a local disk and in an object store."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from vg_assets.errors import VgAssetsError
from vg_assets.sources import local, remote
from vg_assets.sources.files import reading
from vg_assets.sources.locations import is_remote, is_web, redact

_GLOB = re.compile(r"[*?[]")


def expand(locations: str | Sequence[str]) -> list[str]:
    """The locations, each once, with each glob replaced by its matches in sorted order."""
    found: list[str] = []
    for location in [locations] if isinstance(locations, str) else locations:
        if is_web(location) or not _GLOB.search(location):
            found.append(location)
            continue
        with reading(location):
            if is_remote(location):
                matches = remote.glob(location)
            else:
                paths = sorted(_glob(Path(), Path(location).parts), key=str)
                matches = sorted(map(str, {path.resolve(): path for path in reversed(paths)}.values()))
        if not matches:
            raise VgAssetsError(f"No file matches {redact(location)}.")
        found += matches
    if not found:
        raise VgAssetsError("The list of caption files is empty.")
    return list(dict.fromkeys(found))


def _glob(folder: Path, parts: Sequence[str]) -> Iterator[Path]:
    """Unlike `glob.glob`, this takes a real name literally, and fails on a folder that it cannot list."""
    if not parts:
        yield folder
    elif (folder / parts[0]).exists():
        yield from _glob(folder / parts[0], parts[1:])
    elif _GLOB.search(parts[0]) and folder.is_dir():
        entries = [folder / name for name in fnmatch.filter((e.name for e in folder.iterdir()), parts[0])]
        entries = [entry for entry in entries if not entry.name.startswith(".")]
        if parts[0] == "**":
            yield from _glob(folder, parts[1:] or ["*"])
        for entry in entries:
            if entry.name in local.SYSTEM_FOLDERS or local.is_output(str(entry)):
                continue
            if parts[0] != "**":
                yield from _glob(entry, parts[1:])
            elif entry.is_dir() and not entry.is_symlink():
                yield from _glob(entry, parts)
