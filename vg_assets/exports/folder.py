"""Writes an export to a folder: beside it first, then in its place by rename."""

import glob
import logging
import os
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vg_assets.errors import VgAssetsError
from vg_assets.exports.contents import CONTENTS, Contents, Written, require_ours
from vg_assets.exports.format import File, Format
from vg_assets.extract.progress import Progress
from vg_assets.store.disk import sync, unique_name

log = logging.getLogger(__name__)

THREADS = 8
BATCH = 1024


def write_folder(format_: Format, contents: Contents, others: list[Path]) -> int:
    """Fill `contents.files`. Returns how many files were written, and not linked.

    Files are linked from the export in the target, or else from the first of `others` that is an export.
    """
    target = Path(format_.target)
    _recover(target)
    if replaces := target.exists() and (not target.is_dir() or any(target.iterdir())):
        source, earlier = target, require_ours(_read_contents(target), contents, str(target))
    else:
        found = ((folder, each) for folder in others if (each := _read_contents(folder)))
        source, earlier = next(found, (target, Contents("", "")))
    files = list(format_.files(earlier.groups))

    intact = {name for name, written in earlier.files.items() if _is_intact(source, name, written)}
    kept = {
        file.name
        for file in (files if replaces else ())
        if file.name in earlier.files and earlier.files[file.name].key == file.key
        if file.name in intact or (file.editable and (target / file.name).is_file())
    }
    contents.files = {name: earlier.files[name] for name in kept}
    if len(kept) == len(files) == len(earlier.files) and earlier.version == contents.version:
        return 0

    staged = _start(target, files)
    try:
        if replaces:
            _carry_over(target, staged, kept, earlier, intact)
        linkable = {earlier.files[name].key: name for name in intact}
        wanted = [file for file in files if file.name not in kept]
        count = _fill(staged, wanted, source, linkable, contents)
        (staged / CONTENTS).write_bytes(contents.to_bytes())
        sync(staged / CONTENTS)
        for folder, _, _ in os.walk(staged):
            sync(Path(folder))
        if replaces:
            target.rename(_set_aside(target))
        staged.rename(target)
        sync(target.parent)
    finally:
        _recover(target)
    return count


def _read_contents(folder: Path) -> Contents | None:
    return Contents.parse((folder / CONTENTS).read_bytes()) if (folder / CONTENTS).is_file() else None


def _is_intact(folder: Path, name: str, written: Written) -> bool:
    try:
        status = (folder / name).stat()
    except FileNotFoundError:
        return False
    return (status.st_size, status.st_mtime_ns) == (written.size, written.mtime_ns)


def _set_aside(target: Path) -> Path:
    return target.with_name(f".{target.name}.replaced")


def _new_partial(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial-{unique_name()}")


def _recover(target: Path) -> None:
    """Put back an export that was set aside and not replaced, and delete what is unfinished."""
    if (old := _set_aside(target)).exists():
        old.rename(_new_partial(target) if target.exists() else target)
    for partial in target.parent.glob(f".{glob.escape(target.name)}.partial-{'?' * len(unique_name())}"):
        shutil.rmtree(partial)


def _start(target: Path, files: list[File]) -> Path:
    if target.is_mount() or Path.cwd().is_relative_to(target):
        raise VgAssetsError(
            f"An export takes the place of its folder, and {target} is a mount point or contains the working "
            "folder. Give a folder inside it with --to, or run the command from elsewhere."
        )
    staged = _new_partial(target)
    for folder in {file.name.rpartition("/")[0] for file in files}:
        (staged / folder).mkdir(parents=True, exist_ok=True)
    return staged


def _carry_over(target: Path, staged: Path, kept: set[str], earlier: Contents, intact: set[str]) -> None:
    """Link the files that stay, and those that a user or a trainer added. An edited note gets a new name."""
    shutil.copymode(target, staged)
    for folder, subfolders, names in os.walk(target):
        for path in (Path(folder, name) for name in (*names, *subfolders)):
            name = path.relative_to(target).as_posix()
            if name == CONTENTS or (path.is_dir() and not path.is_symlink()):
                continue
            if name in earlier.files and name not in kept:
                if name in intact or not earlier.files[name].editable:
                    continue
                name += f".edited-{unique_name()}"
                log.warning("%s was edited, and is now out of date. Your file is kept as %s.", path, name)
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            _link(path, staged / name)


def _fill(staged: Path, files: list[File], source: Path, linkable: dict[str, str], contents: Contents) -> int:
    groups: dict[str, list[File]] = defaultdict(list)
    for file in files:
        groups[file.name if file.editable else file.key].append(file)

    def make(group: list[File]) -> bool:
        first = group[0]
        origin = source / linkable[first.key] if first.key in linkable and not first.editable else None
        is_new = origin is None
        for file in group:
            path = staged / file.name
            if origin:
                _link(origin, path)
            else:
                file.write(path)
                if not file.editable:  # other exports will share it
                    path.chmod(staged.stat().st_mode & 0o444)
                sync(path)
            origin, status = path, path.stat()
            contents.files[file.name] = Written(
                file.key, status.st_size, status.st_mtime_ns, file.editable, file.members
            )
        return is_new

    count, every = 0, list(groups.values())
    progress = Progress(contents.export, len(every), "files")
    with ThreadPoolExecutor(THREADS) as threads:
        for first in range(0, len(every), BATCH):
            for is_new in threads.map(make, every[first : first + BATCH]):
                count += is_new
                progress.advance(1)
    return count


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except FileExistsError:
        raise
    except OSError:  # another disk, one without hard links, or a file with too many
        shutil.copy2(source, target, follow_symlinks=False)
        if not target.is_symlink():
            sync(target)
