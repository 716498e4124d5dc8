"""Tries, in a scratch folder, what the store needs of the file system under the output."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vg_assets.errors import VgAssetsError
from vg_assets.store.disk import commit_folder, locked, sync

MOUNTS = Path("/proc/self/mounts")
SAMPLE_BYTES = 32 << 20
_LOCAL_LOCKS = {"nolock", "local_lock=all", "local_lock=flock", "localflock"}


@dataclass
class FileSystemReport:
    """A build cannot work with a fault. A warning costs space, or matters only with several machines."""

    folder: str
    kind: str = ""
    free_bytes: int | None = None
    write_bytes_a_second: float | None = None
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def examine_file_system(output: Path) -> FileSystemReport:
    kind, options = _mount(output)
    report = FileSystemReport(str(output), kind)
    try:
        output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".doctor", dir=output) as scratch:
            report.free_bytes = shutil.disk_usage(output).free
            report.write_bytes_a_second = _write_speed(Path(scratch, "data"))
            checks: list[tuple[Callable[[Path], bool], list[str], str]] = [
                (_locks, report.faults, "File locks do not work, so builds and gc cannot keep apart"),
                (_links_symbolically, report.faults, "Symbolic links do not work, and `current` is one"),
                (
                    _renames_folders,
                    report.faults,
                    "A folder cannot be renamed, which is how rows are committed",
                ),
                (_links_hard, report.warnings, "Hard links do not work, so each version is a whole copy"),
                (
                    _keeps_holes,
                    report.warnings,
                    "Files cannot have holes, so the padding of text takes space",
                ),
            ]
            for works, findings, problem in checks:
                try:
                    findings += [] if works(Path(scratch)) else [f"{problem}."]
                except OSError as error:
                    findings.append(f"{problem} ({error.strerror}).")
                except VgAssetsError:
                    findings.append(f"{problem}.")
    except OSError as error:
        report.faults.append(f"Cannot write to it ({error.strerror}). Choose another `output`.")
    for option in sorted(options & _LOCAL_LOCKS):
        report.warnings.append(f"It is mounted with `{option}`, so only one machine may use it.")
    return report


def _mount(folder: Path) -> tuple[str, set[str]]:
    """The kind and options of the last mount above the folder, where the system lists them."""
    depth, found = 0, ("", set[str]())
    with suppress(OSError):
        for line in MOUNTS.read_text(errors="surrogateescape").splitlines():
            _, place, kind, options, *_ = line.split(" ")
            root = Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), place))
            if folder.resolve().is_relative_to(root) and len(root.parts) >= depth:
                depth, found = len(root.parts), (kind, set(options.split(",")))
    return found


def _write_speed(file: Path) -> float:
    data, started = os.urandom(SAMPLE_BYTES), time.perf_counter()
    file.write_bytes(data)
    sync(file)
    return SAMPLE_BYTES / (time.perf_counter() - started)


def _locks(folder: Path) -> bool:
    with (
        locked(folder / "lock", shared=True, wait=False) as first,
        locked(folder / "lock", wait=False) as second,
    ):
        return first and not second


def _links_symbolically(folder: Path) -> bool:
    (folder / "symbolic").symlink_to("data")
    return (folder / "symbolic").is_symlink()


def _renames_folders(folder: Path) -> bool:
    (folder / "staged").mkdir()
    (folder / "staged/file").touch()
    commit_folder(folder / "staged", folder / "committed")
    return (folder / "committed/file").exists()


def _links_hard(folder: Path) -> bool:
    os.link(folder / "data", folder / "hard")
    return (folder / "hard").samefile(folder / "data")


def _keeps_holes(folder: Path) -> bool:
    (file := folder / "sparse").touch()
    os.truncate(file, SAMPLE_BYTES)
    return file.stat().st_blocks * 512 < SAMPLE_BYTES / 2
