"""Listing and stamping files on a mounted file system."""

import errno
import os
import stat
import time
from collections import deque

from vg_assets.sources.listing import Listing

SYSTEM_FOLDERS = frozenset({"lost+found", "System Volume Information", "$RECYCLE.BIN"})
MEMBER_PREFIX = "member:"
_STAMP_PREFIX = "local:"
_SETTLING_NS = 2 * 10**9  # the coarsest timestamps in use, FAT's


def describe(path: str) -> tuple[int, str]:
    """Size and stamp. Inode and device are left out: they differ between machines that share a folder."""
    found = os.stat(path)  # noqa: PTH116 (a Path for each of a million files doubles the time)
    if not stat.S_ISREG(found.st_mode):
        raise FileNotFoundError(errno.ENOENT, "Not a regular file")
    return found.st_size, f"{_STAMP_PREFIX}{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"


def is_settled(stamp: str) -> bool:
    """False for a local file so fresh that a second write could leave its stamp as it is.

    Ask before reading the file, not after.
    """
    if stamp.startswith(MEMBER_PREFIX):
        stamp = stamp.split(":", 3)[3]
    if not stamp.startswith(_STAMP_PREFIX):
        return True
    modified, changed = (int(part) for part in stamp.split(":")[2:])
    now = time.time_ns()
    # A camera with a wrong clock leaves a modification time that stays in the future.
    return now - changed > _SETTLING_NS and abs(now - modified) > _SETTLING_NS


def is_output(folder: str) -> bool:
    """Whether a build writes here. Its previews and tables are not the user's input."""
    return os.path.exists(f"{folder}/.store/format.json")  # noqa: PTH110


def list_folder(root: str) -> Listing:
    """Each folder is listed once: under its real name if it lies in `root`, else under its first link's."""
    listing = Listing()
    seen: dict[str, str] = {}
    folders, links = [(os.path.realpath(root), "")], deque[tuple[str, str]]()
    while folders or links:
        path, prefix = folders.pop() if folders else links.popleft()
        if path in seen:
            listing.links[prefix] = seen[path]
            continue
        seen[path] = prefix
        if prefix and is_output(path):
            continue
        inner = []
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    if entry.name.startswith("."):
                        continue
                    if not _is_folder(entry):
                        listing.names.append(prefix + entry.name)
                    elif entry.name not in SYSTEM_FOLDERS:
                        inner.append(entry)
        except OSError as error:
            if not prefix:
                raise
            listing.closed[prefix] = str(error.strerror)
        for entry in sorted(inner, key=lambda entry: entry.name):
            if entry.is_symlink():
                links.append((os.path.realpath(entry), f"{prefix}{entry.name}/"))
            else:
                folders.append((entry.path, f"{prefix}{entry.name}/"))
    return listing


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that cannot be followed now; listing it says why
        return not os.path.splitext(entry.name)[1]  # noqa: PTH122
