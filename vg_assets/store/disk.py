"""Writes that survive a crash, and the locks that keep builds apart."""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from vg_assets.errors import VgAssetsError

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def unique_name() -> str:
    """A name that no other process picks, and that sorts by time."""
    return f"{time.time_ns():016x}{uuid.uuid4().hex[:8]}"


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_writable(path: Path) -> bool:
    """Of a path that may not exist yet."""
    return os.access(next(each for each in (path, *path.absolute().parents) if each.exists()), os.W_OK)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path, which takes the place of `path` once it is written and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{unique_name()}.tmp")
    try:
        yield temporary
        if not temporary.is_symlink():
            sync(temporary)
        temporary.replace(path)
        sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    """The file's value, or None where there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:  # a file system without hard links, or another user's file
        shutil.copyfile(source, target)


def commit_folder(staged: Path, target: Path) -> None:
    """Put every byte of `staged` on disk, then give it its name: the folder is whole or absent."""
    for path in [*staged.rglob("*"), staged]:
        sync(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    staged.rename(target)
    sync(target.parent)


def take_lock(file: IO[bytes], *, shared: bool = False, wait: bool = True) -> bool:
    """An flock, which the system frees however its holder dies. Returns whether it was got."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        if not shared:  # reading is safe without a lock, since nothing can then publish or delete
            raise VgAssetsError(
                f"The file system of {file.name} has no file locks, which keep builds apart. "
                "Mount it with locks (`-o flock` on Lustre), or choose another `output`."
            ) from error
    return True


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """A shared lock needs no right to write."""
    if shared and not path.exists() and not is_writable(path):
        yield True
        return
    with path.open("rb" if shared and path.exists() else "a+b") as file:
        yield take_lock(file, shared=shared, wait=wait)
